"""Building a program from a case, and running it."""
