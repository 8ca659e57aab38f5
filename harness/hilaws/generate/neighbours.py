"""Arrays near a given one, which keep the conditions that it may be meeting on purpose.

Nobody says what those are. So every neighbour keeps signs and order, and any structure that is
too special to be an accident: symmetry, a triangle of zeros, rows that sum to one. Other zeros and
ties are broken, because examples are full of them and they hide wrong rules.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hilaws.arrays import Stack, is_inexact, widen
from hilaws.generate.values import Rng

REACH = 0.1  # how far a value moves, relative to itself
Move = Callable[[Stack, Stack], Stack]  # from an array, and a factor near 1 for each element


@dataclass(frozen=True)
class Structure:
    move: Move
    along: Callable[[Stack], Stack] | None = None  # projects a stack of directions onto it
    is_mask: bool = False


def _by_one_factor(x: Stack, factors: Stack) -> Stack:
    return x * factors.flat[0] if x.size else x


# For the parts of a hi value, whose zeros, ties and integers may be part of its encoding.
ENCODED = Structure(_by_one_factor)


def neighbour(x: Stack, structure: Structure, growing: bool, rng: Rng) -> Stack:
    """Values shrink towards zero, as most domains allow. If `growing`, they move away from it."""
    if not is_inexact(x):
        return x if structure is ENCODED else _shuffled(x, rng)
    factors = np.asarray(1 + (REACH if growing else -REACH) * rng.random(x.shape))
    with np.errstate(all="ignore"):
        moved = np.asarray(structure.move(widen(x), factors)).astype(x.dtype)
    return np.where(np.isfinite(widen(x)) & np.isfinite(widen(moved)), moved, x)


def structure_of(array: Stack) -> Structure:
    x = widen(array)
    if not is_inexact(array) or x.size < 2 or not np.isfinite(x).all():
        return Structure(_in_order)
    if found := _of_a_matrix(x):
        return found
    if set(np.unique(x)) == {0, 1}:  # or one-hot labels
        return Structure(lambda x, factors: x, is_mask=True)
    for axis in (-1, tuple(range(-x.ndim, 0))):
        if x.size == x.sum(axis).size:
            continue
        if np.isrealobj(x) and x.min() >= 0 and _is_one(x.sum(axis)):
            return _normalized(1, axis)
        if _is_one((abs(x) ** 2).sum(axis)):
            return _normalized(2, axis)
    return Structure(_in_order)


def _is_one(x: Stack) -> bool:
    return bool(np.allclose(x, 1, rtol=0, atol=1e-4))


def _of_a_matrix(x: Stack) -> Structure | None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or x.shape[-1] < 2 or np.all(x == x.flat[0]):
        return None
    kept = np.ones(x.shape[-2:], bool)
    for triangle in (np.tril, np.triu):
        if np.array_equal(triangle(x), x):
            kept = triangle(kept)
    symmetric = np.allclose(x, x.mT.conj(), rtol=0, atol=1e-6 * abs(x).max())
    if not symmetric and kept.all():
        orthogonal = _is_one(x @ x.mT.conj() + 1 - np.eye(x.shape[-1]))
        return Structure(lambda x, factors: x) if orthogonal else None

    def congruent(x: Stack, factors: Stack) -> Stack:  # which keeps definiteness too
        scales = np.sqrt(factors[..., :1])
        return x * (scales * scales.mT)

    def along(v: Stack) -> Stack:
        return (v + v.mT.conj()) / 2 if symmetric else v * kept

    return Structure(congruent, along)


def _normalized(power: int, axis: int | tuple[int, ...]) -> Structure:
    def move(x: Stack, factors: Stack) -> Stack:
        y = x * factors
        return y / (abs(y) ** power).sum(axis, keepdims=True) ** (1 / power)

    return Structure(move, (lambda v: v - v.mean(axis, keepdims=True)) if power == 1 else None)


def _in_order(x: Stack, factors: Stack) -> Stack:
    """Each element moves by itself, and then takes its old place in the order."""
    sizes = abs(x[np.isfinite(x) & (x != 0)])
    off_zero = abs(1 - factors) * (sizes.min() if sizes.size else 1)
    moved = np.where(
        x == 0,
        -off_zero if x.real.max(initial=0) == 0 > x.real.min(initial=0) else off_zero,
        x * factors,
    )
    if np.iscomplexobj(x) or x.size < 2 or np.all(x == x.flat[0]):
        return moved
    flat = x.ravel()
    falling = np.all(x[..., 1:] <= x[..., :-1]) and np.any(x[..., 1:] < x[..., :-1])
    ranks = np.lexsort((np.arange(x.size) * (-1 if falling else 1), flat))
    ordered = np.empty_like(flat)
    ordered[ranks] = np.sort(moved.ravel())
    return ordered.reshape(x.shape)


def _shuffled(x: Stack, rng: Rng) -> Stack:
    """A list of integers that isn't sorted is as valid in another order. Other integers stay."""
    steps = np.diff(widen(x).astype(float)) if x.ndim == 1 else np.zeros(0)
    return rng.permutation(x) if np.any(steps > 0) and np.any(steps < 0) else x
