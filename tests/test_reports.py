"""A report on disk is of the last run, and leaves no check out."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from hilaws.upgrade import merging, rendering

from . import commands
from .commands import declare, in_this_process

STORED = Path(__file__).parent / "stored/format1"
PYTEST = sys.executable, "-m", "pytest", "--hilaws-json", "report.json"
TEST = """
import hilaws, os, pytest
from mine import SUBJECT

def law(name, end):
    def variants(op):
        return end() if "PYTEST_CURRENT_TEST" in os.environ else [{}]
    def claim(t):
        "Never reached."
    claim.__name__ = name
    SUBJECT.law("invariants", ops=["box"], variants=variants)(claim)

law("own_aborts", os.abort)
law("own_raises", lambda: 1 / 0)
law("own_refuses", lambda: hilaws.Dense("m,n"))
law("own_skips", pytest.skip)
test_laws = hilaws.parametrize(SUBJECT, "own_*", "matches_the_model/box")
"""


@pytest.mark.parametrize(
    "command", [["merge", "gone"], ["matrix", "no range"], ["upgrade", "1", "2", "--sed", "1"]]
)
def test_a_run_that_cannot_finish_leaves_no_earlier_report(tmp_path, command):
    comparison = merging.load(STORED / "comparison.json")
    shutil.copy(STORED / "comparison.json", tmp_path / "json")
    (tmp_path / "markdown").write_text(rendering.markdown(comparison))
    (tmp_path / "html").write_text(rendering.html(comparison))
    options = "--json", "json", "--markdown=markdown", "--html", "html"
    assert in_this_process(tmp_path, *command, *options) == 2
    assert not list(tmp_path.iterdir())


def test_inputs_links_and_other_files_come_to_no_harm(tmp_path):
    shutil.copy(STORED / "report.json", tmp_path)
    (tmp_path / "link").symlink_to("report.json")
    (tmp_path / "notes").write_text('{"results": []}')
    arguments = "merge", "report.json", "gone", "--json", "link", "--html", "notes"
    assert in_this_process(tmp_path, *arguments) == 2
    assert (tmp_path / "report.json").read_text() == (STORED / "report.json").read_text()
    assert (tmp_path / "notes").read_text() == '{"results": []}'
    with (tmp_path / "report.json").open("a") as log:
        assert in_this_process(tmp_path, "merge", "gone", f"--json=/dev/fd/{log.fileno()}") == 2
    assert (tmp_path / "link").exists()
    assert in_this_process(tmp_path, "merge", "gone", "--json", "link") == 2
    assert (tmp_path / "link").is_symlink() and not (tmp_path / "link").exists()


def test_pytest_s_report_has_the_checks_that_reached_no_verdict(tmp_path):
    declare(tmp_path)
    (tmp_path / "test_laws.py").write_text(TEST)
    assert commands.run(tmp_path, *PYTEST, "-n", "1").returncode == 1
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert {r["id"].split(".")[1]: r["failure"] and r["failure"]["error"] for r in results} == {
        "matches_the_model/box": None,
        "own_aborts/box": "Crash",
        "own_raises/box": "ZeroDivisionError",
        "own_refuses/box": "SetupError",
        "own_skips/box": "Skipped",
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("conftest.py", "import nope"),
        ("test_it.py", "import nope"),
        (
            "test_it.py",
            "import hilaws, mine\n"
            "test_laws = hilaws.parametrize(mine.SUBJECT, 'matches_the_model/box')\n"
            "def test_later(): raise KeyboardInterrupt",
        ),
    ],
    ids=["conftest", "collection", "interrupt"],
)
def test_a_pytest_run_that_is_cut_short_leaves_no_green_report(tmp_path, name, text):
    declare(tmp_path)
    (tmp_path / name).write_text(text)
    shutil.copy(STORED / "report.json", tmp_path)
    assert commands.run(tmp_path, *PYTEST).returncode in (2, 4)
    assert not (tmp_path / "report.json").exists()
