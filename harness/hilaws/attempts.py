"""Running one law on one case, and saying whose fault a failure is."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from hilaws.cases import Case
from hilaws.comparing import WrongExample, WrongShapes
from hilaws.errors import Mismatch, SetupError
from hilaws.places import FEATURE_OF_HOOK, Place, place_of
from hilaws.registry import Check
from hilaws.results import Failure
from hilaws.trial import Trial

MAX_MESSAGE = 8000


@dataclass(frozen=True)
class Attempt:
    trial: Trial
    failure: Failure | None = None
    place: Place | None = None  # if the failure is an exception


def attempt(check: Check, case: Case, accept: bool = False, only_lower: bool = False) -> Attempt:
    trial = replace(check.trial(case), accept=accept, only_lower=only_lower)
    try:
        with jax.enable_x64(True) if trial.outline.x64 else nullcontext():
            check.law.body(trial)
    except SetupError:
        raise
    except Exception as error:
        return _failed(check, trial, error)
    return Attempt(trial)


def remembered(check: Check, case: Case) -> Attempt:
    """`attempt`, perhaps from another check: shrinking leads many to the same few programs."""
    shared, key = check.trial(case).shared, (check.law.name, replace(case, check="").key)
    if key not in shared:
        shared[key] = attempt(check, case)
    return shared[key]


def _as_far_as(found: Attempt, others: Iterable[tuple[Check, Case]]) -> Iterator[Attempt]:
    """Attempts to compare with `found`. If that stopped short of XLA, so can they."""
    return (attempt(*pair, only_lower=not found.trial.lowered) for pair in others)


def _failed(check: Check, trial: Trial, error: Exception) -> Attempt:
    message = str(error)[:MAX_MESSAGE]
    failure = Failure(type(error).__name__, message, hook=check.law.hook, case=trial.case)
    failure = replace(failure, program=trial.program)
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

    Where JAX can't run a generated program at all, it hands hooks what they don't expect,
    and each type stumbles somewhere else. There it is enough that a control like it raises.
    """
    if not (found.failure and found.place):
        return None
    others = []
    for other in _as_far_as(found, check.controls(found.trial)):
        same_call = other.place and other.place.caller == found.place.caller != ""
        if same_call or same_cause(other.failure, found.failure):
            return other.failure
        others.append(other)
    raised = [other.failure for other in others if other.place]
    return raised[0] if raised and check.law.over == "programs" else None


def ruled_out(check: Check, found: Attempt) -> str | None:
    """Why a failure is nobody's fault: the program asks for what was never claimed."""
    undefined = check.may_be_undefined(found.trial)
    if undefined and any(attempt(*pair).failure for pair in check.on_plain_arrays(found.trial)):
        return f"{undefined}, on plain arrays either"
    if found.place is None:
        return None
    feature = FEATURE_OF_HOOK[found.place.hook] if found.place.missing else ""
    if reason := feature and found.trial.lacks(feature):
        return f"JAX calls {found.place.hook} here, but {reason}"
    if any(other.place for other in _as_far_as(found, check.on_plain_arrays(found.trial))):
        return "JAX can't run this program on plain arrays either"
    return None


def same_cause(a: Failure | None, b: Failure) -> bool:
    return a is not None and (a.error, a.place) == (b.error, b.place)
