"""Which of uv's settings decide the release that a side gets, on indexes of made-up wheels."""

import os
import sys

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from hilaws.upgrade import newest, uv

from .indexes import publish

INDEX = 'index = [{ name = "mine", url = "index", default = true }]\n'


@pytest.fixture
def index(tmp_path, monkeypatch):
    """JAX 1 and 2, in the index that the user's own uv.toml names."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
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
