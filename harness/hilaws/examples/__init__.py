"""Subjects made from example calls: those given to `check_op`, and those that tests make."""
