"""A type is blamed only where the same program is right on the control, and on plain arrays."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from packaging.version import Version

import hilaws
from hilaws import Hi, Op, releases
from hilaws.control import unbox
from hilaws.oracles import comparing
from hilaws.report import explaining

from . import commands, oddtypes
from .faults import FAULTS, seeded
from .oddtypes import blocks
from .verdicts import boxed, failure, report, statuses, unlisted

LOOPS = "fori_loop_carries/op", "each_transformation/fori_loop-inside-jitted"
HI_LOOP = "each_transformation/fori_loop-through-jitted"


@pytest.fixture
def loops_skip_a_step(monkeypatch):
    real = jax.lax.fori_loop
    monkeypatch.setattr(jax.lax, "fori_loop", lambda low, high, *rest: real(low, low, *rest))


@pytest.fixture
def loops_refuse_hi_values(monkeypatch):
    real = jax.lax.fori_loop

    def fori_loop(low, high, body, start):
        if any(jax.typeof(x).is_high for x in jax.tree.leaves(start)):
            raise TypeError("in words that no ledger has")
        return real(low, high, body, start)

    monkeypatch.setattr(jax.lax, "fori_loop", fori_loop)


def test_a_wrong_answer_that_the_control_gives_too_is_jax_s(loops_skip_a_step):
    found = report(boxed(jnp.sin, np.sin), *LOOPS)
    assert (found.ok, len(unlisted(found))) == (True, 2)
    assert {(f.error, f.blame) for r in found.results for f in r.known} == {("Mismatch", "jax")}


def test_an_unlisted_error_of_jax_s_is_known(loops_refuse_hi_values):
    assert statuses(boxed(jnp.sin, np.sin), LOOPS[0], HI_LOOP) == {"known"}


def test_on_a_newer_release_it_fails_and_says_so(loops_refuse_hi_values, monkeypatch):
    monkeypatch.setattr(releases, "running", lambda: Version("99"))
    found = failure(boxed(jnp.sin, np.sin), HI_LOOP)
    assert (found.blame, "JAX 99 is newer than hilaws knows" in found.advice) == ("jax", True)
    assert statuses(boxed(jnp.sin, np.sin), "cond_chooses/op") == {"known"}


def test_jax_s_fault_does_not_cover_for_an_op_that_always_raises():
    subject = boxed(lambda x: {}["kernel"], np.sin)
    assert failure(subject, "each_transformation/export-through-jitted").blame == "type"


def test_no_ledger_and_strict_fail_what_is_known_from_evidence(tmp_path):
    source = commands.declare(tmp_path)
    with (tmp_path / "mine.py").open("a") as file:
        file.write("import jax\njax.lax.fori_loop = lambda low, high, body, start: start\n")
        file.write("test_law = parametrize(SUBJECT, 'fori_loop_carries/box')\n")
    check = "check", source, "--law", "fori_loop_carries/box", "-n", "0"
    assert commands.hilaws(tmp_path, *check).returncode == 0
    done = commands.hilaws(tmp_path, *check, "--no-ledger")
    assert (done.returncode, "at fault:  JAX" in done.stdout) == (1, True)
    done = commands.run(tmp_path, *commands.HILAWS[:2], "pytest", "mine.py", "--hilaws-strict")
    assert (done.returncode, "no ledger names this fault" in done.stdout) == (1, True)


def test_a_crash_in_the_comparison_is_hilaws_s_own(monkeypatch):
    monkeypatch.setattr(comparing, "magnitude", None)
    found = report(boxed(jnp.sin, np.cos), "matches_the_model/op")
    assert (found.failures[0].failure.blame, found.exit_status) == ("hilaws", 2)


def blocks_with(f, model):
    return replace(oddtypes.BLOCKS, ops=[oddtypes.BLOCKS.ops[0], Op(f, Hi("m n"), model=model)])


def test_a_missing_hook_excuses_a_transformation_that_the_harness_asked_for():
    (result,) = report(oddtypes.BLOCKS, "each_pair/grad.remat").results
    assert (result.status, "JAX calls jvp here" in result.reason) == ("undeclared", True)


def test_a_missing_hook_does_not_excuse_an_op_that_needs_it():
    def rowwise(value):
        return jax.vmap(lambda row: blocks.decode(blocks.encode(row[None], 1))[0])(
            blocks.decode(value)
        )

    found = report(blocks_with(rowwise, lambda x: x), "matches_the_model/rowwise", "*/jit-inside-*")
    assert set(found.counts) == {"failed"}
    assert "batch is missing, and the type's own code needs it" in found.failures[0].failure.advice


def test_a_missing_hook_does_not_excuse_a_claimed_derivative_that_needs_it():
    def saved(value):
        return jax.checkpoint(blocks.decode)(value)

    found = failure(blocks_with(saved, lambda x: x), "grad_matches_finite_differences/saved")
    assert (found.hook, found.primitive) == ("jvp", "Decode")


def test_a_failure_names_the_word_that_would_leave_it_out(tmp_path):
    subject = boxed(lambda x: x + x.max(), lambda x: x + x.max(initial=-np.inf))
    found = failure(subject, "matches_the_model_at_the_edges/op", profile="ci")
    assert 'unsupported=["empty"]' in found.advice
    fault = next(fault for fault in FAULTS if fault.name == "typeof_fails_inside_a_ref")
    found = failure(seeded(fault, tmp_path), fault.law)
    assert 'unsupported=["refs"]' in found.advice


def test_a_wrong_answer_names_the_op_s_primitive_first():
    lookup = oddtypes.BLOCKS.ops[1]
    wrong = Op(blocks.lookup, *lookup.operands, **lookup.statics, model=lambda t, i: 3 * t[i])
    subject = replace(oddtypes.BLOCKS, ops=[oddtypes.BLOCKS.ops[0], wrong])
    found = failure(subject, "matches_the_model/lookup")
    assert found.primitive == "Lookup; or Encode, in make or the view"


def test_failures_are_grouped_on_evidence_alone(control):
    def shared():
        raise KeyError("one bug")

    bodies = {
        "doubled": lambda x: 2 * x,
        "negated": lambda x: -x,
        "first": lambda x: shared(),
        "second": lambda x: shared(),
        "added": lambda x: x[:, None] @ jnp.ones((9, 9)),
        "again": lambda x: x[:, None] @ jnp.ones((8, 8)),
    }
    ops = [
        Op(lambda value, f=f: f(unbox(value)), Hi("n"), model=lambda x: x, name=name)
        for name, f in bodies.items()
    ]
    found = report(control(ops=[control().ops[0], *ops]), "matches_the_model*")
    shown = [text.split()[1].rpartition("/")[2] for text in explaining.causes(found)]
    assert sorted(shown) == ["added", "again", "doubled", "first", "negated"]
    assert len(explaining.causes(found, verbose=True)) == 18
    assert "FAILED" in str(hilaws.Broken(found))
