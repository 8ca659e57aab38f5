"""The one way to run checks, behind Python, pytest and the command line."""
