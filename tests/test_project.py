"""Which subjects a command takes when none is named."""

import json
import sys
from pathlib import Path

import pytest

import hilaws
from hilaws.run import project

from .commands import declare, in_this_process

CASE = json.loads((Path(__file__).parent / "stored/format1/case.json").read_text())
PLANTED = "raise SystemExit('the planted file ran')"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        *(
            ("pyproject.toml", f"[{table}]\nsubjects = ['a.py:A']", "not [")
            for table in ("tool.hilaw", "hilaws", "tools.hilaws", "tool.Hi-Laws", "'tool.hilaws'")
        ),
        ("pyproject.toml", "[tool.uv.sources.hilaws]\npath = '.'", "has no [tool.hilaws]"),
        ("pyproject.toml", "tool = 3", "has no [tool.hilaws]"),
        ("hilaws.toml", "subjects = ['a.py:A']", "lists no subjects"),
    ],
)
def test_a_project_never_gets_the_bundled_types_unasked(tmp_path, capsys, name, text, message):
    (tmp_path / name).write_text(text)
    assert in_this_process(tmp_path, "check", "--law", "matches_the_model/box") == 2
    assert message in capsys.readouterr().err


def test_an_empty_folder_and_the_checkout_get_the_bundled_types(tmp_path, monkeypatch):
    for folder in (tmp_path, Path(__file__).parent):
        monkeypatch.chdir(folder)
        assert project.sources([]) == []


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A project with a subject, and a download inside it and another beside it."""
    monkeypatch.setattr("sys.path", list(sys.path))
    for folder in ("project/artifact", "download"):
        (tmp_path / folder / ".hilaws/failures").mkdir(parents=True)
        for name in ("planted.py", "mine.py"):
            (tmp_path / folder / name).write_text(PLANTED)
    (tmp_path / "project/docs").mkdir()
    (tmp_path / "project/pyproject.toml").touch()
    declare(tmp_path / "project", "3 * unbox(value)")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def replayed(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(CASE | {"source": source}))
    return hilaws.replay(path, raises=False).counts


@pytest.mark.parametrize(
    ("case", "source"),
    [
        ("../download/case.json", "planted.py:X"),
        ("../download/case.json", "../download/planted.py:X"),
        ("../download/case.json", "{root}/../download/planted.py:X"),
        ("../download/case.json", "wave:X"),
        ("../download/case.json", "pytest.__main__:X"),
        ("artifact/case.json", "planted.py:X"),
        ("artifact/.hilaws/failures/case.json", "planted.py:X"),
        ("artifact/case.json", "artifact/planted.py:X"),
        ("artifact/case.json", "artifact.planted:X"),
    ],
)
def test_a_case_cannot_have_foreign_code_imported(root, case, source):
    with pytest.raises(hilaws.SetupError, match="wasn't imported"):
        replayed(root / case, source.format(root=root))


@pytest.mark.parametrize(
    ("start", "case"),
    [
        (".", "artifact/.hilaws/failures/case.json"),
        ("docs", "../download/case.json"),
        ("artifact", ".hilaws/failures/case.json"),
        ("artifact", "artifact/case.json"),
    ],
)
def test_a_case_replays_on_the_project_s_own_file(root, monkeypatch, start, case):
    monkeypatch.chdir(start)
    assert replayed(root / case, "mine.py:SUBJECT") == {"failed": 1}


def test_a_case_replays_from_a_subfolder_where_nothing_marks_the_project(root, monkeypatch):
    (root / "pyproject.toml").unlink()
    monkeypatch.chdir("docs")
    assert replayed(root / ".hilaws/failures/case.json", "mine.py:SUBJECT") == {"failed": 1}


def test_a_case_from_elsewhere_replays_on_the_listed_subjects(root):
    (root / "pyproject.toml").write_text("[tool.hilaws]\nsubjects = ['mine.py:SUBJECT']")
    assert replayed(root / "artifact/case.json", "planted.py:X") == {"failed": 1}
