"""Oracles that run the plain program of the same op, one example at a time."""

import math
from collections.abc import Callable, Sequence

import jax
import numpy as np

from hilaws.arrays import Pytree, Stack, along, per_example, widen
from hilaws.generate.values import Nudge, Samples
from hilaws.oracles.comparing import Expected, Oracle


def oracle_from(run: Callable[[Samples], Pytree]) -> Oracle:
    def oracle(samples: Samples, nudge: Nudge | None = None) -> Expected:
        return Expected(jax.tree.leaves(run(samples.nudged(nudge))), computed=True)

    return oracle


def where_finite(oracle: Oracle) -> Oracle:
    """At a singular point, one right program gives infinity where another gives NaN."""

    def wary(samples: Samples, nudge: Nudge | None = None) -> Expected:
        leaves = oracle(samples, nudge).leaves
        finite = [per_example(np.all, np.isfinite(widen(x))).ravel() for x in leaves]
        slack = np.where(np.all(finite, axis=0), 0, np.nan)
        return Expected(leaves, [along(slack, x) for x in leaves], computed=True)

    return wary


def looped(
    run: Callable[[Samples], list[Stack]],
    batch: tuple[int, ...],
    mapped: Sequence[Sequence[bool]],
    summed: Sequence[int] | None,
) -> Callable[[Samples], list[Stack]]:
    """`run` on each index of the `batch` axes, which follow the axis of examples.

    An array that isn't `mapped` along a batch axis gives its first entry to every index.
    If the results are gradients, for the arrays `summed`, that entry gets their sum.
    """
    outer = 1 + len(batch)

    def first(axes: Sequence[bool]) -> tuple[slice, ...]:
        return (slice(None), *(slice(None if on else 1) for on in axes))

    def flat(x: Stack, axes: Sequence[bool]) -> Stack:
        spread = np.broadcast_to(x[first(axes)], x.shape)
        return spread.reshape(math.prod(x.shape[:outer]), *x.shape[outer:])

    def gathered(grad: Stack, axes: Sequence[bool]) -> Stack:
        shared = tuple(1 + i for i, on in enumerate(axes) if not on)
        total = np.zeros_like(widen(grad))
        total[first(axes)] = widen(grad).sum(shared, keepdims=True)
        return total

    def loop(samples: Samples) -> list[Stack]:
        inputs = {
            name: list(map(flat, stacks, [()] * len(stacks) if name == "cotangents" else mapped))
            for name, stacks in samples.inputs.items()
        }
        every = np.ones(len(samples) * math.prod(batch), bool)
        results = run(Samples(inputs, every, ~every))
        results = [x.reshape(len(samples), *batch, *x.shape[1:]) for x in results]
        if summed is None:
            return results
        return [gathered(grad, mapped[i]) for grad, i in zip(results, summed, strict=True)]

    return loop
