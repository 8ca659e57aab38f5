"""Derivative programs, built from a program on arrays."""

from collections.abc import Sequence
from typing import TypeVar, cast

import jax
import jax.numpy as jnp

from hilaws.arrays import Arrays, Function, floats, is_inexact
from hilaws.declare.law import Mode

T = TypeVar("T")


def pick(arrays: Sequence[T], wrt: Sequence[int]) -> list[T]:
    return [arrays[i] for i in wrt]


def merge(arrays: Arrays, wrt: Sequence[int], moved: Arrays) -> list[jax.Array]:
    return [moved[wrt.index(i)] if i in wrt else x for i, x in enumerate(arrays)]


def restricted(f: Function, arrays: Arrays, wrt: Sequence[int]) -> Function:
    """The float results of `f`, as a function of the arrays `wrt` alone."""
    return lambda moved: floats(f(merge(arrays, wrt, moved)))


def wide(x: jax.Array) -> jax.Array:
    """`x` in float32 if it is narrower, so that a law's own arithmetic adds no rounding."""
    return x if is_inexact(x) and x.dtype.itemsize >= 4 else x.astype("float32")


def bent(results: Arrays, weights: Arrays) -> jax.Array:
    """A score that isn't linear in the results, so that even a linear op's rules count.

    A result without weight, such as the infinity of a mask, is left out.
    """
    kept = [jnp.where(wide(w) == 0, 0, wide(y)) for y, w in zip(results, weights, strict=True)]
    return inner([y + y * y / 2 for y in kept], weights)


def inner(xs: Arrays, ys: Arrays) -> jax.Array:
    """The pairing under which JAX's cotangents are adjoint to its tangents."""
    return cast(jax.Array, sum((wide(x) * wide(y)).real.sum() for x, y in zip(xs, ys, strict=True)))


def pushforward(f: Function, wrt: Sequence[int]) -> Function:
    def forward(arrays: Arrays, tangents: Arrays) -> Arrays:
        g = restricted(f, arrays, wrt)
        return jax.jvp(g, [pick(arrays, wrt)], [pick(tangents, wrt)])[1]

    return forward


def linearized(f: Function, wrt: Sequence[int]) -> Function:
    def forward(arrays: Arrays, tangents: Arrays) -> Arrays:
        g = restricted(f, arrays, wrt)
        return jax.linearize(g, pick(arrays, wrt))[1](pick(tangents, wrt))

    return forward


def pullback(f: Function, wrt: Sequence[int]) -> Function:
    def backward(arrays: Arrays, cotangents: Arrays) -> Arrays:
        g = restricted(f, arrays, wrt)
        return jax.grad(lambda moved: inner(g(moved), cotangents))(pick(arrays, wrt))

    return backward


def in_mode(mode: Mode, f: Function, wrt: Sequence[int]) -> Function:
    """`f` itself for `value`, or its `jvp` or `grad`."""
    return f if mode == "value" else {"jvp": pushforward, "grad": pullback}[mode](f, wrt)
