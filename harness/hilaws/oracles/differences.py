"""Finite differences, which know where they can't be trusted."""

from collections.abc import Sequence

import numpy as np

from hilaws.arrays import Stack, per_example
from hilaws.generate.values import Samples
from hilaws.oracles.conditioning import finite_size, magnitude

_STEPS = {1: 1e-5, 2: 1e-4}
AGREEMENT = 1e-5
_ROUNDING = 64 * np.finfo(float).eps
# Ordinary inputs are near 1, so terms that cancel are seldom larger than this.
_CANCELLED = 100


def steps(order: int) -> list[float]:
    """Where to evaluate. A second difference takes a sixth point, to see a kink at its centre."""
    return [k * _STEPS[order] for k in range(-2, 2 + order)] if order else [0]


def differences(points: Sequence[Stack], order: int, samples: Samples) -> tuple[Stack, Stack]:
    """A derivative from its values at `steps`, and its slack, which is NaN where they disagree.

    They do near a kink or a pole, where no answer is right. The other examples decide.
    """
    if not order:
        return points[0], np.zeros(points[0].shape)
    a, b, c, d, e = points[:5]
    h = _STEPS[order]
    third, fourth = (e - a) - 2 * (d - b), (a + e) - 4 * (b + d) + 6 * c
    if order == 1:
        want = (d - b) / (2 * h) - third / (12 * h)
        doubt = (abs(third) + abs(fourth)) / h
    else:
        fifth = (points[5] - a) - 5 * (e - b) + 10 * (d - c)
        want = (b + d - 2 * c) / h**2 - fourth / (12 * h**2)
        doubt = (abs(fourth) + abs(fifth)) / (4 * h**2)
    largest = magnitude(c, samples)
    agreed = doubt <= AGREEMENT * magnitude(want, samples) + _ROUNDING * largest / h**order
    # A masked element has no derivative to compare, and leaves the others theirs.
    masked = ~np.isfinite(np.stack(points)).any(0)
    smooth = per_example(np.all, agreed | masked) & ~masked
    noise = _ROUNDING * np.minimum(largest, np.maximum(finite_size(c), _CANCELLED)) / h**order
    return want, np.where(smooth, noise + 2 * doubt, np.nan)
