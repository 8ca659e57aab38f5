"""Derivative programs, built from a program on arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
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


def wide(x: Any) -> Any:
    """`x` in float32 if it is narrower, so that a law's own arithmetic adds no rounding."""
    return x if is_inexact(x) and x.dtype.itemsize >= 4 else x.astype("float32")


def bent(results: Arrays, weights: Arrays) -> Any:
    """A score that isn't linear in the results, so that even a linear op's rules count.

    A result without weight, such as the infinity of a mask, is left out.
    """
    kept = [jnp.where(wide(w) == 0, 0, wide(y)) for y, w in zip(results, weights, strict=True)]
    return inner([y + y * y / 2 for y in kept], weights)


def host_bent(results: Arrays, weights: Arrays) -> Any:
    """`bent` in float64, for each example along the first axis."""
    kept = [np.where(widen(w) == 0, 0, widen(y)) for y, w in zip(results, weights, strict=True)]
    return host_inner([y + y * y / 2 for y in kept], weights)


def inner(xs: Arrays, ys: Arrays) -> Any:
    """The pairing under which JAX's cotangents are adjoint to its tangents."""
    return sum((wide(x) * wide(y)).real.sum() for x, y in zip(xs, ys, strict=True))


def host_inner(xs: Arrays, ys: Arrays) -> Any:
    """`inner` in float64, for each example along the first axis."""
    pairs = [(widen(x), widen(y)) for x, y in zip(xs, ys, strict=True)]
    products = [np.where(np.isinf(x) & (y == 0), 0, x * y).real for x, y in pairs]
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
