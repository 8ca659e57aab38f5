"""What to tell the author about a failure: where to look, what to do, and what else it explains."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax

from hilaws import _jax
from hilaws._jax import x64_if
from hilaws.arrays import Function, Pytree
from hilaws.blame.failures import Failure
from hilaws.blame.outcomes import Outcome
from hilaws.blame.tracebacks import FEATURE_OF_HOOK, Place, is_own_primitive
from hilaws.errors import tried
from hilaws.execute.graphs import Graph
from hilaws.laws.base_trial import BaseTrial
from hilaws.laws.checks import Check


def diagnosed(check: Check, found: Outcome, verdict: Failure) -> Failure:
    """The failure of `found`, which may be a simpler form of the one that got the `verdict`."""
    failure, place, case = found.failure, found.place, found.trial.case
    assert failure
    if verdict.blame != "type":
        cause = f"{failure.error} at {failure.place or failure.program or check.id}"
        kept = ("blame", "hook", "primitive", "control", "advice")
        return replace(failure, cause=cause, **{name: getattr(verdict, name) for name in kept})
    if place is None and failure.primitive:
        return replace(failure, cause=failure.message)
    if place is None:
        return replace(failure, primitive=_suspects(found.trial.graph), cause=check.evidence(case))
    # JAX checks what many hooks return in one place, so a place of its own is no evidence.
    within = place.origin or place.primitive or check.evidence(case)
    if place.missing:
        within = place.primitive or failure.message
    cause = f"{failure.error} at {place.raised}, from {within}"
    return replace(failure, cause=cause, advice=_advice(check, found.trial, place))


def _suspects(graph: Graph) -> str:
    """The primitives of the ops, and then those that make their operands and view their results."""
    own: dict[str, None] = {}
    around: dict[str, None] = {}
    with x64_if(graph.x64):
        for call in graph.calls:
            own |= _primitives(call.apply, (tried(partial(getattr, call, "types")) or [[]])[0])
            around |= _primitives(call.plain, [call.array_types])
    others = ", ".join(name for name in around if name not in own)
    return "; or ".join(filter(None, [", ".join(own), others and f"{others}, in make or the view"]))


def _primitives(f: Function, types: Sequence[Pytree]) -> dict[str, None]:
    traced = tried(lambda: jax.jit(lambda *xs: f(*xs)).trace(*types))
    found = map(_jax.primitive_of, _jax.equations(traced.jaxpr)) if traced else ()
    return dict.fromkeys(type(x).__name__ for x in found if is_own_primitive(x))


def _advice(check: Check, trial: BaseTrial, place: Place) -> str:
    if place.missing:
        feature = FEATURE_OF_HOOK[place.hook]
        if not feature:
            return f"{place.hook} is missing: write it"
        if trial.graph.lacks(feature):
            return f"{place.hook} is missing, and the type's own code needs it: write it"
        return f'{place.hook} is missing: write it, or declare unsupported=["{feature}"]'
    given = check.subject.given
    if given and (given.alike or trial.law.family in ("lowering", "invariants")):
        return ""  # there is nothing to declare, or nowhere to declare it
    if words := check.features(trial.case):
        options = " or ".join(f'unsupported=["{word}"]' for word in dict.fromkeys(words))
        what, verb = ("op", "pass") if given else ("type", "declare")
        return f"if the {what} isn't meant for this, {verb} {options}"
    return ""
