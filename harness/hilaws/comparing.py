"""Deciding whether results agree with an oracle's, for many examples at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from hilaws.errors import Mismatch
from hilaws.hivalues import is_inexact
from hilaws.values import Samples, Stack, widen

Nudge = Callable[[Stack], Stack]
NUDGES = 12
ULPS = 4
NUDGE = ULPS * 2.0**-23


@dataclass(frozen=True)
class Expected:
    leaves: list[Stack]
    # For each leaf, how far off an element may be beyond the tolerance. NaN: no opinion.
    slack: list[Any] | None = None
    elementwise: bool = False  # rtol scales with each element, not with the largest


class Oracle(Protocol):
    def __call__(self, samples: Samples, nudge: Nudge | None = None) -> Expected:
        """The right answers, or those for inputs that `nudge` has moved by a few ulps."""


@dataclass(frozen=True)
class Rule:
    rtol: float
    atol: float = 0.0
    compare: Callable[[Any, Any], Any] | None = None
    # For derivatives: the program under test, to measure its own rounding noise.
    rerun: Callable[[Samples], list[Stack]] | None = None


class WrongShapes(Mismatch):
    pass


class WrongExample(Mismatch):
    def __init__(
        self, message: str, row: int, leaf: int, got: Any, want: Any, allowed: Any
    ) -> None:
        super().__init__(message, got, want)
        self.row, self.leaf, self.allowed = row, leaf, allowed


def per_example(reduce: Callable[..., Any], x: Stack, **options: Any) -> Stack:
    """Reduce each example to one number, keeping the rank."""
    return np.asarray(reduce(x, axis=tuple(range(1, x.ndim)), keepdims=True, **options))


def magnitude(want: Stack, samples: Samples) -> Stack:
    """The size that errors are relative to: an example's largest element.

    A result can be small by cancellation, which leaves the rounding error of a typical
    one. So examples of ordinary magnitude get at least the median size.
    """
    largest = per_example(np.max, np.where(np.isfinite(want), abs(want), 0), initial=0)
    typical = np.median(largest[samples.ordinary]) if samples.ordinary.any() else 0
    return np.where(samples.extreme.reshape(largest.shape), largest, np.maximum(largest, typical))


def compare(got: list[Stack], oracle: Oracle, samples: Samples, rule: Rule) -> int:
    """Raise unless `got` is right for the first of `samples`. Returns how many were judged."""
    expected = oracle(samples)
    shapes, wanted = [x.shape[1:] for x in got], [x.shape[1:] for x in expected.leaves]
    if shapes != wanted:
        raise WrongShapes("wrong shapes", shapes, wanted)
    count = len(got[0]) if got else 0
    judged = np.zeros(count, bool)
    with np.errstate(all="ignore"):
        for leaf, result in enumerate(got):
            actual, want = widen(result), widen(expected.leaves[leaf])[:count]
            allowed = _allowed(result, expected, leaf, samples, rule)[:count]
            opinion = np.isfinite(want) & ~np.isnan(allowed)
            judged |= per_example(np.any, opinion).ravel() | (want.size == 0)
            suspects = _wrong_rows(actual, want, allowed, rule)
            # Allowances take many more runs, and one wrong example settles the matter.
            for rows in filter(len, (suspects[:1], suspects[1:])):
                allowed[rows] += _sensitivity(oracle, samples.take(rows), leaf, want[rows])
                rows = rows[_wrong_rows(actual[rows], want[rows], allowed[rows], rule)]
                if rule.rerun and (noisy := rows[samples.ordinary[rows]]).size:
                    allowed[noisy] += _noise(rule.rerun, samples.take(noisy), leaf, actual[noisy])
                    rows = rows[_wrong_rows(actual[rows], want[rows], allowed[rows], rule)]
                if rows.size:
                    raise _report(int(rows[0]), leaf, len(got), actual, want, allowed)
    return int(judged.sum())


def _allowed(got: Stack, expected: Expected, leaf: int, samples: Samples, rule: Rule) -> Stack:
    want = widen(expected.leaves[leaf])
    allowed = np.zeros(want.shape) + (expected.slack[leaf] if expected.slack else 0)
    if not is_inexact(got):
        return allowed
    info = jnp.finfo(got.dtype)
    rtol = max(rule.rtol, ULPS * float(info.eps))
    size = abs(want) if expected.elementwise else magnitude(want, samples)
    # XLA flushes subnormals, in the terms of a sum as well as in the result.
    flushed = float(info.tiny) * (1 if expected.elementwise else 64)
    return np.asarray(allowed + rtol * np.where(np.isfinite(size), size, 0) + rule.atol + flushed)


def _distance(a: Stack, b: Stack) -> Stack:
    """|a - b|: zero where both are the same NaN or infinity, and NaN where only one is."""
    apart = abs(a + 0.0 - b)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.where(np.isfinite(apart), apart, np.nan))


def _wrong(actual: Stack, want: Stack, allowed: Stack) -> Stack:
    return np.asarray(~(_distance(actual, want) <= allowed) & ~np.isnan(allowed))


def _wrong_rows(actual: Stack, want: Stack, allowed: Stack, rule: Rule) -> Stack:
    if rule.compare:
        rows = np.flatnonzero(~per_example(np.any, np.isnan(allowed)).ravel())
        return np.array([i for i in rows if not np.all(rule.compare(actual[i], want[i]))], int)
    return np.flatnonzero(per_example(np.any, _wrong(actual, want, allowed)).ravel())


def _spread(nudged: Callable[[Nudge], Stack], centre: Stack, size: float) -> Stack:
    rng = np.random.default_rng(0)

    def nudge(x: Stack) -> Stack:
        moved = widen(x) * (1 + size * rng.uniform(-1, 1, x.shape))
        return moved.astype(x.dtype) if is_inexact(x) else x

    others = (widen(nudged(nudge)) for _ in range(NUDGES))
    return np.asarray(np.max([np.nan_to_num(_distance(x, centre)) for x in others], axis=0))


def _noise(
    rerun: Callable[[Samples], list[Stack]], samples: Samples, leaf: int, got: Stack
) -> Stack:
    """How much the program's own answer jitters when its inputs move by a few ulps.

    Terms of a derivative can cancel in the type's form where they don't in the model's, as
    for exp(log(x)) near 0. That error changes with every last bit; a wrong rule's doesn't.
    """

    def nudged(nudge: Nudge) -> Stack:
        return rerun(samples.with_inputs(**jax.tree.map(nudge, samples.inputs)))[leaf]

    return 2 * _spread(nudged, got, NUDGE)


def _sensitivity(oracle: Oracle, samples: Samples, leaf: int, want: Stack) -> Stack:
    """How far the right answer moves when the inputs move by a few float32 ulps.

    Two correct programs round differently, so they can differ by this much: by a whole
    level, when an input sits on a rounding tie. A jump at the very point of the input
    is different: float64 sees it too, and there the model's choice is the right one.
    """

    def spread(size: float) -> Stack:
        return _spread(lambda nudge: oracle(samples, nudge).leaves[leaf], want, size)

    near, exact = spread(NUDGE), spread(2.0**-40)
    return np.asarray(2 * np.where(exact > near / 100, 0, near))


def _report(row: int, leaf: int, leaves: int, got: Stack, want: Stack, allowed: Stack) -> Mismatch:
    got, want, allowed = got[row, ...], want[row, ...], allowed[row, ...]
    distance = _distance(got, want)
    badness = np.where(_wrong(got, want, allowed), np.nan_to_num(distance, nan=np.inf), -1)
    at = np.unravel_index(np.argmax(badness), got.shape)
    where = (f" in output {leaf}" if leaves > 1 else "") + (
        f" at {list(map(int, at))}" if at else ""
    )
    size = np.max(abs(want[np.isfinite(want)]), initial=0)
    share = f" ({100 * distance[at] / size:.3g}% of the largest value)" if size else ""
    gap = f"off by {distance[at]:.3g}{share}, with {allowed[at]:.3g} allowed"
    message = f"got {got[at]:.7g} for {want[at]:.7g}{where}"
    message += f": {gap}" if np.isfinite(distance[at]) else ""
    return WrongExample(message, row, leaf, got, want, allowed)
