"""Calling a claim, and knowing whether it said anything.

A claim fails by raising, or by returning something false. One whose assertions are all in
branches that were never taken has done neither, and hasn't passed either.
"""

import ast
import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

import jax
import numpy as np

from hilaws.errors import SetupError

_ASSERTING = re.compile("assert|expect|check|verify|raises|fail", re.IGNORECASE)


def leaves(returned: object) -> list[Any]:
    """Everything in what a claim returned."""
    if isinstance(returned, Iterator):  # whose assertions run only now
        returned = list(returned)
    if inspect.iscoroutine(returned):
        returned.close()
        raise SetupError("a law, claim or invariant can't be async: nothing would await it")
    return jax.tree.leaves(returned)


def truth(returned: object) -> bool | None:
    """Whether the booleans in what a claim returned are all true, if there are any."""
    found = [
        bool(np.all(leaf))
        for leaf in leaves(returned)
        if isinstance(leaf, bool) or getattr(leaf, "dtype", None) == np.bool_
    ]
    return all(found) if found else None


def require_assertions(what: str) -> None:
    if sys.flags.optimize:
        raise SetupError(
            f"{what} may use `assert`, which Python is ignoring: run without -O and PYTHONOPTIMIZE"
        )


@lru_cache(maxsize=64)
def _assertion_lines(source: str) -> frozenset[int]:
    """The lines that assert, call something that does, or decide whether to raise."""
    lines: set[int] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assert):
            lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
        elif isinstance(node, ast.Call) and _ASSERTING.search(ast.unparse(node.func)):
            lines.add(node.lineno)
        if isinstance(node, ast.If) and any(map(_fails, [*node.body, *node.orelse])):
            lines.update(range(node.test.lineno, (node.test.end_lineno or node.lineno) + 1))
        elif isinstance(node, ast.Try):
            lines.add(node.body[0].lineno)
    return frozenset(lines)


def _fails(statement: ast.stmt) -> bool:
    """Whether `statement` can only fail, so that the condition on it is the assertion."""
    return isinstance(statement, ast.Raise) or bool(
        re.match(r"assert (False|0)\b|[\w.]*\bfail\(|return False$", ast.unparse(statement))
    )


def _lines(code: CodeType) -> Iterator[int]:
    yield from (line for _, _, line in code.co_lines() if line)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _lines(constant)


class Witness:
    """Watches the calls of a claim, until one of them reaches an assertion."""

    def __init__(self, claim: Callable[..., object]) -> None:
        code = getattr(claim, "__code__", None)
        self.file = code.co_filename if code else ""
        self.assertions = _assertion_lines("".join(linecache.getlines(self.file)))
        # A claim with no assertion of its own says that something doesn't raise.
        self.asserted = code is None or self.assertions.isdisjoint(_lines(code))

    @contextmanager
    def watching(self) -> Iterator[None]:
        if self.asserted:
            yield
            return
        before = sys.gettrace()

        def trace(frame: FrameType, event: str, _: object) -> Any:
            if frame.f_code.co_filename != self.file:
                return None
            if event == "line" and frame.f_lineno in self.assertions:
                self.asserted = True
                sys.settrace(before)
                return None
            return trace

        sys.settrace(trace)
        try:
            yield
        finally:
            if sys.gettrace() is trace:  # and not a debugger that the claim started
                sys.settrace(before)
