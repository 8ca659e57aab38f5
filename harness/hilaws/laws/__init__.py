"""The laws that hold for every hi type, one module a family."""
