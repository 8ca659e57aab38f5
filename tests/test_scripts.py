"""A script is offered only if it fails as its check did, and never costs the failure."""

import json
import os
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import hilaws
from hilaws import Dense, Op, Static, Subject
from hilaws.report.reproducers import verifying
from hilaws.run import loading

from . import commands

MODULE = """
import os, time
import jax
import jax.numpy as jnp
from hilaws import *

def same(x):
    return x

{code}

SUBJECT = Subject("mine", make=same, view=same, ops=[
    Op(same, Dense("n"), model=same),
    Op({op}, Dense("2 n"), model=same, name="op"),
])
"""
LAW = "matches_the_model/op"
WRONG = "AssertionError: expected"


def same(x):
    return x


def only_failure(subject, folder, law=LAW):
    report = hilaws.check(subject, law, shrink=False, failures=folder / "saved", raises=False)
    (result,) = report.failures
    return result.failure


@pytest.fixture
def failure_of(tmp_path, monkeypatch):
    """The failure of an op in a module of the user's."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(code, op="op"):
        path = tmp_path / f"{tmp_path.name}.py"
        path.write_text(MODULE.format(code=code, op=op))
        return only_failure(loading.load(f"{path}:SUBJECT"), tmp_path)

    return run


def test_state_that_later_statements_set_is_in_a_script_that_needs_only_jax(failure_of):
    failure = failure_of("""
from jax.numpy import *
STEPS = []
@STEPS.append
def _(x): return negative(x)
class Settings: enabled = False
Settings.enabled = True
def op(x): return STEPS[0](x) if Settings.enabled else x
""")
    assert WRONG in commands.script(failure.script_file).stderr


@pytest.mark.parametrize(
    ("code", "op"),
    [
        # A copy would be wrong too, but by another amount.
        ("class K: k = 2\nsetattr(K, 'k', 3)\ndef op(x): return K.k * x", "op"),
        ("", "jax.vmap(lambda row: -row)"),
    ],
    ids=["state", "made_by_jax"],
)
def test_what_can_t_be_copied_is_imported_from_any_folder(failure_of, code, op, tmp_path):
    script = failure_of(code, op).script_file
    assert f"from {tmp_path.name} import" in Path(script).read_text()
    assert WRONG in commands.run(tmp_path.anchor, sys.executable, "-O", script).stderr


@pytest.mark.parametrize(
    ("elsewhere", "reason"),
    [
        ("return x", "doesn't show"),
        ("return 3 * x", "another wrong answer"),
        ("raise KeyError('lost')", "fails in another way: KeyError: 'lost'"),
        ("time.sleep(60)", "still running"),
    ],
    ids=["passes", "differs", "raises", "hangs"],
)
def test_a_script_that_ends_otherwise_is_not_offered(
    failure_of, elsewhere, reason, tmp_path, monkeypatch
):
    if "sleep" in elsewhere:
        monkeypatch.setattr(verifying, "SECONDS", 0.5)
    here = "os.getpid() == int(os.environ['CHECKER'])"
    monkeypatch.setenv("CHECKER", str(os.getpid()))
    failure = failure_of(f"def op(x):\n    if {here}: return 2 * x\n    {elsewhere}")
    assert failure.script_file.startswith("none, because")
    assert reason in failure.script_file
    assert [path.suffix for path in (tmp_path / "saved").iterdir()] == [".json"]


def test_an_exception_s_message_must_match_but_for_addresses_and_places(failure_of):
    failure = failure_of("class Odd: pass\ndef op(x): raise ValueError(Odd(), op)")
    assert "ValueError: (<" in commands.script(failure.script_file).stderr


def test_an_exception_with_another_message_is_not_the_same_failure(failure_of):
    failure = failure_of("def op(x): raise ValueError(os.getpid())")
    assert failure.script_file.startswith("none, because the script fails in another way")


def subject_of(op):
    ops = [Op(same, Dense("n"), model=same), op]
    return Subject("mine", make=same, view=same, ops=ops)


def test_an_exception_in_writing_costs_only_the_script(tmp_path):
    class Unreadable:
        def __getattr__(self, name):
            if name == "__name__":
                raise RuntimeError("not now")
            raise AttributeError(name)

    hidden = Unreadable()
    op = Op(lambda x: -x if hidden else x, Dense("n"), model=same, name="op")
    failure = only_failure(subject_of(op), tmp_path)
    assert failure.script_file == "none, because writing it raised RuntimeError: not now"
    assert Path(failure.case_file).is_file()


def test_every_dtype_is_written_exactly(tmp_path):
    numbers = np.array([-7, 0.1, 1 / 3, 5])
    dtypes = [jnp.bfloat16, jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.int4, np.float16, np.float64]
    arrays = [numbers.astype(dtype) for dtype in [*dtypes, np.float32, bool]]
    arrays += [np.complex64(1 / 3 - 2j), np.array([np.nan, -np.inf]), np.array([2**64 - 1])]

    def op(x, tables):
        raise ValueError([(a.dtype.name, a.shape, a.tobytes().hex(" ")) for a in tables])

    subject = subject_of(
        Op(op, Dense("n", np.float64), Static(tuple(arrays)), model=lambda x, _: x)
    )
    failure = only_failure(subject, tmp_path)
    assert f"ValueError: {failure.message}" in commands.script(failure.script_file).stderr


def test_checks_that_share_a_script_run_it_once(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))

    def op(x):
        if "pytest" not in sys.modules:
            with open(os.environ["RUNS"], "a") as runs:
                runs.write("once")
        return -x

    subject = subject_of(Op(op, Dense("n"), model=same))
    assert all(only_failure(subject, tmp_path).script_file.endswith(".py") for _ in range(2))
    assert (tmp_path / "runs").read_text() == "once"


def test_a_script_keeps_jax_s_settings_and_is_no_cause_for_a_timeout(tmp_path):
    code = """
def op(x):
    if __name__ == "__main__": time.sleep(4)
    return -x if jax.config.jax_random_seed_offset == 5 else x
"""
    (tmp_path / "mine.py").write_text(MODULE.format(code=code, op="op"))
    command = "check", "mine.py:SUBJECT", "--law", LAW, "-n", "1", "--timeout", "4"
    commands.hilaws(tmp_path, *command, "--json", "report.json", JAX_RANDOM_SEED_OFFSET="5")
    (result,) = json.loads((tmp_path / "report.json").read_text())["results"]
    assert WRONG in commands.script(tmp_path / result["failure"]["script_file"]).stderr


def test_a_failure_is_reported_though_nothing_can_be_saved(tmp_path):
    (tmp_path / ".hilaws").write_text("")
    source = commands.declare(tmp_path, body="3 * unbox(value)")
    done = commands.hilaws(
        tmp_path, "check", source, "--law", "matches_the_model/double", "-n", "0"
    )
    assert done.returncode == 1
    assert "expected:" in done.stdout
    assert "the case and its script could not be saved: cannot write" in done.stdout
    assert "hilaws replay" not in done.stdout


@pytest.mark.filterwarnings("error")
def test_a_constant_that_is_compared_by_identity_costs_no_script(tmp_path):
    factor = 2

    def scaled(x):
        return x if factor is None else factor * x

    ops = [Op(same, Dense("n"), model=same), Op(scaled, Dense("n"), model=same, name="op")]
    subject = Subject("mine", make=same, view=same, ops=ops)
    report = hilaws.check(subject, LAW, shrink=False, failures=tmp_path, raises=False)
    assert WRONG in commands.script(report.failures[0].failure.script_file).stderr
