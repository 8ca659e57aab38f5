"""Running one law on one case."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hilaws import claims
from hilaws.cases import Case
from hilaws.comparing import WrongExample, WrongShapes
from hilaws.errors import Inapplicable, Mismatch, SetupError
from hilaws.places import Place, place_of
from hilaws.registry import Check
from hilaws.results import Failure
from hilaws.trends import Biased
from hilaws.trial import Trial

MAX_MESSAGE = 8000


@dataclass(frozen=True)
class Attempt:
    trial: Trial
    failure: Failure | None = None
    place: Place | None = None  # if the failure is an exception
    wrong_values: bool = False  # the failure is numbers that differ from an oracle's
    inapplicable: str = ""  # why the law had nothing to compare, if it hadn't


def attempt(check: Check, case: Case, accept: bool = False, only_lower: bool = False) -> Attempt:
    trial = replace(check.trial(case), accept=accept, only_lower=only_lower)
    try:
        with trial.outline.dtypes_enabled():
            trial.require_derivative()
            if claims.truth(check.law.body(trial)) is False:
                raise Mismatch("the law returned False")
    except (SetupError, KeyboardInterrupt):
        raise
    except Inapplicable as reason:
        return Attempt(trial, inapplicable=str(reason))
    except BaseException as error:  # sys.exit and pytest.skip too: they are no verdict
        return _failed(check, trial, error)
    return Attempt(trial)


def remembered(check: Check, case: Case) -> Attempt:
    """`attempt`, perhaps from another check: shrinking leads many to the same few programs."""
    shared, key = check.trial(case).shared, (check.law.name, replace(case, check="").key)
    if key not in shared:
        shared[key] = attempt(check, case)
    return shared[key]


def _failed(check: Check, trial: Trial, error: BaseException) -> Attempt:
    message, place = str(error)[:MAX_MESSAGE], place_of(error)
    failure = Failure(type(error).__name__, message, hook=check.law.hook, case=trial.case)
    failure = replace(failure, program=trial.program, primitive=place.primitive)
    if not isinstance(error, Mismatch):
        failure = replace(failure, place=place.raised, hook=place.hook or failure.hook)
        return Attempt(trial, failure, place)
    numeric = isinstance(error, WrongExample | WrongShapes | Biased)
    failure = replace(
        failure,
        error="Mismatch" if numeric else failure.error,
        actual=_shown(error.actual),
        expected=_shown(error.expected),
    )
    return Attempt(trial, failure, wrong_values=numeric)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=7, threshold=48, separator=", ")
    return "" if value is None else str(value)[:MAX_MESSAGE]


def same_cause(a: Failure | None, b: Failure) -> bool:
    return a is not None and (a.error, a.place) == (b.error, b.place)
