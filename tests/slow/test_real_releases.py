"""`hilaws upgrade` on real releases, from the configured index."""

import json
import re
import shutil
import signal
import socket
import subprocess
from importlib import metadata, util
from pathlib import Path

import pytest
from packaging.version import Version
from uv import find_uv_bin

from .. import commands, indexes, processes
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


def test_a_coming_default_is_named_by_its_flag(tmp_path):
    law = "each_transformation/fori_loop-inside-jitted"
    status, changes = upgrade(tmp_path, "0.12.2", "next", "qarray", "--law", law)
    found = {(c["kind"], *c["flags"], c["failure"]["blame"]) for c in changes}
    assert (status, found) == (1, {("regression", "jax_scan3", "jax")})
    assert re.findall(r"JAX_\w+3", changes[0]["script"]) == ["JAX_SCAN3"]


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


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [("_why_alive", 0, "safe; no change"), ("unshard_aval", 2, "UNKNOWN.* lacks: 'unshard_aval'")],
)
def test_a_renamed_private_name_is_no_regression(tmp_path, name, status, said):
    checkout(tmp_path / "checkout")
    for path in (tmp_path / "checkout/jax/_src").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        path.write_text(re.sub(rf"\b{name}\b", "renamed", text), encoding="utf-8")
    done = commands.hilaws(tmp_path, "upgrade", "installed", "checkout", "control", *MODEL)
    assert (done.returncode, bool(re.search(said, done.stdout))) == (status, True), done.stderr


def test_latest_is_named_by_its_version(tmp_path):
    upgrade(tmp_path, "0.12.2", "latest", "control", "--law", "matches_the_model/box")
    old, new = json.loads((tmp_path / "report.json").read_text())["sides"]
    assert (new["name"], new["state"]) == ("latest", "checked")
    assert Version(new["jax"]) >= Version(old["jax"])


MODEL = "--law", "matches_the_model", "-n", "1"


def changing(folder, edit):
    """A subject with the ops box and double, which `edit` changes from JAX 0.12.2 on."""
    source = commands.declare(folder)
    with (folder / "mine.py").open("a") as file:
        file.write("\nimport jax\nfrom dataclasses import replace\n")
        file.write(f"if jax.__version_info__ >= (0, 12, 2):\n    {edit}\n")
    return source


def test_a_project_s_overrides_do_not_choose_the_release(tmp_path):
    (tmp_path / "old.txt").write_text("jax==0.12.1")
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "mine"\nversion = "1"\ndependencies = ["jax"]\n'
        '[tool.uv]\noverride-dependencies = ["jax==0.12.1"]\n'
        'constraint-dependencies = ["jaxlib<0.12.2"]\nsources.jax.path = "fork"\n'
    )
    checkout(tmp_path / "fork")
    source = changing(tmp_path, "unbox = lambda value, f=unbox: 2 * f(value)")
    status, changes = upgrade(tmp_path, "0.12.1", "0.12.2", source, *MODEL, UV_OVERRIDE="old.txt")
    assert (status, [c["after"] for c in changes]) == (1, ["failed (wrong answer)"])


@pytest.mark.parametrize("package", ["jax", "jaxlib"])
@pytest.mark.parametrize("where", ["src", "elsewhere"])
def test_a_jax_that_shadows_the_release_is_refused(tmp_path, package, where):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / where).mkdir()
    (tmp_path / where / package).symlink_to(Path(util.find_spec(package).origin).parent)
    arguments = "upgrade", "0.12.1", "0.12.2", "control", *MODEL
    done = commands.hilaws(tmp_path, *arguments, PYTHONPATH=str(tmp_path / "elsewhere"))
    assert done.returncode == 2
    assert f"{package} is imported from {tmp_path / where / package}" in done.stderr


def test_a_worker_that_ran_on_another_jax_is_noticed(tmp_path):
    edit = "jax.version.__version__ = '0.12.1' if 'PYTEST_XDIST_WORKER' in os.environ else '0.12.2'"
    done = commands.hilaws(
        tmp_path, "upgrade", "0.12.1", "0.12.2", changing(tmp_path, edit), *MODEL
    )
    assert done.returncode == 2
    assert "jax 0.12.1 was imported, but 0.12.2 was asked for" in done.stdout


def test_shards_find_the_check_that_is_gone_and_no_other(tmp_path):
    source = changing(tmp_path, "SUBJECT = replace(SUBJECT, ops=SUBJECT.ops[:1])")
    # With a second law, the checks after the one that goes have other places in the list.
    arguments = "upgrade", "0.12.1", "0.12.2", source, *MODEL, "--law", "vmap.equals_the_loop/box"
    statuses = [
        commands.hilaws(tmp_path, *arguments, "--shard", f"{i}/2", "--json", i).returncode
        for i in "12"
    ]
    assert sorted(statuses) == [0, 1]
    assert commands.hilaws(tmp_path, "merge", "1", "2", "--json", "all").returncode == 1
    (change,) = json.loads((tmp_path / "all").read_text())["changes"]
    assert change["id"] == "mine/invariants.matches_the_model/double"
    assert change["after"] == "missing"


def test_the_only_check_selected_can_go_and_is_dated(tmp_path):
    source = changing(tmp_path, "SUBJECT = replace(SUBJECT, ops=SUBJECT.ops[:1])")
    arguments = "0.12.0.1", "0.12.2", source, "-n", "1", "--law"
    status, (change,) = upgrade(tmp_path, *arguments, "matches_the_model/double")
    assert (status, change["after"], change["first_release"]) == (1, "missing", "0.12.2")
    done = commands.hilaws(tmp_path, "upgrade", *arguments, "matches_the_model/triple")
    assert (done.returncode, "no check matches" in done.stderr) == (2, True)


def test_latest_is_not_safe_when_a_cutoff_holds_it_back(tmp_path):
    (tmp_path / "uv.toml").write_text('exclude-newer-package = { jax = "2026-06-01" }')
    arguments = "upgrade", "latest", "latest", commands.declare(tmp_path), *MODEL
    done = commands.hilaws(tmp_path, *arguments)
    assert (done.returncode, "by uv's exclude-newer" in done.stdout) == (2, True)


def test_a_dependency_s_password_reaches_no_report(tmp_path):
    indexes.publish(tmp_path / "index", "private", "1")
    reports = "--json", "r.json", "--markdown", "r.md", "--html", "r.html"
    with indexes.served(tmp_path / "index") as address:
        url = f"http://me:hunter2@{address}/private/private-1-py3-none-any.whl?key=hunter2"
        arguments = "0.12.2", "0.12.2", commands.declare(tmp_path), "--with", f"private @ {url}"
        done = commands.hilaws(tmp_path, "upgrade", *arguments, *MODEL, *reports)
    assert done.returncode == 0, done.stderr
    written = "".join(path.read_text() for path in tmp_path.glob("r.*"))
    assert "private-1-py3" in written
    assert "hunter2" not in written + done.stdout + done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_workers_end_with_the_command(tmp_path, number):
    body = f"(exec({processes.HOLD!r}), unbox(value))[1]"
    arguments = "upgrade", "0.12.2", "0.12.2", commands.declare(tmp_path, body), *MODEL
    with subprocess.Popen([*commands.HILAWS, *arguments], cwd=tmp_path) as process:
        processes.wait_until_held(tmp_path, process)
        process.send_signal(number)
    assert processes.is_released(tmp_path)
