"""Right answers, and comparing results with them."""
