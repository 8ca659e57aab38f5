"""hilaws leaves the user's JAX as it was asked for, and blames no type for it or for a case."""

import json
import sys
from pathlib import Path

import jax
import pytest

import hilaws
from properties.meshes import on_grid
from properties.subjects import CONTROL, QARRAY

from . import commands
from .commands import declare
from .programs import case_of

ACCELERATOR = """
import pathlib
from jax.extend import backend

def start():
    pathlib.Path("accelerator").touch()
    raise RuntimeError("no device")

def initialize():
    backend.register_backend_factory("fake", start, priority=500, fail_quietly=True)
"""
LAWS = """
import hilaws, mine
test_laws = hilaws.parametrize(mine.SUBJECT, "matches_the_model/box", "each_transformation/jit-th*")
"""
OTHER = """
import os, jax
assert not os.path.exists("accelerator")
os.environ.setdefault("XLA_FLAGS", "{flags}")

def test():
    assert jax.device_count() == {count}
    assert os.path.exists("accelerator")
    assert jax.config.read("jax_cpu_enable_async_dispatch")
"""
SIXTEEN = "--xla_force_host_platform_device_count=16"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/fake.py").write_text(ACCELERATOR)
    (tmp_path / "test_laws.py").write_text(LAWS)
    declare(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("flags", "count"), [("", 8), (SIXTEEN, 16)])
def test_other_tests_see_what_they_asked_for(folder, flags, count):
    (folder / "test_other.py").write_text(OTHER.format(flags=flags, count=count))
    done = commands.run(folder, sys.executable, "-m", "pytest")
    assert done.returncode == 0, done.stdout


def test_pytest_opens_no_accelerator_for_laws_alone(folder):
    done = commands.run(folder, sys.executable, "-m", "pytest", XLA_FLAGS=SIXTEEN)
    assert (done.returncode, (folder / "accelerator").exists()) == (0, False)


def test_workers_open_no_accelerator_without_the_command_line(folder):
    code = (
        "from hilaws.run import options, workers\n"
        "asked = {'subjects': ('mine.py:SUBJECT',), 'laws': ('matches_the_model/box',)}\n"
        "assert workers.run(options.Options(**asked, workers=1), print)[0].ok"
    )
    variables = {"PYTHONPATH": str(folder), "JAX_PLATFORMS": "fake,cpu", "JAX_DISABLE_JIT": "1"}
    done = commands.run(folder, sys.executable, "-c", code, **variables)
    assert (done.returncode, (folder / "accelerator").exists()) == (0, False), done.stderr


@pytest.mark.parametrize(
    ("setting", "law"),
    [
        (jax.disable_jit, "matches_the_model/quantize"),
        (lambda: jax.transfer_guard("disallow_explicit"), "matches_the_model/quantize"),
        (lambda: jax.debug_infs(True), "*edge*/quantize"),
        (lambda: jax.debug_nans(True), "*edge*/quantize"),
        (lambda: jax.numpy_dtype_promotion("strict"), "*/shard_map_varying-inside-jitted"),
        (jax.checking_leaks, "*/custom_jvp-argument-jitted"),
        (on_grid, "matches_its_golden"),
    ],
)
def test_a_setting_of_jax_s_changes_no_verdict_and_is_put_back(setting, law):
    def counts():
        return hilaws.check(QARRAY, law, profile="quick", failures=None).counts

    with setting():
        before = jax.config.values, jax.sharding.get_abstract_mesh()
        found = counts()
        assert (jax.config.values, jax.sharding.get_abstract_mesh()) == before
    assert found == counts()


def program(size):
    return case_of(hilaws.CONTROL, "scale_rows", {"scale_rows": {"m": size, "n": size}})["variant"]


@pytest.mark.parametrize(
    ("check", "fields"),
    [
        ("invariants.matches_the_model/scale_rows", {"sizes": {"m": 4096, "n": 4096}}),
        (
            "invariants.matches_the_model/scale_rows",
            {"sizes": {"m": 512, "n": 512}, "examples": 100_000},
        ),
        ("programs.generated/1", {"sizes": {}, "variant": program(4096)}),
    ],
)
def test_an_oversized_case_is_refused(tmp_path, check, fields):
    path = Path(tmp_path, "case.json")
    path.write_text(json.dumps({"format": 1, "check": f"control/{check}", **fields}))
    with pytest.raises(hilaws.SetupError, match=r"too large: .* the limit is"):
        hilaws.replay(path, CONTROL)
