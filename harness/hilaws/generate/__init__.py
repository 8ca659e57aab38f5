"""Cases and their values: planned, drawn and shrunk."""
