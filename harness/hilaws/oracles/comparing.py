"""Deciding whether results agree with an oracle's, for many examples at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hilaws.arrays import Pytree, Stack, along, floats, is_inexact, per_example, widen
from hilaws.errors import Mismatch
from hilaws.generate.values import Nudge, Samples
from hilaws.oracles import conditioning, trends
from hilaws.oracles.conditioning import distance, finite_size, magnitude
from hilaws.oracles.precision import Precision, beyond_range, own_rounding, within_range

# A result whose terms come this near to the end of the range may overflow on the way.
HEADROOM = 16
TYPICAL_EXAMPLES = 9
SHORT_AXIS = 64
LOUDEST = 10  # one error of a backward pass that rounds, relative to its declared noise


@dataclass(frozen=True)
class Expected:
    leaves: list[Stack]
    # For each leaf, how far off an element may be beyond the tolerance. NaN: no opinion.
    slack: Sequence[Stack | float] = ()
    elementwise: bool = False  # rtol scales with each element, not with its terms
    unbounded: bool = False  # results are rounded by any amount, so only their trend is judged
    computed: bool = False  # by a program in the working precision, with its own rounding


class Oracle(Protocol):
    def __call__(self, samples: Samples, nudge: Nudge | None = None) -> Expected:
        """The right answers, or those for inputs that `nudge` has moved a little."""


@dataclass(frozen=True)
class Rule:
    precision: Precision  # of the program's inputs
    rtol: float | None = None
    atol: float = 0.0
    compare: Callable[[Stack, Stack], Pytree] | None = None
    # For derivatives: the program under test, to measure its own rounding noise.
    rerun: Callable[[Samples], list[Stack]] | None = None
    noise: float = 0.0  # of a backward pass that rounds


class WrongShapes(Mismatch):
    pass


class WrongExample(Mismatch):
    actual: Stack

    def __init__(
        self, message: str, row: int, leaf: int, got: Stack, want: Stack, allowed: Stack
    ) -> None:
        super().__init__(message, got, want)
        self.row, self.leaf, self.allowed = row, leaf, allowed


def compare(got: list[Stack], oracle: Oracle, samples: Samples, rule: Rule) -> int:
    """Raise unless `got` is right for the first of `samples`. Returns how many were judged."""
    expected = oracle(samples)
    shapes, wanted = [x.shape[1:] for x in got], [x.shape[1:] for x in expected.leaves]
    if shapes != wanted:
        raise WrongShapes("wrong shapes", shapes, wanted)
    judged = np.zeros(len(got[0]) if got else 0, bool)
    with np.errstate(all="ignore"):
        for index, result in enumerate(got):
            output = _Output(index, result, expected, oracle, samples, rule)
            output.check_elements()
            output.check_trend()
            judged |= output.judged
    return int(judged.sum())


@dataclass
class _Output:
    """One leaf of the results. The oracle may have answered more examples than were run."""

    index: int
    result: Stack
    expected: Expected
    oracle: Oracle
    samples: Samples
    rule: Rule

    def __post_init__(self) -> None:
        rule, slack = self.rule, self.expected.slack
        self.got, self.want = widen(self.result), widen(self.expected.leaves[self.index])
        self.rows = np.arange(len(self.got))
        self.slack = np.zeros(self.want.shape) + (slack[self.index] if slack else 0)
        # A derivative's dtype is that of its operand, which says nothing of the work on the way.
        if rule.rerun:
            self.precision, usual = rule.precision, rule.precision.grad_rtol
        else:
            self.precision = rule.precision.at_least(self.result.dtype)
            usual = self.precision.rtol
        self.rtol = usual if rule.rtol is None else rule.rtol

    @property
    def judged(self) -> Stack:
        opinion = np.isfinite(self.want) & ~np.isnan(self.slack)
        return (per_example(np.any, opinion).ravel() | (self.want.size == 0))[self.rows]

    def _answers(self, samples: Samples, nudge: Nudge) -> Stack:
        return self.oracle(samples, nudge).leaves[self.index]

    def _own_answers(self, samples: Samples, nudge: Nudge) -> Stack:
        assert self.rule.rerun
        return self.rule.rerun(samples.nudged(nudge))[self.index]

    # The size that an element's error is relative to

    @cached_property
    def _largest(self) -> Stack:
        return magnitude(self.want, self.samples)

    def _plain_size(self) -> Stack:
        """A size that takes no more runs: the element's, or what is small for its position."""
        size = finite_size(self.want)
        if self.expected.elementwise or not self.samples.ordinary.any():
            return size
        usual = np.sort(size[self.samples.ordinary], axis=0)
        return np.maximum(size, np.minimum(usual[len(usual) // 8], 100 * size))

    def _terms(self, rows: Stack) -> Stack:
        step = max(2.0**-10, 2 * self.rule.precision.eps)
        examples, want = self.samples.take(rows), self.want[rows]
        return conditioning.term_size(self._answers, examples, want, self.slack[rows], step)

    @cached_property
    def _typical_terms(self) -> Stack:
        """For each position. A tail of tanh is small and flat, but is made of what the rest is."""
        rows = np.flatnonzero(self.samples.ordinary)[:TYPICAL_EXAMPLES]
        return np.median(self._terms(rows), axis=0) if rows.size else np.zeros(())

    def _measured_size(self, rows: Stack) -> Stack:
        """The size of each element's own terms, so that no unrelated element excuses it."""
        size, largest = finite_size(self.want[rows]), self._largest[rows]
        if self.expected.elementwise:
            return size
        if self.rule.rerun and size.ndim == 1:
            largest = np.maximum(
                largest, conditioning.turned(self._answers, self.samples.take(rows))
            )
        size = np.maximum(np.maximum(size, self._terms(rows)), self._typical_terms)
        # A zero that no input moves, as above a triangle, is what is left of the whole.
        inputs = [finite_size(widen(x[rows])) for x in self.samples.inputs["arrays"]]
        whole = np.max([per_example(np.max, x, initial=1).ravel() for x in inputs], axis=0)
        structural = size <= 1e-13 * largest + np.nan_to_num(self.slack[rows])
        size = np.where(structural, np.maximum(size, along(whole, size)), size)
        return np.minimum(size, largest)

    # Each element

    def _allowed(self, rows: Stack, size: Stack) -> Stack:
        if self.expected.unbounded:
            return self.slack[rows] + np.where(np.isfinite(self.want[rows]), np.inf, 0)
        if not is_inexact(self.result):
            return self.slack[rows]
        precision, want = self.precision, self.want[rows]
        dtypes = self.result.dtype, self.expected.leaves[self.index].dtype
        return (
            self.slack[rows]
            + max(self.rtol, precision.rounding) * size
            + sum(own_rounding(dtype, want) for dtype in dtypes)
            + (0 if self.expected.elementwise else precision.underflow)
            + self.rule.atol
            + (LOUDEST * self.rule.noise * self._largest[rows] if self.rule.noise else 0)
        )

    def _wrong(self, rows: Stack, allowed: Stack) -> Stack:
        want = self.want[rows]
        near_the_end = np.where(np.isfinite(allowed), allowed, 0)
        got = within_range(self.result.dtype, self.got[rows], want, near_the_end)
        return ~(distance(got, want) <= allowed) & ~np.isnan(allowed)

    def _suspects(self, rows: Stack, allowed: Stack) -> tuple[Stack, Stack]:
        """Those of the examples `rows` that are off by more than `allowed`, and their share."""
        if compare := self.rule.compare:
            known = ~per_example(np.any, np.isnan(allowed)).ravel()
            pairs = zip(known, self.got[rows], self.want[rows])
            wrong = np.array([on and not np.all(compare(a, b)) for on, a, b in pairs], bool)
        else:
            wrong = per_example(np.any, self._wrong(rows, allowed)).ravel()
        return rows[wrong], allowed[wrong]

    def check_elements(self) -> None:
        allowed = self._allowed(self.rows, self._plain_size()[self.rows])
        suspects, _ = self._suspects(self.rows, allowed)
        # A closer look takes many more runs, and one wrong example settles the matter.
        for rows in filter(len, (suspects[:1], suspects[1:])):
            rows, allowed = self._suspects(rows, self._allowed(rows, self._measured_size(rows)))
            for allowance in (
                self._sensitivity,
                self._jitter,
                self._cancellation,
                self._overflow,
                self._leftover,
            ):
                if rows.size:
                    rows, allowed = self._suspects(rows, allowed + allowance(rows))
            if rows.size:
                raise self._report(int(rows[0]), allowed[0, ...])

    def _sensitivity(self, rows: Stack) -> Stack:
        examples, want = self.samples.take(rows), self.want[rows]
        # A sum over a long axis rounds many times, unless it is accumulated in wider floats.
        longest = max((n for x in examples.inputs["arrays"] for n in x.shape[1:]), default=0)
        growth = 1 if self.precision.is_low else max(1, longest / SHORT_AXIS)
        step = growth * self.precision.step
        return conditioning.sensitivity(self._answers, examples, want, step)

    def _jitter(self, rows: Stack) -> Stack:
        """How much a derivative's own answer moves when its inputs move by a few ulps.

        Its terms can cancel in the type's form where they don't in the model's, as for
        exp(log(x)) near 0. That error changes with every last bit; a wrong rule's doesn't.
        """
        jitter = np.zeros(self.got[rows].shape)
        if self.rule.rerun and (ordinary := self.samples.ordinary[rows]).any():
            rows, step = rows[ordinary], max(self.precision.step, self.precision.eps)
            examples = self.samples.take(rows)
            found = conditioning.spread(self._own_answers, examples, self.got[rows], step)
            jitter[ordinary] = 2 * np.nan_to_num(found)
        return jitter

    def _cancellation(self, rows: Stack) -> Stack:
        """Where terms near 1 cancel, as in a layer norm of two, a few ulps may not stir the error.

        A larger move does, and it leaves a wrong rule's error as it was. On a tie the error can
        also jump, so this counts only as far as the rounding of such terms goes.
        """
        if not self.rule.rerun or self.precision.is_low:
            return np.zeros(self.got[rows].shape)

        def errors(samples: Samples, nudge: Nudge) -> Stack:
            moved = samples.nudged(nudge)
            return widen(self._own_answers(moved, np.asarray)) - self._answers(moved, np.asarray)

        examples, centre = self.samples.take(rows), self.got[rows] - self.want[rows]
        found = np.nan_to_num(conditioning.spread(errors, examples, centre, 2.0**-9))
        return np.minimum(2 * found, 16 * self.precision.rounding)

    def _overflow(self, rows: Stack) -> Stack:
        """No opinion where a result overflows and its true terms nearly do.

        That is for derivatives, and for huge values in low precision: NumPy widens those, so
        the model can't show what plain arithmetic achieves.
        """
        at_risk = bool(self.rule.rerun) | (self.samples.extreme[rows] & self.precision.is_low)
        overflows = ~np.isfinite(self.got[rows]) & along(at_risk, self.got)
        if not overflows.any():
            return np.zeros(self.got[rows].shape)
        size = np.maximum(finite_size(self.want[rows]), np.nan_to_num(self._terms(rows), posinf=0))
        return np.where(overflows & (HEADROOM * size > self.precision.largest), np.nan, 0)

    def _leftover(self, rows: Stack) -> Stack:
        """A result that cancels in every example is made of rounding errors, as is its oracle's.

        It shows by being zero, or by changing wholly with the last bits of the inputs.
        """
        nothing = np.zeros(self.got[rows].shape)
        if not (self.expected.computed and is_inexact(self.result)):
            return nothing
        inputs = [
            finite_size(widen(x)).max(initial=0) for x in floats(self.samples.inputs["arrays"])
        ]
        noise, size = (
            4 * self.precision.rounding * max(inputs, default=0),
            finite_size(self.want).max(),
        )
        if self.precision.is_low or size > noise:
            return nothing
        moves = conditioning.spread(self._answers, self.samples, self.want, self.precision.step)
        return nothing + noise * (size <= 10 * np.nan_to_num(moves).max())

    def _report(self, row: int, allowed: Stack) -> Mismatch:
        got, want = self.got[row, ...], self.want[row, ...]
        apart, wrong = distance(got, want), self._wrong(np.array([row]), allowed[None])[0]
        badness = np.where(wrong, np.nan_to_num(apart, nan=np.inf), -1)
        at = np.unravel_index(np.argmax(badness), got.shape)
        message = f"got {got[at]:.7g} for {want[at]:.7g}{self._place}"
        if at:
            message += f" at {list(map(int, at))}"
        if np.isfinite(apart[at]):
            share = f" ({100 * apart[at] / abs(want[at]):.3g}%)" if want[at] else ""
            message += f": off by {apart[at]:.3g}{share}, with {allowed[at]:.3g} allowed"
        # What stands in for an answer beyond the dtype's range is right, at any distance.
        excused = ~wrong & ~(apart <= allowed)
        return WrongExample(message, row, self.index, got, want, np.where(excused, np.nan, allowed))

    @property
    def _place(self) -> str:
        return f" in output {self.index}" if len(self.expected.leaves) > 1 else ""

    # All examples together

    def check_trend(self) -> None:
        noisy = self.precision.is_low and is_inexact(self.result)
        if self.rule.compare or not (noisy or self.expected.unbounded or self.rule.noise):
            return
        rows = self.rows[self.samples.ordinary[self.rows]]

        def table(x: Stack) -> Stack:
            return x.reshape(len(rows), self.want[0].size) + 0.0

        held = ~beyond_range(self.result.dtype, self.want[rows])
        want = np.where(held & ~np.isnan(self.slack[rows]), self.want[rows], np.nan)
        fit = trends.Regression(table(self.got[rows]), table(want), self._place)
        if not fit.is_possible:
            return
        if self.expected.unbounded:
            trends.require_following(fit)
            return
        if self.rule.noise:
            usual = self.slack + max(self.rtol, self.precision.rounding) * self._largest
            trends.require_only_noise(fit, self.rule.noise, table(usual[rows]) + self.rule.atol)
            return

        def drift(step: float) -> Stack:
            return table(conditioning.drift(self._answers, self.samples.take(rows), want, step))

        declared = self.slack + self.rule.atol + self.rtol * self._largest
        declared = table(declared[rows]) + self.precision.underflow
        finest = Precision.of([self.result.dtype]).eps
        trends.require_no_bias(fit, declared, self.precision.eps, finest, drift)
