"""The ways in which a check can end early."""

from typing import Any


class SetupError(Exception):
    """hilaws could not run: a declaration, a file or the environment is at fault."""


class Mismatch(AssertionError):
    """A law got a wrong answer, as opposed to an exception."""

    def __init__(self, message: str, actual: Any = None, expected: Any = None) -> None:
        super().__init__(message)
        self.actual, self.expected = actual, expected
