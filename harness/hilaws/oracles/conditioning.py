"""How far answers move when their inputs do. None of this moves with a rule that is wrong."""

from collections.abc import Callable

import numpy as np

from hilaws.arrays import Stack, is_inexact, per_example, widen
from hilaws.generate.values import Nudge, Samples

Answers = Callable[[Samples, Nudge], Stack]  # for inputs that the nudge has moved
NUDGES = 12
PROBES = 4


def distance(a: Stack, b: Stack) -> Stack:
    """|a - b|: zero where both are the same NaN or infinity, and NaN where only one is."""
    apart = abs(a + 0.0 - b)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    if np.iscomplexobj(apart):  # the parts of a complex infinity differ from library to library
        same |= ~np.isfinite(a) & ~np.isfinite(b)
    return np.where(same, 0, np.where(np.isfinite(apart), apart, np.nan))


def finite_size(x: Stack) -> Stack:
    return np.where(np.isfinite(x), abs(x + 0.0), 0)


def magnitude(want: Stack, samples: Samples) -> Stack:
    """An example's largest element: the most that any of its errors is relative to.

    A result can be small by cancellation, which leaves the rounding error of a typical
    one. So examples of ordinary magnitude get at least the median size.
    """
    largest = per_example(np.max, finite_size(want), initial=0)
    typical = np.median(largest[samples.ordinary]) if samples.ordinary.any() else 0
    return np.where(samples.extreme.reshape(largest.shape), largest, np.maximum(largest, typical))


def _moves(answers: Answers, samples: Samples, centre: Stack, nudge: Nudge, count: int) -> Stack:
    return np.array([distance(widen(answers(samples, nudge)), centre) for _ in range(count)])


def _nudge(move: Callable[[Stack, Stack], Stack]) -> Nudge:
    """A nudge from `move(x, noise)`, where the noise is uniform from -1 to 1."""
    rng = np.random.default_rng(0)

    def nudge(x: Stack) -> Stack:
        if not is_inexact(x):
            return x
        moved = move(widen(x), np.asarray(rng.uniform(-1, 1, x.shape))).astype(x.dtype)
        return np.where(np.isfinite(moved), moved, x)

    return nudge


def spread(answers: Answers, samples: Samples, centre: Stack, step: float) -> Stack:
    """The most that each answer moves when each input moves by up to `step` of itself.

    It is NaN for an infinity or NaN that doesn't survive the move, as at the end of a domain.
    """
    moves = _moves(answers, samples, centre, _nudge(lambda x, u: x * (1 + step * u)), NUDGES)
    return np.where(np.isfinite(centre), np.nan_to_num(moves), moves).max(0)


def sensitivity(answers: Answers, samples: Samples, want: Stack, step: float) -> Stack:
    """How far apart two right programs can be, because they round differently.

    That is a whole level, when an input sits on a rounding tie. A jump at the very point of
    the input is different: float64 sees it too, and there the model's choice is the right one.
    """
    near = spread(answers, samples, want, step)
    exact = spread(answers, samples, want, min(2.0**-40, step / 4096))
    return 2 * np.where(exact > near / 100, 0, near)


def drift(answers: Answers, samples: Samples, want: Stack, step: float) -> Stack:
    """How far each answer moves when all inputs grow by `step`, as if by a rounded constant."""
    return np.nan_to_num(_moves(answers, samples, want, _nudge(lambda x, _: x * (1 + step)), 1)[0])


def turned(answers: Answers, samples: Samples) -> Stack:
    """The size of a derivative along other directions, since the drawn one may happen to cancel."""
    turn, tangents = _nudge(lambda x, u: x * np.sign(u)), samples.inputs["tangents"]
    others = (samples.with_inputs(tangents=list(map(turn, tangents))) for _ in range(PROBES))
    return np.max([finite_size(widen(answers(x, np.asarray))) for x in others], axis=0)


def term_size(answers: Answers, samples: Samples, want: Stack, noise: Stack, step: float) -> Stack:
    """The size of the terms that each answer is made of, however they cancel.

    It is the answer's slope, times the size of the arrays that it depends on. `noise` is
    the oracle's own, which is no slope.
    """

    def move(x: Stack, u: Stack) -> Stack:
        largest = per_example(np.max, finite_size(x), initial=0)
        return x + step * np.copysign(0.5 + abs(u) / 2, u) * largest * (x != 0)

    moves = _moves(answers, samples, want, _nudge(move), PROBES)
    moves = np.where(np.isnan(moves), np.inf, moves).max(0)
    return np.maximum(moves - 2 * np.nan_to_num(noise), 0) / step
