"""Whose fault a failure is. Evidence decides: the same program, on something known to be right."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from hilaws.attempts import Attempt, attempt, remembered, same_cause
from hilaws.control import Style
from hilaws.places import FEATURE_OF_HOOK
from hilaws.registry import Check
from hilaws.results import Failure


def _on(check: Check, found: Attempt, style: Style | None) -> Iterator[Attempt]:
    """The same program on the control, or with no style on plain arrays.

    If `found` raised short of XLA, these can stop there too.
    """
    only_lower = bool(found.place) and not found.trial.lowered
    return (attempt(*pair, only_lower=only_lower) for pair in check.restated(found.trial, style))


def _on_controls(check: Check, found: Attempt, styles: list[Style]) -> Iterator[Attempt]:
    return (other for style in styles for other in _on(check, found, style))


def proof_against_jax(check: Check, found: Attempt) -> Failure | None:
    """The failure of the control, or of plain arrays, that shows JAX to be at fault."""
    if found.place:
        return _same_exception(check, found)
    return _wrong_answer(check, found)


def _same_exception(check: Check, found: Attempt) -> Failure | None:
    """The same error from the same place, or from a hook that the same line of JAX's called.

    The control's hooks take whatever the contract allows. Where JAX can't run a generated
    program at all, it hands hooks what they don't expect, and each type stumbles somewhere
    else. There it is enough that a control like the type raises, unless the type's ops fail
    in this way with no transformation around them.
    """
    assert found.place and found.failure
    raised = []
    for other in _on_controls(check, found, check.styles(found.trial)):
        if other.place:
            same_call = other.place.caller == found.place.caller != ""
            if same_call or same_cause(other.failure, found.failure):
                return other.failure
            raised.append(other.failure)
    if not raised or (bare := check.untransformed(found.trial.case)) is None:
        return None
    if found.place.origin and same_cause(remembered(check, bare).failure, found.failure):
        return None
    return raised[0]


def _wrong_answer(check: Check, found: Attempt) -> Failure | None:
    """Wrong numbers from the control or plain arrays, each held to its own oracle.

    Or the control's breach of the very same claim about types.
    """
    assert found.failure
    styles: list[Style | None] = [*check.styles(found.trial)[:2]]
    for style in [*styles, None] if found.wrong_values else styles:
        for other in islice(_on(check, found, style), 1):
            same_claim = other.failure and other.failure.message == found.failure.message
            if other.wrong_values if found.wrong_values else same_claim:
                return other.failure
    return None


def unclaimed(check: Check, found: Attempt) -> str | None:
    """Why the program asks for what the subject never claimed, if it does.

    A missing hook is an excuse only if the program itself needs it. So the control must miss
    one too, once it goes without the same hooks: its own rules never transform anything.
    """
    trial, place = found.trial, found.place
    undefined = check.may_be_undefined(trial)
    if undefined and attempt(*next(check.restated(trial, None))).failure:
        return f"{undefined}, on plain arrays either"
    if not (place and place.missing and (reason := trial.lacks(FEATURE_OF_HOOK[place.hook]))):
        return None
    without = tuple(hook for hook, feature in FEATURE_OF_HOOK.items() if trial.lacks(feature))
    styles = check.styles(trial)[::-1]
    styles += [replace(style, hi_tangents=True) for style in styles if place.hook == "transpose"]
    others = _on_controls(check, found, [replace(style, without=without) for style in styles])
    if not check.is_generic or any(other.place and other.place.missing for other in others):
        return f"JAX calls {place.hook} here, but {reason}"
    return None


def impossible(check: Check, found: Attempt) -> str | None:
    """Why a generated program makes no sense even without hi values, if it doesn't."""
    if found.place and check.law.over == "programs":
        plain = next(_on(check, found, None))
        if plain.place and not plain.place.in_harness:
            return "JAX can't run this program on plain arrays either"
    return None
