"""Running one law on one case, and saying whose fault a failure is."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from hilaws import shapes
from hilaws.cases import Case
from hilaws.comparing import WrongExample, WrongShapes
from hilaws.errors import Mismatch, SetupError
from hilaws.outline import outline
from hilaws.places import Place, place_of
from hilaws.registry import LAWS, Check
from hilaws.results import Failure
from hilaws.trial import Trial
from hilaws.twins import twins

MAX_MESSAGE = 8000


@dataclass(frozen=True)
class Attempt:
    trial: Trial
    failure: Failure | None = None
    place: Place | None = None  # if the failure is an exception


def attempt(check: Check, case: Case, accept: bool = False) -> Attempt:
    op = outline(check.subject, check.op, shapes.rank_of(case.sizes))
    trial = Trial(op, case, check.law.values, accept)
    try:
        with jax.enable_x64(True) if op.x64 else nullcontext():
            check.law.body(trial)
    except SetupError:
        raise
    except Exception as error:
        return _failed(check, trial, error)
    return Attempt(trial)


def _failed(check: Check, trial: Trial, error: Exception) -> Attempt:
    message = str(error)[:MAX_MESSAGE]
    failure = Failure(type(error).__name__, message, hook=check.law.hook, case=trial.case)
    if isinstance(error, Mismatch):
        name = "Mismatch" if isinstance(error, WrongExample | WrongShapes) else failure.error
        shown = {"actual": _shown(error.actual), "expected": _shown(error.expected)}
        return Attempt(trial, replace(failure, error=name, **shown))  # type: ignore[arg-type]
    place = place_of(error)
    advice = ", which is missing: write it, or declare what needs it unsupported" * place.missing
    hook = place.hook + advice or failure.hook
    return Attempt(trial, replace(failure, place=place.raised, hook=hook), place)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=7, threshold=48, separator=", ")
    return "" if value is None else str(value)[:MAX_MESSAGE]


def on_the_control(check: Check, found: Attempt) -> Failure | None:
    """The control's failure on the same program, if it shows that JAX is to blame.

    It does if it is the same error from the same place, or if both types fail in a hook
    that the same line of JAX's called: the control's hooks take whatever the contract
    allows. A wrong answer is never JAX's, as the control computes something else.
    """
    if found.failure and found.place and check.law in LAWS and check.law.over == "ops":
        for subject, op in twins(found.trial.call):
            other = attempt(Check(subject, check.law, op), replace(found.trial.case, values={}))
            same_call = other.place and other.place.caller == found.place.caller != ""
            if same_call or same_cause(other.failure, found.failure):
                return other.failure
    return None


def same_cause(a: Failure | None, b: Failure) -> bool:
    return a is not None and (a.error, a.place) == (b.error, b.place)
