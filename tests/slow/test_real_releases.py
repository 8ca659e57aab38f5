"""`hilaws upgrade` on real releases, from the configured index."""

import json
import re
import shutil
import socket
import subprocess
from importlib import metadata, util
from pathlib import Path

import pytest
from packaging.version import Version
from uv import find_uv_bin

from .. import commands
from ..test_guide import FILES

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "diagonal"
version = "1"
dependencies = ["jax==0.10.0", "jaxlib==0.10.0", "six"]

[tool.hatch.build.targets.wheel]
sources = ["lib"]
only-include = ["lib"]

[tool.hilaws]
subjects = ["laws.py:DIAGONAL"]
"""


def upgrade(folder, *arguments, **variables):
    done = commands.hilaws(folder, "upgrade", *arguments, "--json", "report.json", **variables)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode, json.loads((folder / "report.json").read_text())["changes"]


def project(folder, old, new):
    """The guide's type, in a project that pins JAX and has a layout and a need of its own."""
    (folder / "lib").mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_text(PYPROJECT)
    (folder / "laws.py").write_text(FILES["laws.py"])
    source = re.sub(old, new, FILES["diagonal.py"])
    (folder / "lib" / "diagonal.py").write_text("import six\n" + source)


def test_eager_shard_map_is_a_regression_of_jax_s(tmp_path):
    status, changes = upgrade(tmp_path, "0.12.0.1", "0.12.2", "qarray", "--law", "runs_eagerly")
    regressions = [change for change in changes if change["kind"] == "regression"]
    assert status == 1
    assert {(c["first_release"], c["failure"]["blame"]) for c in regressions} == {("0.12.1", "jax")}
    assert "shard_map" in regressions[0]["script"]


def test_a_hi_carry_in_jitted_scan_is_fixed(tmp_path):
    status, changes = upgrade(
        tmp_path, "0.11.0", "0.11.1", "control", "--law", "each_transformation/scan-through-jitted"
    )
    assert (status, [change["kind"] for change in changes]) == (0, ["fixed"])
    assert changes[0]["program"].startswith("jit(scan(")


def test_the_new_printing_of_primitives_is_text(tmp_path):
    status, changes = upgrade(tmp_path, "0.11.2", "0.12.0.1", "qarray", "--law", "*golden")
    assert (status, {(c["kind"], c["first_release"]) for c in changes}) == (0, {("text", "0.12.0")})


def test_a_renamed_base_class_is_one_api_change(tmp_path):
    project(tmp_path, r"\bHiPrim\b", "VJPHiPrimitive")
    status, (change,) = upgrade(tmp_path, "0.11.1", "0.11.2", "--law", "lowering")
    assert (status, change["kind"], change["id"]) == (1, "api", "VJPHiPrimitive")
    assert change["summary"].endswith("use HiPrim")


def test_a_division_by_127_changes_bits_and_the_project_is_never_stale(tmp_path):
    arguments = "0.12.0.1", "0.12.2", "--law", "eager_equals_jit"
    project(tmp_path, r"None\] \* x", "None] * x")
    assert upgrade(tmp_path, *arguments) == (0, [])
    project(tmp_path, r"None\] \* x", "None] * 127.0 * x / 127.0")
    status, changes = upgrade(tmp_path, *arguments)
    assert (status, {(c["kind"], c["first_release"]) for c in changes}) == (
        0,
        {("numeric", "0.12.1")},
    )
    assert all(0 < c["changed_values"] < c["values"] and c["max_ulps"] <= 4 for c in changes)


@pytest.mark.parametrize("failure", ["no such version", "no index", "interrupted"])
def test_the_run_after_a_failed_one_works(tmp_path, failure):
    cache = {"HILAWS_CACHE_DIR": str(tmp_path / "cache")}
    arguments = ["installed", "installed", "control", "--law", "matches_the_model/box"]
    if failure == "interrupted":
        ready = "cache/*/*/pyvenv.cfg"
        assert commands.interrupted(tmp_path, ready, "upgrade", *arguments, **cache) == 2
    else:
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            index = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{closed.getsockname()[1]}/simple"}
            new, variables = ("0.9.99", {}) if failure == "no such version" else ("0.12.2", index)
            done = commands.hilaws(tmp_path, "upgrade", "0.9.2", new, **cache, **variables)
        assert (done.returncode, f"cannot install JAX {new}" in done.stderr) == (2, True)
    assert upgrade(tmp_path, *arguments, **cache) == (0, [])


def test_a_second_run_adds_nothing_to_the_cache_and_neither_touches_the_project(tmp_path):
    folder, cache = tmp_path / "project", tmp_path / "cache"
    folder.mkdir()
    project(folder, "^", "")
    arguments = "installed", "installed", "--law", "matches_the_model", "-n", "1"
    listings = []
    for _ in range(2):
        assert upgrade(folder, *arguments, HILAWS_CACHE_DIR=str(cache)) == (0, [])
        listings.append(set(cache.rglob("*")))
    assert listings[0] == listings[1]
    assert any(path.suffix == ".pyc" for path in listings[0])
    assert not list(folder.rglob("__pycache__"))


def checkout(folder):
    """A copy of the installed JAX, as a project that can be built."""
    installed = Path(util.find_spec("jax").origin).parent
    shutil.copytree(installed, folder / "jax", ignore=shutil.ignore_patterns("__pycache__"))
    needs = [need for need in metadata.requires("jax") if "extra" not in need]
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        f'[project]\nname = "jax"\nversion = "{metadata.version("jax")}"\n'
        f"dependencies = {json.dumps(needs)}\n"
    )


def test_a_checkout_of_jax_goes_in_as_it_is_now_and_so_does_its_wheel(tmp_path):
    arguments = "qarray", "--law", "matches_the_model/quantize"
    checkout(tmp_path / "checkout")
    assert upgrade(tmp_path, "installed", "checkout", *arguments) == (0, [])
    with (tmp_path / "checkout/jax/_src/lax/lax.py").open("a") as source:
        source.write("\nmlir.register_lowering(round_p, lambda ctx, x, **_: [hlo.floor(x)])\n")
    subprocess.run([find_uv_bin(), "build", "--wheel"], cwd=tmp_path / "checkout", check=True)
    for side in ("checkout", *tmp_path.glob("checkout/dist/*.whl")):
        status, changes = upgrade(tmp_path, "installed", side, *arguments)
        assert (status, [change["kind"] for change in changes]) == (1, ["regression"])


def test_latest_is_named_by_its_version(tmp_path):
    upgrade(tmp_path, "0.12.2", "latest", "control", "--law", "matches_the_model/box")
    old, new = json.loads((tmp_path / "report.json").read_text())["sides"]
    assert (new["name"], new["state"]) == ("latest", "checked")
    assert Version(new["jax"]) >= Version(old["jax"])
