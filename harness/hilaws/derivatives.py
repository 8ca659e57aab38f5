"""Derivative programs, built from a program on arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from hilaws.calls import Arrays
from hilaws.hivalues import is_inexact
from hilaws.running import Program
from hilaws.values import widen


def floats(leaves: Arrays) -> list[Any]:
    return [x for x in leaves if is_inexact(x)]


def pick(arrays: Arrays, wrt: Sequence[int]) -> list[Any]:
    return [arrays[i] for i in wrt]


def merge(arrays: Arrays, wrt: Sequence[int], moved: Arrays) -> list[Any]:
    return [moved[wrt.index(i)] if i in wrt else x for i, x in enumerate(arrays)]


def restricted(f: Program, arrays: Arrays, wrt: Sequence[int]) -> Callable[[Arrays], list[Any]]:
    """The float results of `f`, as a function of the arrays `wrt` alone."""
    return lambda moved: floats(f(merge(arrays, wrt, moved)))


def inner(xs: Arrays, ys: Arrays) -> Any:
    """The pairing under which JAX's cotangents are adjoint to its tangents."""
    return sum((x * y).real.sum() for x, y in zip(xs, ys, strict=True))


def host_inner(xs: Arrays, ys: Arrays) -> Any:
    """`inner` in float64, for each example along the first axis."""
    products = [(widen(x) * widen(y)).real for x, y in zip(xs, ys, strict=True)]
    return sum(np.sum(p, axis=tuple(range(1, p.ndim))) for p in products)


def pushforward(f: Program, wrt: Sequence[int]) -> Program:
    def forward(arrays: Arrays, tangents: Arrays) -> Any:
        g = restricted(f, arrays, wrt)
        return jax.jvp(g, [pick(arrays, wrt)], [pick(tangents, wrt)])[1]

    return forward


def pullback(f: Program, wrt: Sequence[int]) -> Program:
    def backward(arrays: Arrays, cotangents: Arrays) -> Any:
        g = restricted(f, arrays, wrt)
        return jax.grad(lambda moved: inner(g(moved), cotangents))(pick(arrays, wrt))

    return backward


def in_mode(mode: str, f: Program, wrt: Sequence[int]) -> Program:
    """`f` itself for `value`, or its `jvp` or `grad`."""
    return f if mode == "value" else {"jvp": pushforward, "grad": pullback}[mode](f, wrt)
