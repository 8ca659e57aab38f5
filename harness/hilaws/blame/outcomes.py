"""Running one law on one case, and what comes of it."""

from dataclasses import dataclass, replace

import numpy as np

from hilaws._jax import x64_if
from hilaws.blame.failures import Failure, Kind
from hilaws.blame.tracebacks import Place, place_of
from hilaws.errors import Inapplicable, Mismatch, SetupError
from hilaws.generate.cases import Case
from hilaws.laws import claims
from hilaws.laws.admission import require_applicable
from hilaws.laws.base_trial import BaseTrial
from hilaws.laws.checks import Check
from hilaws.laws.trial import Trial
from hilaws.oracles.comparing import WrongExample, WrongShapes
from hilaws.oracles.trends import Biased

MAX_MESSAGE = 8000


@dataclass(frozen=True)
class Outcome:
    trial: BaseTrial
    failure: Failure | None = None
    place: Place | None = None  # if the failure is an exception
    wrong_values: bool = False  # the failure is numbers that differ from an oracle's
    inapplicable: str = ""  # why the law had nothing to compare, if it hadn't

    def fails_like(self, other: Failure) -> bool:
        own = self.failure
        return own is not None and (own.error, own.place) == (other.error, other.place)


def outcome_of(check: Check, case: Case, accept: bool = False, only_lower: bool = False) -> Outcome:
    trial = check.trial(case)
    trial.accept, trial.only_lower = accept, only_lower
    try:
        with x64_if(trial.graph.x64):
            if isinstance(trial, Trial):
                require_applicable(trial)
            if claims.truth(check.law.body(trial)) is False:
                raise Mismatch("the law returned False")
    except (SetupError, KeyboardInterrupt):
        raise
    except Inapplicable as reason:
        return Outcome(trial, inapplicable=str(reason))
    except BaseException as error:  # sys.exit and pytest.skip too: they are no verdict
        return _failed(trial, error)
    return Outcome(trial)


def remembered(check: Check, case: Case) -> Outcome:
    """`outcome_of`, perhaps from another check: shrinking leads many to the same few programs."""
    memo, key = check.trial(case).graph.memo, (check.law.name, replace(case, check="").key)
    if key not in memo:
        memo[key] = outcome_of(check, case)
    return memo[key]


def _failed(trial: BaseTrial, error: BaseException) -> Outcome:
    place = place_of(error)
    failure = Failure(
        type(error).__name__,
        str(error)[:MAX_MESSAGE],
        hook=trial.law.hook,
        case=trial.case,
        program=trial.program,
        setting=trial.setting,
        primitive=place.primitive,
    )
    if not isinstance(error, Mismatch):
        hook = place.hook or failure.hook
        return Outcome(trial, replace(failure, place=place.raised, hook=hook), place)
    failure = replace(failure, actual=_shown(error.actual), expected=_shown(error.expected))
    if isinstance(error, WrongExample | WrongShapes | Biased):
        return Outcome(trial, replace(failure, error=Kind.WRONG_ANSWER.value), wrong_values=True)
    return Outcome(trial, failure)


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=7, threshold=48, separator=", ")
    return "" if value is None else str(value)[:MAX_MESSAGE]
