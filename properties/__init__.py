"""The suites of the bundled types, written as a user of hilaws would write them."""
