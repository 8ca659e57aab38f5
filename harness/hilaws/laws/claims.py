"""What a claim asserts with, and knowing whether it asserted anything.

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
from functools import lru_cache, partial
from types import CodeType, FrameType, FunctionType
from typing import Any

import jax
import numpy as np

from hilaws.errors import Mismatch, SetupError, tried
from hilaws.execute.hivalues import fields

_ASSERTING = re.compile("assert|expect|check|verify|raises|fail", re.IGNORECASE)
_noted = 0  # how many assertions the harness has made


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


def _reachable(claim: FunctionType) -> Iterator[FunctionType]:
    """The claim, and the functions of its file that it refers to."""
    found = [claim]
    for f in found:
        yield f
        cells = [tried(partial(getattr, cell, "cell_contents")) for cell in f.__closure__ or ()]
        for other in [*cells, *map(f.__globals__.get, f.__code__.co_names)]:
            if not inspect.isfunction(other) or other in found:
                continue
            if other.__code__.co_filename == f.__code__.co_filename:
                found.append(other)


def note_assertion() -> None:
    global _noted
    _noted += 1


def expect(actual: object, expected: object, what: str) -> None:
    """Fail unless the two are the same. Arrays must have the same dtype, shape and values."""
    note_assertion()
    if isinstance(expected, jax.Array | np.ndarray):
        actual, expected = np.asarray(actual), np.asarray(expected)
        same = (actual.dtype, actual.shape) == (expected.dtype, expected.shape) and bool(
            np.all((actual == expected) | ((actual != actual) & (expected != expected)))
        )
    else:
        same = bool(actual == expected)
    if not same:
        raise Mismatch(f"wrong {what}", actual, expected)


def expect_same_fields(actual: object, expected: object, what: str) -> None:
    """Fail unless two concrete values, or pytrees of them, agree in every field."""
    expect(type(actual), type(expected), f"class {what}")
    found = dict(fields(actual))
    for path, field in fields(expected):
        expect(found.get(path, "nothing"), field, f"{path} {what}")


class Witness:
    """Watches the calls of a claim, until one of them reaches an assertion.

    The harness's own claims use `expect` or return a verdict. A user's are traced, for `assert`.
    """

    def __init__(self, claim: Callable[..., object]) -> None:
        self.file, self.assertions, self.asserted = "", frozenset[int](), True
        if not inspect.isfunction(claim):
            return
        if claim.__module__.startswith("hilaws.laws."):
            self.asserted = False
            return
        self.file = claim.__code__.co_filename
        self.assertions = _assertion_lines("".join(linecache.getlines(self.file)))
        # A claim with no assertion at all says that something doesn't raise.
        own = (line for f in _reachable(claim) for line in _lines(f.__code__))
        self.asserted = self.assertions.isdisjoint(own)

    @contextmanager
    def watching(self) -> Iterator[None]:
        before, noted = sys.gettrace(), _noted

        def trace(frame: FrameType, event: str, _: object) -> Any:
            if frame.f_code.co_filename != self.file:
                return None
            if event == "line" and frame.f_lineno in self.assertions:
                self.asserted = True
                sys.settrace(before)
                return None
            return trace

        if self.assertions and not self.asserted:
            sys.settrace(trace)
        try:
            yield
        finally:
            self.asserted |= _noted > noted
            if sys.gettrace() is trace:  # and not a debugger that the claim started
                sys.settrace(before)
