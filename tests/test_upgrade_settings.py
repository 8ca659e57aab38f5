"""Which of uv's settings decide the release that a side gets, on indexes of made-up wheels."""

import os
import subprocess
import sys

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import hilaws
from hilaws.errors import SetupError
from hilaws.upgrade import environments, newest, uv

from .indexes import publish

INDEX = 'index = [{ name = "mine", url = "index", default = true }]\n'


@pytest.fixture
def index(tmp_path, monkeypatch):
    """JAX 1 and 2, in the index that the user's own uv.toml names."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("UV_NO_SYSTEM_CONFIG", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    for version in "12":
        publish(tmp_path / "uv/index", "jax", version, needs=[f"jaxlib=={version}"])
        publish(tmp_path / "uv/index", "jaxlib", version)
    (tmp_path / "uv/uv.toml").write_text(INDEX)
    (tmp_path / "project").mkdir()
    (tmp_path / "project/old.txt").write_text("jax==1")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "uv/index"


def latest():
    return uv.resolve(sys.executable, ["jax"])


def held_back():
    return newest.held_back(sys.executable, "jax", Version(latest()[0].partition("==")[2]))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("project/pyproject.toml", '[tool.uv]\noverride-dependencies = ["JAX == 1"]'),
        ("project/pyproject.toml", '[tool.uv]\noverride-dependencies = ["jaxlib==1"]'),
        ("project/pyproject.toml", '[tool.uv]\nconstraint-dependencies = ["jax<2"]'),
        ("project/pyproject.toml", '[tool.uv]\nexclude-dependencies = ["jaxlib"]'),
        ("project/uv.toml", 'dependency-metadata = [{ name = "jax", requires-dist = [] }]'),
        ("project/uv.toml", '[pip]\nresolution = "lowest"\nemit-index-url = true'),
        ("project/pyproject.toml", "[tool.uv.pip]\ngenerate-hashes = true"),
        ("uv.toml", 'resolution = "lowest"'),
        ("uv/uv.toml", INDEX + 'override-dependencies = ["jax==1"]'),
    ],
)
def test_no_file_chooses_the_release(index, tmp_path, file, text):
    (tmp_path / file).write_text(text)
    assert latest() == ["jax==2", "jaxlib==2"]


@pytest.mark.parametrize(
    "setting", ["UV_OVERRIDE=old.txt", "UV_CONSTRAINT=old.txt", "UV_RESOLUTION=lowest"]
)
def test_no_variable_chooses_the_release(index, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    assert (latest(), held_back()) == (["jax==2", "jaxlib==2"], "")


def test_the_python_that_is_asked_for_is_found(index):
    assert os.path.samefile(uv.python(sys.executable), sys.executable)


def test_an_override_of_another_package_holds(index, tmp_path):
    publish(index, "other", "1")
    (tmp_path / "project/uv.toml").write_text('override-dependencies = ["other==1", "jax==1"]')
    assert uv.resolve(sys.executable, ["other==7"]) == ["other==1"]


def test_a_workspace_s_index_comes_before_the_user_s(index, tmp_path):
    publish(tmp_path / "index", "jax", "5")
    (tmp_path / "pyproject.toml").write_text(f'[tool.uv]\n{INDEX}workspace.members = ["proj*"]')
    (tmp_path / "project/pyproject.toml").write_text("[tool.uv]\npackage = false")
    assert latest() == ["jax==5"]


@pytest.mark.parametrize(
    ("release", "setting", "cause"),
    [
        ({"python": ">=3.90"}, "", "Python 3."),
        ({"day": "2022-01-01"}, 'exclude-newer = "2021-01-01"', "uv's exclude-newer"),
        ({"day": "2022-01-01"}, 'exclude-newer-package.jax = "2021-01-01"', "uv's exclude-newer"),
        ({"needs": ["jaxlib==3"]}, "", "what it depends on"),
    ],
)
def test_what_holds_latest_back_is_named(index, tmp_path, release, setting, cause):
    publish(index, "jax", "3", **release)
    (tmp_path / "project/uv.toml").write_text(setting)
    assert held_back().startswith(f"held back from 3 by {cause}")
    assert " and uv's" not in held_back()
    assert uv.releases(sys.executable, SpecifierSet(">1")) == [Version("2"), Version("3")]
    assert newest.held_back(sys.executable, "jax<3", Version("2")) == ""


def test_an_earlier_index_can_hold_latest_back(index, tmp_path):
    publish(tmp_path / "project/stale", "jax", "1")
    (tmp_path / "project/uv.toml").write_text('index = [{ url = "stale" }]')
    assert held_back().startswith("held back from 2 by uv's index-strategy")


def test_offline_uv_cannot_vouch_for_latest(index, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert "offline" in held_back()


@pytest.mark.parametrize(
    "text", ["[global]\nindex-url = {}\n", "\ufeff[global]\r\n\r\n[install]\r\nindex_url={}\r\n"]
)
def test_pip_s_index_serves_where_uv_has_none(index, tmp_path, text):
    publish(tmp_path / "pip/index", "jax", "7")
    (tmp_path / "pip/pip.conf").write_bytes(text.format((tmp_path / "pip/index").as_uri()).encode())
    assert latest() == ["jax==2", "jaxlib==2"]
    (tmp_path / "uv/uv.toml").unlink()
    assert latest() == ["jax==7"]


def test_pip_s_extra_indexes_count_as_they_do_for_pip(index, tmp_path):
    publish(tmp_path / "pip/stale", "jax", "1")
    extras = f"{(tmp_path / 'pip/stale').as_uri()}\n  {(tmp_path / 'gone').as_uri()}"
    settings = f"index-url = {index.as_uri()}\nextra-index-url = {extras}\nfind-links = gone"
    (tmp_path / "pip/pip.conf").write_text(f"[global]\n{settings}")
    (tmp_path / "uv/uv.toml").unlink()
    assert (latest(), held_back()) == (["jax==2", "jaxlib==2"], "")


def test_a_broken_pip_configuration_is_named_but_not_quoted(index, tmp_path, monkeypatch):
    (tmp_path / "uv/uv.toml").write_text("offline = true")
    (tmp_path / "mine.conf").write_text("password = secret")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "mine.conf"))
    with pytest.raises(SetupError, match=r"mine.conf is no valid configuration of pip's$"):
        latest()


PROJECT = """
[project]
name = "mine"
version = "1"
dependencies = ["jax[cuda12]==1", "jax-cuda12-plugin==1"]
optional-dependencies.plots = ["plotter"]

[dependency-groups]
base = ["solver"]
test = ["hilaws", { include-group = "base" }]
"""


@pytest.mark.parametrize(
    ("wanted", "more"),
    [({}, []), ({"extras": ["Plots"]}, ["plotter==1"]), ({"groups": ["test"]}, ["solver==1"])],
)
def test_extras_and_groups_come_on_request_and_plugins_never(index, monkeypatch, wanted, more):
    for name in ("plotter", "solver", "driver"):
        publish(index, name, "1")
    publish(index, "jax-cuda12-plugin", "1", needs=["driver"])
    (index.parents[1] / "project/pyproject.toml").write_text(PROJECT)
    monkeypatch.setattr(environments.metadata, "requires", lambda name: [])
    pins = environments.Builder(sys.executable, **wanted).pins("jax")
    assert pins == ["jax==2", "jaxlib==2", *more]
    with pytest.raises(SetupError, match="no dependency group 'tset'"):
        environments.Builder(sys.executable, groups=["tset"]).pins("jax")


def test_an_environment_gets_the_running_hilaws_without_a_symlink(tmp_path):
    folder = environments.running_hilaws(tmp_path / "it's ü")
    code = "import hitypes, hilaws.errors as module; print(module.__file__)"
    variables = os.environ | {"PYTHONPATH": str(folder)}
    said = subprocess.check_output([sys.executable, "-P", "-c", code], env=variables, text=True)
    assert said.strip() == hilaws.errors.__file__
    assert sorted(p.name for p in folder.glob("*.py")) == ["hilaws.py", "hitypes.py"]
    assert not any(path.is_symlink() for path in folder.iterdir())
