"""Whose fault a failure is. Evidence decides: the same program, on something known to be right."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hilaws import releases
from hilaws.blame import ledger
from hilaws.blame.excuses import untried
from hilaws.blame.failures import UNLISTED, Failure
from hilaws.blame.outcomes import Outcome, outcome_of, remembered
from hilaws.blame.stand_ins import restated, styles_for
from hilaws.blame.tracebacks import FEATURE_OF_HOOK
from hilaws.control import Style
from hilaws.laws.base_trial import BaseTrial
from hilaws.laws.checks import Check
from hilaws.programs.building import ProgramTrial
from hilaws.programs.checks import ProgramCheck
from hilaws.programs.transformations import TRANSFORMATIONS


def judged(check: Check, found: Outcome, ledgers: bool, strict: bool) -> Failure | str:
    """The failure with its blame, and why it is known if it is. Or why it is nobody's fault.

    Without `ledgers` nothing is known. If `strict`, only what a ledger lists is.
    """
    failure = found.failure
    assert failure
    if found.place and found.place.in_judging:
        return replace(failure, blame="hilaws", hook="", primitive="")
    if ledgers and (
        reason := ledger.reason_for(ledger.own_entries(check.subject), check.id, failure)
    ):
        failure = replace(failure, ledger=reason)
    elif excuse := untried(found) or _unclaimed(check, found):
        return excuse
    shown = _same_exception(check, found) if found.place else _wrong_answer(check, found)
    listed = shown and ledger.reason_for(ledger.jax_limits(), check.id, shown)
    if not (failure.ledger or listed) and (excuse := _impossible(check, found)):
        return excuse
    if not shown:
        return failure
    said = shown.problem.splitlines()[0]
    failure = replace(failure, blame="jax", hook="", primitive="", control=said)
    if found.place and found.place.in_harness and not found.place.hook:
        return replace(failure, blame="hilaws")
    if failure.ledger or not ledgers:
        return failure
    if listed:
        return replace(failure, ledger=listed)
    if releases.running() > releases.SUPPORTED[-1]:
        advice = (
            f"JAX {releases.running()} is newer than hilaws knows, which is up to "
            f"{releases.SUPPORTED[-1]}: upgrade hilaws, or list this in the subject's ledger"
        )
        return replace(failure, advice=advice)
    if strict:
        return replace(failure, advice="no ledger names this fault of JAX's: list it in one")
    what = f"{shown.error} at {shown.place}" if shown.place else "a wrong answer"
    return replace(failure, ledger=f"{UNLISTED}: {what}")


def _on(check: Check, found: Outcome, styles: Iterable[Style | None]) -> Iterator[Outcome]:
    """The same case on the control in each style, where None stands for plain arrays.

    If `found` raised short of XLA, these can stop there too.
    """
    only_lower = bool(found.place) and not found.trial.lowered
    for style in styles:
        pairs = restated(check, found.trial, style)
        for pair in pairs if found.place else itertools.islice(pairs, 1):
            yield outcome_of(*pair, only_lower=only_lower)


def _same_exception(check: Check, found: Outcome) -> Failure | None:
    """The same error from the same place, or from a hook that the same line of JAX's called.

    The control's hooks take whatever the contract allows. Where JAX can't run a generated
    program at all, it hands hooks what they don't expect, and each type stumbles somewhere
    else. There it is enough that a control like the type raises, unless the type's ops fail
    in this way with no transformation around them.
    """
    assert found.place and found.failure
    raised = []
    for other in _on(check, found, styles_for(found.trial.graph)):
        if other.place:
            if other.place.caller == found.place.caller != "" or other.fails_like(found.failure):
                return other.failure
            raised.append(other.failure)
    if not (raised and isinstance(found.trial, ProgramTrial)):
        return None
    bare = replace(found.trial.spec, stack=(), checking="").put_in(found.trial.case)
    if found.place.origin and remembered(check, replace(bare, seed=0)).fails_like(found.failure):
        return None
    return raised[0]


def _wrong_answer(check: Check, found: Outcome) -> Failure | None:
    """Wrong numbers from the control or plain arrays, each held to its own oracle.

    Or the control's breach of the very same claim about types.
    """
    assert found.failure
    styles = styles_for(found.trial.graph)[:2]
    if found.wrong_values:
        return next((x.failure for x in _on(check, found, [*styles, None]) if x.wrong_values), None)
    failures = (other.failure for other in _on(check, found, styles))
    return next((x for x in failures if x and x.message == found.failure.message), None)


def _unclaimed(check: Check, found: Outcome) -> str | None:
    """Why the program asks for what the subject never claimed, if it does.

    A missing hook is an excuse only if the program itself needs it. So the control must miss
    one too, once it goes without the same hooks: its own rules never transform anything.
    """
    trial, place, lacks = found.trial, found.place, found.trial.graph.lacks
    if _differentiates_a_closure(trial) and outcome_of(*next(restated(check, trial, None))).failure:
        return "JAX can't differentiate what a custom rule closes over, on plain arrays either"
    if not (place and place.missing and (reason := lacks(FEATURE_OF_HOOK[place.hook]))):
        return None
    without = tuple(hook for hook, feature in FEATURE_OF_HOOK.items() if lacks(feature))
    styles = [replace(style, without=without) for style in styles_for(trial.graph)[::-1]]
    if place.hook == "transpose":  # which JAX asks only of a primitive that takes a tangent
        styles += [replace(style, hi_tangents=True) for style in styles]
    if not check.is_generic or any(x.place and x.place.missing for x in _on(check, found, styles)):
        return f"JAX calls {place.hook} here, but {reason}"
    return None


def _differentiates_a_closure(trial: BaseTrial) -> bool:
    """JAX may get this wrong for any type, and without an error."""
    stack = trial.spec.stack if isinstance(trial, ProgramTrial) else ()
    return any(
        TRANSFORMATIONS[outer].order and inner.startswith("custom_") and role == "closure"
        for (outer, _), (inner, role) in itertools.combinations(stack, 2)
    )


def _impossible(check: Check, found: Outcome) -> str | None:
    """Why a generated program makes no sense even without hi values, if it doesn't."""
    plain = _on(check, found, [None]) if found.place and isinstance(check, ProgramCheck) else ()
    if any(other.place and not other.place.in_harness for other in plain):
        return "JAX can't run this program on plain arrays either"
    return None
