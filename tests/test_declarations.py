import math

import jax
import jax.numpy as jnp
import numpy as np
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


@pytest.mark.parametrize("subject", [oddtypes.OPTIONAL, oddtypes.NOISY], ids=lambda x: x.name)
def test_refs_keys_and_optional_hooks_raise_no_alarm(subject, pytestconfig):
    laws = "lowering", "invariants", "autodiff", "equals_the_loop", "scan_carries"
    report = hilaws.check(subject, laws, profile="quick", seed=pytestconfig.option.hilaws_seed)
    assert (unlisted(report), report.counts["passed"] > 60) == ([], True)


def test_a_maker_can_take_a_key_and_a_size_that_no_array_has():
    def make(entries, rows, key, *, length):
        noise = 0 * jax.random.normal(key)
        return box(jnp.zeros(length).at[rows].add(entries) + noise)

    def model(entries, rows, key, length):
        return np.bincount(rows, entries, length)

    operands = Dense("k"), Dense("k", int, high="m"), hilaws.Key()
    sparse = Op(make, *operands, length=hilaws.Sized(lambda m: m), model=model)
    dot = Op(lambda v, x: unbox(v) @ x, Hi("j", "j"), Dense("m"), model=np.dot, name="dot")
    laws = "matches_the_model", "grad_matches_*", "each_transformation/jit-through-jitted"
    assert hilaws.check(subject(sparse, dot, make=make), laws, profile="quick").counts == {
        "passed": 5
    }


def test_what_a_type_lacks_is_undeclared():
    report = hilaws.check(oddtypes.BLOCKS, ["vmap", "shard_map", "jvp_*"], raises=False)
    assert (set(report.counts), report.ok) == ({"undeclared"}, False)


def passed(report):
    return {tuple(r.id.split("/")[1:]) for r in report.results if r.status == "passed"}


def test_ops_on_arrays_need_no_make_view_model_or_spec():
    report = hilaws.check(oddtypes.PLAIN, "*/gated", profile="quick")
    laws = "autodiff.grad_matches_finite_differences", "vmap.equals_the_loop"
    laws += "control_flow.scan_stacks_and_slices", "sharding.values_equal_unsharded"
    assert passed(report) >= {(law, "gated") for law in [*laws, "shard_map.devices_equal_the_loop"]}
    assert "plain: the declaration has no model=" in str(report)


def test_a_split_op_on_arrays_needs_no_spec_for_shard_map():
    ops, split = oddtypes.PLAIN.ops[:1], hilaws.Partitioning(split="n")
    report = hilaws.check(Subject("s", ops=ops, partitioning=split), "shard_map", profile="quick")
    assert ("shard_map.gradients_equal_the_global_ones", "gated") in passed(report)


@pytest.mark.parametrize("view", [None, oddtypes.LOGSPACE.view], ids=["no view", "a view"])
def test_a_hi_type_needs_no_model_or_view(view):
    right = oddtypes.LOGSPACE
    ops = [Op(op.fn, *op.operands) for op in right.ops[::2]]
    subject = Subject("s", make=right.make, view=view, ops=ops, mapping=right.mapping)
    laws = (
        "lowering",
        "invariants",
        "grad_*",
        "*adjoint*",
        "equals_the_loop",
        "*/jit-through-jitted",
    )
    found = passed(hilaws.check(subject, laws, profile="quick"))
    assert ("vmap.equals_the_loop", "normalize") in found
    assert (("autodiff.grad_matches_finite_differences", "normalize") in found) == bool(view)
    assert not any(law.startswith(("invariants", "programs")) for law, _ in found)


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
        (lambda: Dense("", jax.random.key(0).dtype), r"hilaws.Key\(\)"),
        (lambda: Op(box, Dense("n"), model=abs, unbiased=True), "needs a Key"),
        (lambda: hilaws.Sized((2, 3)), "takes a function"),
        (lambda: subject(symbolic="m"), "no op has a dimension 'm' for symbolic="),
        (lambda: Static(), "at least one choice"),
        (lambda: Op(box, Dense("n"), straight_through=True), "needs model="),
        (lambda: Op(box, Dense("n"), model=3), "model= of box must be a function"),
        (lambda: Subject("s", ops=[Op(unbox, Hi("n"))]), "needs make="),
        (lambda: Subject("s", ops=[]), "at least one op"),
        (lambda: Op(box, "n", model=abs), "takes Dense, Hi and Static"),
        (lambda: Op(box, Dense("n"), modle=abs), "no option 'modle'"),
        (lambda: Op(lambda x: x, Dense("n"), model=abs), "needs a name"),
        (lambda: Op(box, *[Dense("n")] * 65, model=abs), "1 to 64"),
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
