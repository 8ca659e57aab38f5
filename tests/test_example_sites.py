"""Example calls in users' own files: `check_op` and `--hilaws-auto`, with their replays."""

import json
import re
import shlex
import sys

import pytest

from . import commands

OPS = """
import jax, jax.numpy as jnp
from jax.experimental.hijax import HiPrim

class Double(HiPrim):
    def __init__(self, aval):
        self.in_avals, self.out_aval, self.params = (aval,), aval, {}
        super().__init__()

    def expand(self, x):
        return 2 * x

class Running(Double):
    def expand(self, x):
        return jnp.cumsum(x, -1)

    def batch(self, axis, args, dims):
        dim = dims[0]
        return running(args[0]), dim

class Named(Double):
    def expand(self, x):
        return jax.lax.psum(x, "i")

def running(x):
    return Running(jax.typeof(x))(x)

@jax.custom_jvp
def square(x):
    return x * x

@square.defjvp
def rule(primals, tangents):
    return square(*primals), 3 * primals[0] * tangents[0]
"""
MENDS = {
    "        dim = dims[0]\n": "        dim = None if dims[0] is None else 0\n"
    "        args = args if dim is None else [jnp.moveaxis(args[0], dims[0], 0)]\n",
    "3 * primals": "2 * primals",
}
IMPORTS = "import jax, jax.numpy as jnp, hilaws\nfrom ops import *\nx = jnp.arange(4.0)\n"
TESTS = """
import os, sys

assert "jax" not in sys.modules or "PYTEST_XDIST_WORKER" not in os.environ
os.environ["JAX_NUM_CPU_DEVICES"] = "2"

import jax, jax.numpy as jnp
from ops import *

def test_eagerly():
    assert running(jnp.ones(4))[-1] == 4

def test_while_tracing():
    with jax.checking_leaks():
        jax.jit(lambda x: Double(jax.typeof(x))(x))(jnp.ones(4))

def test_the_rest():
    assert jax.device_count() == 2
    jnp.ldexp(1.0, 2)
    named = lambda x: Named(jax.typeof(x))(x)
    mesh = jax.make_mesh((1,), ("i",))
    with jax.set_mesh(mesh):
        jax.jit(jax.shard_map(named, in_specs=jax.P(), out_specs=jax.P()))(jnp.ones(2))
"""
LEDGER = """
format = 1

[[known]]
check = "Running/vmap.*"
jax = ""
error = "Mismatch"
message = ""
reason = "the last axis is not moved yet"
case = "{case}"
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ops.py").write_text(OPS)
    return tmp_path


def run_pytest(folder, *options):
    return commands.run(folder, sys.executable, "-m", "pytest", "-q", *options)


def fact(name, output):
    return re.search(rf"  {name}: +(.*)", output)[1]


def assert_replays_until_mended(folder, output):
    assert "AssertionError: expected" in commands.script(folder / fact("script", output)).stderr
    replay = shlex.split(fact("replay", output))[1:]
    done = commands.hilaws(folder, *replay)
    assert (done.returncode, "FAILED" in done.stdout) == (1, True), done.stderr
    text = OPS
    for wrong, right in MENDS.items():
        text = text.replace(wrong, right)
    (folder / "ops.py").write_text(text)
    done = commands.hilaws(folder, *replay)
    assert (done.returncode, ": 1 passed" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("file", "code"),
    [
        (None, "hilaws.check_op(running, x, laws='equals_the_loop')"),
        ("main.py", "hilaws.check_op(lambda x: square(x), x, laws='jvp_matches_*')"),
        (
            "test_it.py",
            "def test():\n"
            "    for f in (lambda x: x + 1, lambda x: running(x)):\n"
            "        hilaws.check_op(f, x, laws='equals_the_loop')",
        ),
    ],
    ids=["a named function", "a lambda in a script", "the second lambda in a test"],
)
def test_a_failure_has_a_script_and_replays(folder, file, code):
    if file:
        (folder / file).write_text(IMPORTS + code)
    arguments = {None: ["-c", IMPORTS + code], "main.py": [file]}.get(file, ["-m", "pytest"])
    done = commands.run(folder, sys.executable, *arguments)
    assert done.returncode == 1
    assert_replays_until_mended(folder, done.stdout + done.stderr)


def test_sharding_is_checked_after_jax_has_started_with_one_device(folder):
    code = (
        "report = hilaws.check_op(jnp.sin, x, laws='values_equal_unsharded')\n"
        "assert (report.counts, jax.device_count()) == ({'passed': 1}, 1)\n"
        "report = hilaws.check_op(lambda x: square(x), x, laws='jvp_*', raises=False)\n"
        "assert not hilaws.replay(report.failures[0].failure.case_file, raises=False).ok"
    )
    done = commands.run(folder, sys.executable, "-c", IMPORTS + code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("source", "cause"), [("../outside.py::", "part of your project"), ("ops.py::", "check_op")]
)
def test_a_case_cannot_have_any_script_run(folder, source, cause, capsys):
    (folder.parent / "outside.py").write_text("check_op")
    call = {"name": "f", "signature": "", "main": True}
    case = {"format": 1, "check": "f/vmap.nests/f", "sizes": {}, "source": source, "call": call}
    (folder / "case.json").write_text(json.dumps(case))
    assert commands.in_this_process(folder, "replay", "case.json") == 2
    assert cause in capsys.readouterr().err


def test_auto_checks_what_tests_bind_and_changes_none_of_them(folder):
    (folder / "test_ops.py").write_text(TESTS)
    done = run_pytest(folder, "--hilaws-auto", "-n", "2", "--hilaws-json", "report.json")
    assert (done.returncode, "\n3 passed" in done.stdout) == (1, True), done.stdout
    rows = dict(re.findall(r"^([\w.]+\.[A-Z]\w+)  +(.*)", done.stdout, re.MULTILINE))
    assert rows.keys() == {"ops.Double", "ops.Named", "ops.Running"}
    assert re.fullmatch(r"1 call: \d+ passed, \d+ undeclared", rows["ops.Double"])
    assert rows["ops.Named"].startswith("not checked: Named can't take its example")
    assert "failed" in rows["ops.Running"]
    assert "    Double has no batch rule" in done.stdout
    results = json.loads((folder / "report.json").read_text())["results"]
    assert any(x["status"] == "passed" and "Double/sharding." in x["id"] for x in results)

    case = shlex.split(fact("replay", done.stdout))[-1]
    (folder / "known.toml").write_text(LEDGER.format(case=case))
    listed = "--hilaws-auto", "--hilaws-ledger", "known.toml", "-k", "eagerly"
    known = run_pytest(folder, *listed)
    assert (known.returncode, "known: the last axis" in known.stdout) == (0, True), known.stdout
    assert_replays_until_mended(folder, done.stdout)
    stale = run_pytest(folder, *listed)
    assert (stale.returncode, "is stale" in stale.stdout) == (1, True), stale.stdout


def test_auto_takes_jax_s_own_primitives_only_if_asked(folder):
    (folder / "test_it.py").write_text("def test():\n    import jax\n    jax.numpy.ldexp(1.0, 2)")
    assert "The tests bound none." in run_pytest(folder, "--hilaws-auto").stdout
    assert re.search(r"Ldexp  1 call: \d+ passed", run_pytest(folder, "--hilaws-auto-jax").stdout)
