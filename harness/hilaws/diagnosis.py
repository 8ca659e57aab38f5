"""What to tell the author about a failure that is the type's: where to look, and what to do."""

from dataclasses import replace

from hilaws.attempts import Attempt
from hilaws.places import FEATURE_OF_HOOK, Place
from hilaws.registry import Check
from hilaws.results import Failure


def diagnosed(check: Check, found: Attempt) -> Failure:
    failure, place = found.failure, found.place
    assert failure
    if place is None:
        return replace(
            failure,
            primitive=failure.primitive or _suspects(found),
            cause=failure.message if failure.primitive else check.evidence_of(found.trial),
        )
    # JAX checks what many hooks return in one place, so a place of its own is no evidence.
    within = place.origin or place.primitive or check.evidence_of(found.trial)
    if place.missing:
        within = place.primitive or failure.message
    cause = f"{failure.error} at {place.raised}, from {within}"
    return replace(failure, cause=cause, advice=_advice(check, found, place))


def _suspects(found: Attempt) -> str:
    """The primitives of the op, and then those that make its operands and view its result."""
    own, around = found.trial.primitives()
    others = [name for name in around if name not in own]
    elsewhere = others and f"{', '.join(others)}, in make or the view"
    return "; or ".join(text for text in (", ".join(own), elsewhere) if text)


def _advice(check: Check, found: Attempt, place: Place) -> str:
    if place.missing:
        feature = FEATURE_OF_HOOK[place.hook]
        if not feature:
            return f"{place.hook} is missing: write it"
        if found.trial.lacks(feature):
            return f"{place.hook} is missing, and the type's own code needs it: write it"
        return f'{place.hook} is missing: write it, or declare unsupported=["{feature}"]'
    if words := check.features(found.trial):
        options = " or ".join(f'unsupported=["{word}"]' for word in dict.fromkeys(words))
        return f"if the type isn't meant for this, declare {options}"
    return ""
