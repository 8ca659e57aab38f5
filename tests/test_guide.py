"""The code in the guide, and in the page that follows it, does what they say."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from . import commands

DOCS = Path(__file__).parents[1] / "docs"
GUIDE = (DOCS / "guide.md").read_text()
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_one_call_and_one_option_find_the_wrong_batch_rule(folder):
    for command in (["check_running.py"], ["-m", "pytest", "--hilaws-auto", "test_running.py"]):
        done = commands.run(folder, sys.executable, *command)
        said = done.stdout + done.stderr
        assert (done.returncode, "/vmap.equals_the_loop/" in said) == (1, True), said
        assert "Running has no jvp rule" in said


def test_the_first_declaration_is_short():
    assert len(FILES["laws.py"].splitlines()) <= 15


def test_the_type_is_green_under_pytest(folder):
    done = commands.run(folder, sys.executable, "-m", "pytest", "-q", "-k", "not each_pair")
    assert done.returncode == 0, done.stdout
    assert re.search(r"JAX [\d.]+: \d{3} passed, \d+ known, \d+ undeclared;", done.stdout)


def test_the_project_s_subject_is_found_from_a_subfolder(folder):
    (folder / "docs").mkdir()
    done = commands.hilaws(folder / "docs", "check", "--law", "entries_are_kept_exactly", "-n", "1")
    assert (done.returncode, ": 1 passed;" in done.stdout) == (0, True), done.stderr


def test_the_seeded_fault_is_shown_once_an_op_and_replays(folder):
    right, wrong = re.search(r"Change `(.*?)` to `(.*?)`", GUIDE).groups()
    (folder / "diagonal.py").write_text(FILES["diagonal.py"].replace(right, wrong))
    laws = "--law", "*finite_differences", "--law", "diagonal/programs.each_transformation/grad-*"
    done = commands.hilaws(folder, "check", "laws.py:DIAGONAL", *laws)
    assert done.returncode == 1
    assert done.stdout.count("FAILED") == 2  # one for each op: the view uses `times` too
    assert "more with the same cause" in done.stdout
    facts = dict(reversed(re.findall(r"^  ([a-z ]+): +(.*)", done.stdout, re.MULTILINE)))
    assert (facts["at fault"], facts["look at"]) == ("the type", "vjp_fwd and vjp_bwd_retval")
    assert facts["case"].startswith("float32[1]")
    assert "AssertionError: expected" in commands.script(folder / facts["script"]).stderr

    replay = shlex.split(facts["replay"])[1:]
    assert commands.hilaws(folder, *replay).returncode == 1
    (folder / "diagonal.py").write_text(FILES["diagonal.py"])
    assert commands.hilaws(folder, *replay).returncode == 0


def test_each_further_capability_is_checked_and_green(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "capabilities.md").read_text(), re.DOTALL)
    (tmp_path / "more.py").write_text("\n".join(blocks))
    laws = "matches_the_model", "hold_after_every_op", "refusals_raise", "equals_the_loop"
    laws += "grad_matches_*", "matches_its_golden", "equals_the_global_op/matmul_q"
    laws += "rounding_is_unbiased", "effects_happen_once"
    chosen = [word for law in laws for word in ("--law", law)]
    options = "--profile", "quick", "--accept", "-n", "0"
    done = commands.hilaws(tmp_path, "check", "more.py:QARRAY", *chosen, *options)
    assert re.search(r": \d\d passed, 1 undeclared;", done.stdout), done.stdout + done.stderr
    assert list((tmp_path / "goldens" / "quantize_rows").glob("*.txt"))
