"""The ways in which a check can end early."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class SetupError(Exception):
    """hilaws could not run: a declaration, a file or the environment is at fault."""


class Inapplicable(Exception):
    """The law has nothing to compare for this op, and the message says why."""


class Mismatch(AssertionError):
    """A law got a wrong answer, as opposed to an exception."""

    def __init__(self, message: str, actual: object = None, expected: object = None) -> None:
        super().__init__(message)
        self.actual, self.expected = actual, expected


def tried(f: Callable[[], T]) -> T | None:
    """`f()`, or None if the type's code stops it in any way. Some check reports that itself."""
    try:
        return f()
    except KeyboardInterrupt:
        raise
    except BaseException:
        return None
