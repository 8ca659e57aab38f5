"""Invariants: results are what the declaration says, at the edges too."""

import re

import numpy as np

from hilaws.arrays import Arrays, Pytree, widen
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.operands import Key
from hilaws.declare.subject import Refusal
from hilaws.errors import Mismatch, SetupError
from hilaws.execute.hivalues import fields, hi_leaves
from hilaws.laws import claims
from hilaws.laws.trial import Trial
from hilaws.laws.variants import unless_given
from hilaws.oracles import trends
from hilaws.oracles.precision import Precision

LAWS: list[Law] = []
law = collector("invariants", LAWS)
EDGE_SHAPES = ("distinct", "square", "ones", "thin", "empty")
# Python's own complaints about a call, which say nothing of the values in it.
_MISCALLED = re.compile(
    r"\(\) (missing \d+ required|takes .*argument|got (an unexpected|multiple values|some posit))"
    r"|object is not callable|^name '\w+' is not defined"
)


@law(needs=["model"], effort="thorough", foundation=True, judges=lambda variant: "value")
def matches_the_model(t: Trial) -> None:
    """The view of a result is the model applied to the views of the operands."""
    t.agree(t.call.observed, t.model.values, measure=lambda results, inputs: results[1])


@law(
    needs=["model"],
    variants=unless_given,
    values="edges",
    shapes=EDGE_SHAPES,
    judges=lambda variant: "value",
)
def matches_the_model_at_the_edges(t: Trial) -> None:
    """So it is for zeros, constants, ties, tiny and huge values, and size-1 and empty axes."""
    if t.in_domain():
        t.agree(t.call.observed, t.model.values, measure=lambda results, inputs: results[1])


@law(
    needs=["model"],
    variants=unless_given,
    values="tame",
    shapes=["distinct", "long"],
    effort="light",
    eager=False,
    judges=lambda variant: "value",
)
def matches_the_model_on_long_axes(t: Trial) -> None:
    """So it is with each axis past 256, or past 1,024 if the op contracts it."""
    if t.in_domain():
        t.agree(t.call.observed, t.model.values, measure=lambda results, inputs: results[1])


KEYS = 2048


@law(
    hook="where the key's noise enters the rounding",
    needs=["model"],
    variants=lambda op: [Variant()] * op.declared.unbiased,
    shapes=["distinct"],
    effort="light",
    eager=False,
)
def rounding_is_unbiased(t: Trial) -> None:
    """Over many keys, the mean of an `unbiased` op's results is the model."""
    keys = [x.span.start for x in t.op.operands if isinstance(x.arrays[0], Key) and not x.maker]
    for row in range(min(3, t.case.examples)):
        one = t.samples().take([row])
        many = one.take([0] * KEYS)
        for i in keys:
            rng = np.random.default_rng([t.case.seed, row, i])
            many.inputs["arrays"][i] = rng.integers(2**32, size=(KEYS, 2), dtype=np.uint32)
        for got, want in zip(t.run_plain(many), t.model.values(one).leaves, strict=True):
            errors, want = (widen(got) - want).reshape(KEYS, -1), want.ravel()
            level = np.full(want.shape, abs(errors).max(initial=0))
            usual = Precision.of([got.dtype]).rounding * abs(want) + t.tolerance.atol
            trends.require_unbiased(errors, np.sign(want), level, usual)
        t.examples += KEYS


class Refusing(Variant, frozen=True):
    traced: bool


def _all(verdict: Pytree) -> bool:
    """Whether what an invariant returned has no false element, in any collection of arrays."""
    return all(np.all(leaf) for leaf in claims.leaves(verdict))


@law(needs=["conditions"], variants=unless_given, values="edges", shapes=EDGE_SHAPES)
def hold_after_every_op(t: Trial) -> None:
    """Every hi value that an op takes or returns satisfies the declared invariants."""
    values, invariants = t.jit(t.call.values), t.op.subject.invariants

    def claim(arrays: Arrays) -> None:
        for value in hi_leaves(values(arrays)):
            for invariant in invariants:
                claims.note_assertion()
                if not _all(invariant(value)):
                    name = getattr(invariant, "__name__", invariant)
                    shown = {k: v for k, v in fields(value) if k.startswith("value")}
                    raise Mismatch(f"the invariant {name} fails for {shown}")

    t.holds(claim, t.in_domain())


@law(
    hook="the op's checks of its operands",
    over="refusals",
    variants=lambda op: [Refusing(traced=False), Refusing(traced=True)],
    effort="thorough",
    shapes=["distinct", "thin"],
    eager=False,
)
def refusals_raise(t: Trial) -> None:
    """A call that is declared to be refused raises, eagerly and while tracing."""
    refusal, traced = t.op.declared, t.form_as(Refusing).traced
    assert isinstance(refusal, Refusal)
    raises, match = refusal.raises, refusal.match

    def refused(arrays: Arrays) -> Pytree:
        operands = t.call.operands(arrays)
        claims.note_assertion()
        try:
            t.call.apply(*operands)
        except raises as error:
            if _MISCALLED.search(str(error)) and not (match and re.search(match, str(error))):
                raise SetupError(
                    f"the refusal {refusal.name} is called wrongly: {error}"
                ) from error
            if not re.search(match, str(error)):
                raise Mismatch("refused with the wrong message", str(error), match) from error
        else:
            raise Mismatch(f"the call was not refused {'while tracing' if traced else 'eagerly'}")

    if traced:
        t.holds_while_tracing(refused)
    else:
        t.holds_once(refused)
