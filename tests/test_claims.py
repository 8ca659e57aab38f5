"""A check that judged nothing doesn't pass."""

import sys
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hilaws
from hilaws import Dense, Hi, Op, Refusal, SetupError, Static, Subject
from hilaws.control import box, unbox
from hitypes._jax import HiPrim, HiType, register_hitype

from . import commands
from .verdicts import boxed, failure, report, statuses


def claiming(claim):
    subject = boxed(jnp.abs, np.abs)

    @subject.law("invariants", ops=["op"])
    def own(t):
        t.holds(claim)

    return subject


def idle(arrays):
    if len(arrays) > 1:
        assert arrays[0].size


def never_expects(arrays):
    for x in arrays[1:]:
        hilaws.expect(x, x, "operand")


def seldom_asserts(arrays):
    if arrays[0][0] > 0:
        assert arrays[0].size


def guards(arrays):
    if not arrays[0].size:
        raise ValueError("empty")


def yields(arrays):
    yield arrays[0].size < 0


@pytest.mark.parametrize(
    ("claim", "status"),
    [
        (lambda arrays: arrays[0].size > 0, "passed"),
        (lambda arrays: arrays[0].size < 0, "failed"),
        (lambda arrays: arrays[0] > 0, "failed"),
        (lambda arrays: [True, np.False_], "failed"),
        (yields, "failed"),
        (lambda arrays: 0 * arrays[0], "passed"),  # which says that this doesn't raise
        (idle, "inconclusive"),
        (never_expects, "inconclusive"),
        (lambda arrays: idle(arrays), "inconclusive"),
        (seldom_asserts, "passed"),
        (guards, "passed"),
        (lambda arrays: pytest.skip("later"), "failed"),
    ],
)
def test_a_claim_must_assert_something_true(claim, status):
    assert statuses(claiming(claim), "own") == {status}


def test_a_false_claim_has_a_script(tmp_path):
    found = failure(claiming(lambda arrays: arrays[0] > 9), "own", failures=tmp_path)
    assert "the claim returned False" in commands.script(found.script_file).stderr


@pytest.mark.parametrize(("result", "status"), [(None, "inconclusive"), (False, "failed")])
def test_a_law_that_makes_no_claim(result, status):
    subject = boxed(jnp.abs, np.abs)
    subject.law("invariants")(lambda t: result)
    assert statuses(subject, "invariants.<lambda>") == {status}


def test_a_generic_law_with_nothing_to_compare_is_undeclared():
    ops = [Op(box, Dense("n"), model=lambda x: x), Op(jnp.abs, Dense("n"), model=np.abs)]
    subject = Subject("s", make=box, view=unbox, ops=ops, invariants=[lambda value: True])
    laws = "round_trip_keeps_every_field/abs", "out_aval_is_true/abs", "hold_after_every_op/abs"
    assert statuses(subject, *laws) == {"undeclared"}


def test_an_invariant_may_yield_its_verdicts():
    subject = replace(boxed(jnp.abs, np.abs), invariants=[lambda v: (x > 0 for x in v.array)])
    assert statuses(subject, "hold_after_every_op") == {"failed"}


def test_an_assert_is_never_skipped(tmp_path):
    source = commands.declare(tmp_path)
    with (tmp_path / "mine.py").open("a") as file:
        file.write("@SUBJECT.law('invariants')\ndef own(t):\n")
        file.write("    def claim(arrays):\n        assert not arrays\n    t.holds(claim)\n")
    for workers, status, words in [("1", 1, "AssertionError"), ("0", 2, "run without -O")]:
        arguments = "check", source, "--law", "own/box", "-n", workers
        done = commands.hilaws(tmp_path, *arguments, PYTHONOPTIMIZE="1")
        assert (done.returncode, words in done.stdout + done.stderr) == (status, True)


@pytest.mark.parametrize("stop", [sys.exit, pytest.skip, pytest.xfail])
def test_the_type_s_code_cannot_end_a_check_without_a_verdict(stop):
    laws = "matches_the_model/op", "each_transformation/jit-through-jitted"
    assert statuses(boxed(lambda x: stop(), np.abs), *laws) == {"failed"}
    with pytest.raises(SetupError, match="the model at"):
        report(boxed(jnp.abs, lambda x: stop()), *laws)


@pytest.mark.parametrize(
    "call",
    [lambda: 0, lambda x, y: 0, lambda x: unbox(), lambda x: unbox(x, axis=0), lambda x: x()],
)
def test_a_refusal_that_is_called_wrongly_is_an_error(call):
    subject = replace(boxed(jnp.abs, np.abs), refusals=[Refusal("typo", call, Hi("n"))])
    with pytest.raises(SetupError, match="the refusal typo is called wrongly"):
        report(subject, "refusals_raise")


def test_one_subject_s_passes_do_not_cover_for_another(control):
    found = report([control(), replace(boxed(jnp.abs, np.abs), name="bare")], "vmap.nests/box")
    assert (found.ok, found.unchecked) == (False, ["bare"])


# Laws that must not miss their own target


@dataclass(frozen=True)
class Symmetric:
    pass


@dataclass(frozen=True)
class General:
    pass


@dataclass(frozen=True)
class Tagged:
    array: jax.Array
    tag: object


@dataclass(frozen=True)
class ForgetfulTy(HiType):
    inner: object

    def lo_ty(self):
        return [self.inner]

    def lower_val(self, value):
        return [value.array]

    def raise_val(self, array):
        return Tagged(array, General())


register_hitype(Tagged, lambda value: ForgetfulTy(jax.typeof(value.array)))


class Given(HiPrim):
    def __init__(self, x, out_aval, f):
        self.in_avals, self.out_aval, self.params = (jax.typeof(x),), out_aval, {"f": f}
        super().__init__()

    def expand(self, x):
        return self.f(x)


@pytest.mark.parametrize(
    ("tag", "status"),
    [(General(), "passed"), (Symmetric(), "failed"), ((), "failed"), ({}, "failed")],
)
def test_a_lost_field_shows_even_if_it_holds_nothing(tag, status):
    def make(x):
        return Given(x, ForgetfulTy(jax.typeof(x)), lambda x: Tagged(x, tag))(x)

    def view(value):
        return Given(value, jax.typeof(value).inner, lambda value: value.array)(value)

    subject = Subject("s", make=make, view=view, ops=[Op(make, Dense("n"), model=lambda x: x)])
    assert statuses(subject, "round_trip_keeps_every_field") == {status}


@pytest.mark.parametrize("declared", [0, 1])
def test_an_out_aval_with_too_few_leaves(declared):
    def pair(x):
        return Given(x, (jax.typeof(x),) * declared, lambda x: (x, x))(x)

    found = failure(boxed(pair, lambda x: (x,) * declared), "out_aval_is_true/op")
    assert (found.message, found.primitive) == ("wrong pytree for the out_aval of Given", "Given")


@pytest.mark.parametrize(
    "mix", [lambda x: x[::-1], lambda x: 0 * x + x[0], lambda x: 0 * x + x[-1], lambda x: x]
)
def test_the_sweep_sees_examples_that_vmap_mixes_up(mix, control):
    same = jax.custom_batching.custom_vmap(lambda x: x)
    same.def_vmap(lambda size, batched, x: (mix(x), True))
    subject = replace(boxed(same, lambda x: x), mapping=control().mapping)
    right = mix(np.arange(3)).tolist() == [0, 1, 2]
    law = "each_transformation/vmap-inside-jitted"
    assert statuses(subject, law) == {"passed" if right else "failed"}


# What the harness hands to a type


def test_operands_are_jax_arrays():
    def bump(x, y):
        return y.at[0].add(x[0])

    subject = boxed(bump, lambda x, y: y + x[0] * (np.arange(len(y)) == 0), Dense("n"))
    assert statuses(subject, "lowering.*/op") - {"undeclared"} == {"passed"}


def test_an_op_s_static_does_not_reach_the_model_of_make():
    def shifted(value, shift):
        return unbox(value) + shift

    ops = [
        Op(
            box, Dense("n"), model=lambda x, shift=0: x + shift * x, where=lambda shift=0: not shift
        ),
        Op(shifted, Hi("n"), shift=Static(2), model=lambda x, shift: x + shift),
    ]
    subject = Subject("s", make=box, view=unbox, ops=ops)
    assert statuses(subject, "grad_matches*", "*/grad-through-jitted") == {"passed"}


def test_an_integer_result_has_no_derivative_to_check():
    subject = boxed(jnp.argmax, np.argmax)
    assert statuses(subject, "autodiff.*/op") == {"undeclared"}
    assert statuses(subject, "*/grad-through-jitted") == {"passed"}
    assert statuses(boxed(jnp.argmin, np.argmax), "*/jit-through-jitted") == {"failed"}
