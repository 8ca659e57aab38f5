"""What many examples show together and none shows alone.

Rounding has no direction, and a wrong rule has. So in low precision, and for rounding with no
declared bound, results are regressed on the right answers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hilaws.arrays import Stack
from hilaws.errors import Mismatch

MIN_EXAMPLES = 8
# A run makes thousands of these tests, on errors whose tails are heavier than a normal's.
STANDARD_ERRORS = 7
# One bit a value, the coarsest rounding in use, leaves about 0.4 of the variance unexplained.
MOST_UNEXPLAINED = 0.7
# Clipping the top level of four bits shrinks a value by an eighth, with no noise to show for it.
LEAST_SHRINKAGE = 0.15


class Biased(Mismatch):
    """The results are wrong as a whole, though each is within its tolerance."""


def _ratio(tops: Stack, bottoms: Stack) -> tuple[complex, float]:
    """The ratio of two sums, and its standard error by the jackknife.

    Errors within an example can share a cause, so whole examples are left out.
    """
    tops, bottoms = tops.sum(1), bottoms.sum(1)
    without = (tops.sum() - tops) / (bottoms.sum() - bottoms)
    return tops.sum() / bottoms.sum(), float(np.std(without) * np.sqrt(len(tops) - 1))


@dataclass(frozen=True)
class Regression:
    """Results against right answers: a row for each example, and NaN where there is no answer."""

    got: Stack
    want: Stack
    place: str = ""  # such as " in output 1"

    @cached_property
    def _known(self) -> Stack:
        return np.isfinite(self.got) & np.isfinite(self.want)

    @property
    def is_possible(self) -> bool:
        return int(self._known.any(1).sum()) >= MIN_EXAMPLES

    @cached_property
    def _weights(self) -> Stack:
        """These bring every element to a size of about 1, so that none outweighs the rest."""
        size = np.where(self._known, abs(self.want), 0)
        typical = size.sum(0) / np.maximum(self._known.sum(0), 1)
        unit = np.maximum(size / 2, typical)
        return np.where(self._known & (unit > 0), 1 / unit, 0)

    def scaled(self, x: Stack) -> Stack:
        return np.where(self._weights > 0, np.nan_to_num(x) * self._weights, 0)

    @cached_property
    def _errors(self) -> Stack:
        return self.scaled(self.got - self.want)

    def _along(self, direction: Stack) -> tuple[complex, float]:
        """The mean error along `direction`, and its standard error."""
        return _ratio(direction.conj() * self._errors, abs(direction) ** 2)

    @cached_property
    def noise(self) -> float:
        """The size of the errors that a wrong factor doesn't explain, relative to the answers."""
        want = self.scaled(self.want)
        rest = self._errors - self._along(want)[0] * want
        return float(np.sqrt((abs(rest) ** 2).sum() / (abs(want) ** 2).sum()))

    def bias(self, excused: Stack) -> str | None:
        """A factor or offset beyond chance, and beyond what may be `excused` in each element."""
        directions = {
            "are {factor:.4g} times the right ones": self.scaled(self.want),
            "are offset by {share:.3g}% of their size": (self._weights > 0) + 0.0,
        }
        for words, direction in directions.items():
            found, error = self._along(direction)
            margin = (abs(direction) * self.scaled(excused)).sum() / (abs(direction) ** 2).sum()
            allowed = margin + STANDARD_ERRORS * error
            if abs(found) > allowed:
                said = words.format(factor=1 + found, share=100 * found)
                return f"{said}, where rounding explains {100 * allowed:.2g}%"
        return None

    def unexplained(self) -> tuple[float, float]:
        """The squared error as a share of a constant guess's, and that share's standard error."""
        want = np.where(self._known, self.want, 0)
        mean = want.sum(0) / np.maximum(self._known.sum(0), 1)
        guess = abs(self.scaled(want - mean)) ** 2 + abs(self.scaled(LEAST_SHRINKAGE * want)) ** 2
        share, error = _ratio(abs(self._errors) ** 2, guess)
        return share.real, error

    def failure(self, problem: str) -> Biased:
        count = int(self._known.any(1).sum())
        shown = (x[self._known][:8] for x in (self.got, self.want))
        return Biased(f"over {count} examples, the results{self.place} {problem}", *shown)


def require_no_bias(
    fit: Regression, declared: Stack, eps: float, least_eps: float, drift: Callable[[float], Stack]
) -> None:
    """Fail if the results lean further than two rounded constants would make them.

    A program that shows no noise isn't working in `eps`, and is held to `least_eps`.
    `drift(step)` says how much the answers magnify a constant that is off by `step`.
    """
    unit = min(eps, max(4 * fit.noise, least_eps))
    excused = unit * abs(fit.want)
    if fit.bias(declared + excused) and (
        problem := fit.bias(declared + np.maximum(excused, drift(unit / 2)))
    ):
        raise fit.failure(problem)


def require_following(fit: Regression) -> None:
    """Fail unless the results could be the right answers, however coarsely rounded."""
    advice = "; if that is what the op's rounding does, bound it with error="
    share, error = fit.unexplained()
    if share > MOST_UNEXPLAINED + 2 * error:
        problem = f"don't follow the model: they miss it by {np.sqrt(share):.0%} of its spread"
        raise fit.failure(problem + advice)
    if bias := fit.bias(max(LEAST_SHRINKAGE, 2 * fit.noise) * abs(fit.want)):
        raise fit.failure(bias + advice)


def require_only_noise(fit: Regression, noise: float, usual: Stack) -> None:
    """Fail unless the errors beyond the `usual` ones are as small as declared, and lean no way."""
    if bias := fit.bias(usual + 2 * noise**2 * abs(fit.want)):
        raise fit.failure(bias)
    excess = np.maximum(abs(fit.got - fit.want) - usual, 0)
    share, error = _ratio(fit.scaled(excess) ** 2, abs(fit.scaled(fit.want)) ** 2)
    if share.real > (1.5 * noise) ** 2 + 2 * error:
        raise fit.failure(f"have errors of {np.sqrt(share.real):.2%}, beyond grad_noise={noise:g}")


def require_unbiased(errors: Stack, signs: Stack, level: Stack, usual: Stack) -> None:
    """Fail unless rounding errors, a row for each key, have a mean of zero.

    That is asked of each element, and of all together, both as they are and away from zero.
    A value very near a `level` may not be rounded the other way by any of the keys.
    """
    keys, units = len(errors), np.where(level > 0, level, np.inf)
    pooled = [(errors * way / units).mean(1, keepdims=True) for way in (1, signs)]
    unseen = 3 * STANDARD_ERRORS / keys
    trials = [
        ("one element", errors, unseen * level + usual, units),
        ("all elements", pooled[0], unseen + (usual / units).mean(), 1),
        ("all magnitudes", pooled[1], unseen + (usual / units).mean(), 1),
    ]
    for what, found, floor, unit in trials:
        beyond = abs(found.mean(0)) > floor + STANDARD_ERRORS * found.std(0) / np.sqrt(keys)
        if beyond.any():
            worst = np.where(beyond, abs(found.mean(0)) / unit, 0).max()
            raise Biased(
                f"over {keys} keys, the mean error of {what} is {worst:.0%} of the largest error"
            )
