"""How much rounding a right program may have: one policy, for every dtype.

A program works in the precision of its coarsest input. What it returns never makes that
coarser: a narrower result earns the rounding of each element to its dtype, and no more.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from hilaws.arrays import Stack

SINGLE = float(np.finfo(np.float32).eps)
ULPS = 4
# Four ulps of a float8 are as large as the value. Nobody chains many operations in one.
MOST_ROUNDING = 2.0**-5


@dataclass(frozen=True)
class Precision:
    eps: float
    smallest: float  # the distance between the values nearest to zero
    largest: float

    @staticmethod
    def of(dtypes: Iterable[DTypeLike]) -> "Precision":
        """That of the coarsest of these dtypes. Integers and booleans are worked in float32."""
        infos = [jnp.finfo(x) for x in dtypes if jnp.issubdtype(x, np.inexact)]
        infos = infos or [jnp.finfo(np.float32)]
        return Precision(
            max(float(info.eps) for info in infos),
            max(float(info.smallest_subnormal) for info in infos),
            min(float(info.max) for info in infos),
        )

    def at_least(self, dtype: DTypeLike) -> "Precision":
        """A program that returns finer floats than it takes is held to the finer ones."""
        if not jnp.issubdtype(dtype, np.inexact):
            return self
        return min(self, Precision.of([dtype]), key=lambda precision: precision.eps)

    @property
    def is_low(self) -> bool:
        return self.eps > SINGLE

    @property
    def rtol(self) -> float:
        """For values, unless the declaration has its own."""
        return 2e-5 if self.eps >= SINGLE else 1e-10

    @property
    def grad_rtol(self) -> float:
        """Likewise for derivatives. In float64, finite differences set the limit."""
        return 1e-4 if self.eps >= SINGLE else 1e-7

    @property
    def rounding(self) -> float:
        """What a few operations lose, relative to their terms."""
        return min(ULPS * self.eps, max(self.eps, MOST_ROUNDING))

    @property
    def step(self) -> float:
        """How far those operations may seem to have moved their inputs."""
        return max(min(ULPS * self.eps, max(self.eps / 2, 2.0**-7)), 2.0**-38)

    @property
    def underflow(self) -> float:
        """What the terms of a sum can lose near zero."""
        return max(2 * self.smallest, 64 * self.flushed)

    @property
    def flushed(self) -> float:
        """XLA takes what is smaller for zero. It works narrower floats in float32."""
        return float(np.finfo(np.float32 if self.eps >= SINGLE else np.float64).tiny)


def own_rounding(dtype: DTypeLike, x: Stack) -> Stack:
    """Half the distance from each element of `x` to the next value of `dtype`."""
    if not jnp.issubdtype(dtype, np.inexact):
        return np.zeros(x.shape)
    precision = Precision.of([dtype])
    binade = np.ldexp(0.5, np.frexp(np.where(np.isfinite(x), abs(x), 0))[1]) * (x != 0)
    half = np.maximum(binade * precision.eps / 2, max(precision.smallest / 2, precision.flushed))
    return half * np.sqrt(2) if np.iscomplexobj(x) else half


def beyond_range(dtype: DTypeLike, x: Stack) -> Stack:
    """Which of the finite elements of `x` are too large for `dtype`."""
    if jnp.issubdtype(dtype, np.integer):
        return (x.real < jnp.iinfo(dtype).min) | (x.real > jnp.iinfo(dtype).max)
    return np.isfinite(x) & (abs(x + 0.0) > Precision.of([dtype]).largest)


def within_range(dtype: DTypeLike, got: Stack, want: Stack, allowed: Stack) -> Stack:
    """`got`, with the right answer in place of a fair stand-in for one that `dtype` can't hold.

    That is infinity or the largest value, NaN in a float that has no infinity, and for an
    integer the answer wrapped around.
    """
    if np.dtype(dtype) == bool:
        return got
    if jnp.issubdtype(dtype, np.integer):
        info = jnp.iinfo(dtype)
        low, high = float(info.min), float(info.max)
        beyond = beyond_range(dtype, want)
        wrapped = want.real.astype(np.int64).astype(dtype).astype(got.dtype)
        fair = (got == np.clip(want.real, low, high)) | (got == wrapped)
        return np.where(beyond & fair, want, got) if beyond.any() else got
    largest = float(jnp.finfo(dtype).max)
    if np.iscomplexobj(want) or np.iscomplexobj(got):
        beyond = np.maximum(abs(want.real), abs(want.imag)) + allowed > largest
        return np.where(beyond & ~np.isfinite(got), want, got)
    beyond = (abs(want) + allowed > largest) & (abs(want) != largest)
    fair = got * np.sign(want) >= largest
    if np.isinf(np.array(np.inf).astype(dtype)):
        return np.where(beyond & fair & np.isfinite(want), want, got)
    return np.where(beyond & (fair | np.isnan(got)), want, got)
