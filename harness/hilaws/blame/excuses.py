"""Failures that are nobody's fault, because the op never claimed what the program asks of it."""

import re

import jax
import numpy as np

from hilaws._jax import x64_if
from hilaws.blame.outcomes import Outcome
from hilaws.blame.tracebacks import FEATURE_OF_HOOK
from hilaws.declare.operands import Example
from hilaws.errors import tried
from hilaws.execute.hivalues import defines
from hilaws.laws.admission import REFUSES
from hilaws.laws.trial import Trial

# How JAX says that a function has no rule, where it doesn't raise NotImplementedError.
_UNWRITTEN = {
    r"forward-mode autodiff \(jvp\) to a custom_vjp|'custom_lin'": "a custom_vjp has no jvp rule",
    "Reverse-mode differentiation does not work for lax.while_loop": "while_loop has no vjp rule",
    "Linearization failed to produce known values": "an operation in it has no vjp rule",
    "(Pure|IO) callbacks do not support": "a callback in it has no derivative rule",
    "cannot be differentiated": "a foreign function in it has no derivative rule",
}
_NOT_SUPPORTED = re.compile(r"\bnot (yet )?(supported|implemented)")
_NEEDED_BY_ALL = ("lo_ty", "lower_val", "raise_val", "str_short", "expand")


def untried(found: Outcome) -> str | None:
    """Why a failure in something that was only tried is no fault, if it isn't."""
    t = found.trial
    if reason := _unwritten(found):
        return reason
    if not isinstance(t, Trial):
        return None
    if found.place and t.mesh and t.op.tries(t.law.family) and not _takes_on_sharding(t):
        return f"{REFUSES} in a transformed program"
    if t.op.subject.given and _refuses_an_input(t):
        return "the op refuses some inputs near its example, eagerly too"
    return None


def _unwritten(found: Outcome) -> str | None:
    place, failure, calls = found.place, found.failure, found.trial.graph.calls
    if not (place and failure) or place.hook in _NEEDED_BY_ALL * place.missing:
        return None
    given, law = found.trial.graph.subject.given, found.trial.law
    if place.missing:
        tried_only = given or any(x.op.tries(FEATURE_OF_HOOK[place.hook]) for x in calls)
        hook = place.hook.removesuffix("_dim_rule")  # which `batch` falls back on, before 0.12.0
        return f"{place.owner} has no {hook} rule" if tried_only else None
    if not (given or any(x.op.tries(word) for x in calls for word in [law.family, *law.needs])):
        return None
    if law.family in ("lowering", "invariants"):  # which transform nothing
        return None
    for words, reason in _UNWRITTEN.items():
        if re.search(words, failure.message):
            return reason
    # JAX's complaints about a wrong rule can have the same words, so the rule itself must say it.
    by_a_rule = place.raised == place.origin or place.raised.endswith("not_implemented")
    on_purpose = (
        by_a_rule and failure.error == "ValueError" and _NOT_SUPPORTED.search(failure.message)
    )
    if failure.error == "NotImplementedError" or on_purpose:
        said = failure.message.partition("\n")[0][:160] or place.raised
        return f"a rule isn't written: {said}"
    return None


def _takes_on_sharding(t: Trial) -> bool:
    """The op has accepted the layout. Its rules must too, if its types have sharding rules."""
    if t.mode == "value" and not t.batch:
        return True
    types = tried(lambda: t.call.hi_types) or []
    if not (types and all(defines(ty, "shard") for ty in types)):
        return False
    # JAX keeps the tangent of an integer unsharded, which no type can make up for.
    tangents = tried(lambda: [x for ty in types for x in ty.to_tangent_aval().lo_ty()]) or []
    return all(x.dtype != jax.dtypes.float0 for x in tangents)


def _refuses_an_input(t: Trial) -> bool:
    """Each neighbour was tried eagerly, but a batch can mix them, and a step moves them."""

    def takes(arrays: list[np.ndarray]) -> bool:
        with x64_if(t.op.x64):
            return (
                tried(lambda: [jax.block_until_ready(t.call.plain(jax.device_put(arrays)))])
                is not None
            )

    if not (t.batch and takes([x.values[0] for x in t.op.arrays if isinstance(x, Example)])):
        return False
    row = t.reproduction.row if t.reproduction else 0
    samples = t.reproduction.samples if t.reproduction else t.samples()
    stacks = samples.example(row)["arrays"][: len(t.op.arrays)]
    if [x.shape for x in stacks] != [t.batch + shape for shape in t.call.shapes]:
        return False
    first, last = (0,) * len(t.batch), (-1,) * len(t.batch)
    mixes = [
        [x[one if i in operand.indices else rest] for i, x in enumerate(stacks)]
        for operand in t.op.operands
        for one, rest in ((first, last), (last, first))
    ]
    return not all(map(takes, mixes))
