import math

import pytest

import hilaws
from hilaws import Dense, Hi, Op, SetupError, Static, Subject
from hilaws.control import box, unbox
from hilaws.declare.law import FAMILIES

from . import oddtypes
from .verdicts import unlisted


@pytest.mark.parametrize("subject", oddtypes.ALL, ids=lambda subject: subject.name)
def test_correct_odd_types_raise_no_alarm(subject, pytestconfig):
    laws = [
        *(family for family in FAMILIES if family != "programs"),
        "each_transformation/*-through-jitted",
    ]
    report = hilaws.check(subject, laws, profile="quick", seed=pytestconfig.option.hilaws_seed)
    assert unlisted(report) == []
    families = {r.id.split("/")[1].split(".")[0] for r in report.results if r.status == "passed"}
    assert families >= {"lowering", "invariants", "autodiff", "control_flow", "programs"}


def test_what_a_type_lacks_is_undeclared():
    report = hilaws.check(oddtypes.BLOCKS, ["vmap", "shard_map", "jvp_*"], raises=False)
    assert (set(report.counts), report.ok) == ({"undeclared"}, False)


def test_a_missing_rule_that_is_not_declared_fails():
    subject = Subject(
        "b", make=oddtypes.BLOCKS.make, view=oddtypes.BLOCKS.view, ops=oddtypes.BLOCKS.ops
    )
    with pytest.raises(hilaws.Broken, match=r'jvp is missing: write it, or .*=\["jvp"\]'):
        hilaws.check(subject, "jvp_*", shrink=False, failures=None)


def test_a_model_with_no_answer_is_inconclusive(control):
    def undefined(value):
        return unbox(value) * math.nan

    ops = [MAKE, Op(undefined, Hi("n"), model=lambda x: x * math.nan)]
    report = hilaws.check(control(ops=ops), "matches_the_model/undefined", raises=False)
    assert (set(report.counts), report.ok) == ({"inconclusive"}, False)


MAKE = Op(box, Dense("n"), model=lambda x: x)


def subject(*ops, **options):
    return Subject(**{"name": "s", "make": box, "view": unbox, "ops": ops or [MAKE]} | options)


def law(**options):
    own = subject()
    own.law("invariants", **options)(lambda t: None)
    return own


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: Dense((2, 3)), "a shape is a string"),
        (lambda: Dense("... n ..."), "more than one"),
        (lambda: Dense("n", low=2, high=1), "low=2 above high=1"),
        (lambda: Static(), "at least one choice"),
        (lambda: Op(box, Dense("n")), "needs model="),
        (lambda: Op(box, "n", model=abs), "takes Dense, Hi and Static"),
        (lambda: Op(box, Dense("n"), modle=abs), "no option 'modle'"),
        (lambda: Op(lambda x: x, Dense("n"), model=abs), "needs a name"),
        (lambda: Op(box, *[Dense("n")] * 13, model=abs), "1 to 12"),
        (lambda: subject(name="a/b"), "needs a name"),
        (lambda: subject(make=abs), "list it in ops"),
        (lambda: subject(MAKE, MAKE), "the name 'box' twice"),
        (lambda: subject(MAKE, Op(unbox, Hi("m", "n"), model=abs)), "has 2 shapes"),
        (lambda: subject(unsupported=["gard"]), "the choices are autodiff"),
        (lambda: subject(mapping=0), "must be a hilaws.Mapping"),
        (lambda: subject(partitioning=hilaws.Partitioning(split="m")), "no op has a dimension 'm'"),
        (lambda: subject().law("vmpa"), "not one of the families"),
        (lambda: law(values="edge"), "values='edge', but the choices are ordinary"),
        (lambda: law(needs=["gard"]), "needs='gard', but the choices are autodiff"),
        (lambda: law(effort="full"), "effort='full'"),
        (lambda: law(shapes="squares"), "shapes='squares'"),
        (lambda: law(value="edges"), "no option 'value'"),
        (lambda: hilaws.check(law(variants=lambda op: [])), "has no variant for any op"),
        (lambda: hilaws.Tolerance(rtol=math.nan), "a finite rtol"),
        (lambda: hilaws.check(subject(), profile="fast"), "not one of the profiles"),
        (
            lambda: hilaws.check(subject(Op(box, Dense("n"), model=abs, where=lambda m: m))),
            "it can ask for: n",
        ),
    ],
)
def test_a_wrong_declaration_names_its_cause(declare, cause):
    with pytest.raises(SetupError, match=cause):
        declare()
