"""`--hilaws-auto` on qwix, flax and jax.numpy, from a wheel in an environment of its own."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from hilaws.declare.law import CheckId

from .. import commands

HERE = Path(__file__).parent
PINS = "jax==0.12.1", "qwix==0.1.10", "flax==0.12.12"
# By the file of tests that binds it: a primitive, and a law that it breaks.
FOUND = {
    "qwix_calls.py": {
        ("Matmul", "derivatives_ignore_jit"),
        ("Matmul", "equal_primitives_are_interchangeable"),
        ("ToHiQArray", "equal_primitives_are_interchangeable"),
        ("ToHiQArray", "tangents_keep_the_sharding"),
        ("FromHiQArray", "tangents_keep_the_sharding"),
    },
    "flax_calls.py": {("GetVariable", "cond_chooses"), ("NewVariable", "cond_chooses")},
    "numpy_calls.py": {
        ("Frexp", "types_match_the_buffers"),
        ("Einsum", "devices_equal_the_loop"),
    },
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    subprocess.run([find_uv_bin(), "venv", "--python", sys.executable, home], check=True)
    install = [find_uv_bin(), "pip", "install", "--python", home, "--reinstall-package", "hilaws"]
    subprocess.run([*install, *PINS, HERE.parents[1]], check=True)
    return home / "bin" / "python"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HERE / "outside", tmp_path / "outside")


@pytest.mark.parametrize("file", FOUND)
def test_finds_real_bugs_behind_passing_tests(python, folder, file):
    option = "--hilaws-auto-jax" if file == "numpy_calls.py" else "--hilaws-auto"
    done = commands.run(folder, python, "-m", "pytest", file, option, "--hilaws-json", "found.json")
    assert (done.returncode, "failed" in done.stdout.splitlines()[-1]) == (1, False), done.stdout
    results = json.loads((folder / "found.json").read_text())["results"]
    failed = [CheckId.parse(result["id"]) for result in results if result["status"] == "failed"]
    assert {(check.subject, check.title) for check in failed} >= FOUND[file]
    assert {check.subject for check in failed} == {name for name, _ in FOUND[file]}


def test_each_bug_shows_without_hilaws(python, folder):
    arguments = "-m", "pytest", "-p", "no:hilaws", "confirmed.py"
    done = commands.run(folder, python, *arguments, JAX_NUM_CPU_DEVICES="2")
    assert done.returncode == 0, done.stdout


def test_check_op_works_from_the_wheel(python, folder):
    code = (
        "import hilaws, jax.numpy as jnp\n"
        "assert 'site-packages' in hilaws.__file__\n"
        "assert hilaws.check_op(jnp.tanh, jnp.ones(4)).counts['passed'] > 30"
    )
    done = commands.run(folder, python, "-c", code, PYTHONPATH="")
    assert done.returncode == 0, done.stderr
