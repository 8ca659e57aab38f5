"""Results: as data, as text, and as files that reproduce a failure."""
