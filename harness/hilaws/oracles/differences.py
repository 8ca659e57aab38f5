"""Finite differences of a graph's results, wherever those come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hilaws.arrays import Stack, along, floats, per_example, widen
from hilaws.execute.graphs import Graph
from hilaws.generate.values import Inputs, Nudge, Samples
from hilaws.oracles.comparing import Expected, Oracle
from hilaws.oracles.conditioning import finite_size, magnitude
from hilaws.oracles.models import quietly
from hilaws.oracles.precision import beyond_range

Through = Callable[[list[Stack], Inputs], list[Stack]]  # from a graph's scored results
Line = Callable[[float], list[Stack]]  # those results, at a step along the tangents
# Ordinary inputs are near 1, so terms that cancel are seldom larger than this.
_CANCELLED = 100
# Up to this size, cancelling inputs costs float32 less than this share of a derivative.
_FAR, _ROUGHLY = 1e4, 0.02


@dataclass(frozen=True)
class Stencil:
    """Five-point differences, for results that are computed in one precision."""

    sizes: tuple[float, float]  # of a step, at first and second order
    agreement: float  # how far two step sizes may disagree where the results are smooth
    rounding: float  # of a result, relative to its size

    def steps(self, order: int) -> list[float]:
        """Where to evaluate. A second difference takes a sixth point, to see a central kink."""
        return [k * self.sizes[order - 1] for k in range(-2, 2 + order)] if order else [0]

    def apply(self, points: Sequence[Stack], order: int, samples: Samples) -> tuple[Stack, Stack]:
        """A derivative from its values at `steps`, and its slack, which is NaN where they disagree.

        They do near a kink or a pole, where no answer is right. The other examples decide.
        """
        if not order:
            return points[0], np.zeros(points[0].shape)
        a, b, c, d, e = points[:5]
        h = self.sizes[order - 1]
        third, fourth = (e - a) - 2 * (d - b), (a + e) - 4 * (b + d) + 6 * c
        if order == 1:
            want = (d - b) / (2 * h) - third / (12 * h)
            doubt = (abs(third) + abs(fourth)) / h
        else:
            fifth = (points[5] - a) - 5 * (e - b) + 10 * (d - c)
            want = (b + d - 2 * c) / h**2 - fourth / (12 * h**2)
            doubt = (abs(fourth) + abs(fifth)) / (4 * h**2)
        largest, unit = magnitude(c, samples), self.rounding / h**order
        agreed = doubt <= self.agreement * magnitude(want, samples) + unit * largest
        # A masked element has no derivative to compare, and leaves the others theirs.
        masked = ~np.isfinite(np.stack(points)).any(0)
        smooth = per_example(np.all, agreed | masked) & ~masked
        noise = unit * np.minimum(largest, np.maximum(finite_size(c), _CANCELLED))
        return want, np.where(smooth, noise + 2 * doubt, np.nan)


DOUBLE = Stencil((1e-5, 1e-4), agreement=1e-5, rounding=64 * float(np.finfo(np.float64).eps))
SINGLE = Stencil((2**-7, 2**-5), agreement=1e-2, rounding=8 * float(np.finfo(np.float32).eps))


@dataclass(frozen=True)
class Differenced(ABC):
    graph: Graph
    wrt: Sequence[int]

    @property
    def stencil(self) -> Stencil:
        return DOUBLE

    @abstractmethod
    def line(self, samples: Samples, required: Stack) -> Line:
        """Its first call must be for a step of 0."""

    def results(self, samples: Samples) -> list[Stack]:
        with quietly():
            return self.line(samples, samples.ordinary)(0)

    def derivative(self, order: int, through: Through) -> Oracle:
        """The `order`th derivative of `through(results)`, along the tangents of `wrt`."""

        def oracle(samples: Samples, nudge: Nudge | None = None) -> Expected:
            required, samples = samples.ordinary & (nudge is None), samples.nudged(nudge)
            with quietly():
                line, steps = self.line(samples, required), self.stencil.steps(order)
                centre = line(0)
                points = [through(line(x) if x else centre, samples.inputs) for x in steps]
                found = [self.stencil.apply(leaf, order, samples) for leaf in zip(*points)]
            # Nothing can be asked of an example whose result its dtype can't hold.
            lost = np.zeros(len(samples), bool)
            for ty, x in zip(self.graph.scored_types, centre, strict=True):
                lost |= per_example(np.any, beyond_range(ty.dtype, x)).ravel()
            slack = [np.where(along(lost, x), np.nan, x) for _, x in found]
            return Expected([want for want, _ in found], slack)

        return oracle


def roughly(oracle: Oracle, modest: Callable[[Samples], Stack], rounded: bool) -> Oracle:
    """For inputs far from 1, where a right derivative may lose many digits, but stays finite.

    Nothing is asked of an example whose own results aren't `modest`.
    A gradient that is `rounded` loses its small terms beside large ones, so it need only be finite.
    """

    def rough(samples: Samples, nudge: Nudge | None = None) -> Expected:
        found = oracle(samples, nudge)
        if nudge:
            return found
        sizes = [finite_size(widen(x)) for x in floats(samples.inputs["arrays"])]
        far = np.max([per_example(np.max, x, initial=0).ravel() for x in sizes], axis=0) > _FAR
        far |= rounded & ~samples.ordinary
        share = np.where(modest(samples), np.where(samples.ordinary, 0, _ROUGHLY), np.nan)
        slack = [
            own + along(share, x) * magnitude(x, samples) + along(np.where(far, np.inf, 0), x)
            for x, own in zip(found.leaves, found.slack)
        ]
        return Expected(found.leaves, slack)

    return rough
