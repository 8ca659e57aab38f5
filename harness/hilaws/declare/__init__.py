"""What a user writes, and what follows from it before any size is chosen."""
