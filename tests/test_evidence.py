"""Saved cases replay, and scripts reproduce a failure without hilaws."""

import json
import re
from pathlib import Path

import pytest

import hilaws
from hilaws import Dense, Hi, Op, Static
from hilaws.control import box, unbox

from . import commands
from .faults import FAULTS, seeded

BY_NAME = {fault.name: fault for fault in FAULTS}


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("dw_is_off_by_a_thousandth", "AssertionError: expected"),
        ("unit_is_lost_when_raised", "Mismatch: wrong value.unit"),
        ("row_does_not_vary", "Mismatch: wrong varying axes"),
        ("symbolic_zeros_are_packed", "TypeError: Argument 'Zero"),
        ("rule_for_abs_is_the_identity", "AssertionError: expected"),
        ("any_units_add", "Mismatch: the call was not refused"),
        ("lin_is_off_for_stacks", "AssertionError: expected"),
    ],
)
def test_a_failure_comes_with_a_case_and_a_script(name, error, tmp_path):
    subject = seeded(BY_NAME[name], tmp_path)
    with pytest.raises(hilaws.Broken) as caught:
        hilaws.check(subject, BY_NAME[name].law, fail_fast=True, failures=tmp_path / "saved")
    failure = caught.value.report.failures[0].failure
    (again,) = hilaws.replay(failure.case_file, subject, raises=False).failures
    assert (again.failure.error, again.failure.actual) == (failure.error, failure.actual)
    assert error in commands.script(failure.script_file).stderr


def test_failures_that_shrink_to_one_program_each_keep_their_own_files(tmp_path):
    subject = seeded(BY_NAME["dw_is_off_by_a_thousandth"], tmp_path)
    laws = ["each_pair/grad.jit", "each_pair/grad.ref"]
    first, second = hilaws.check(subject, laws, failures=tmp_path, raises=False).failures
    assert first.failure.program == second.failure.program == "grad(matmul_q)"
    for result in (first, second):
        (again,) = hilaws.replay(result.failure.case_file, subject, raises=False).failures
        assert (again.id, again.failure.actual) == (result.id, result.failure.actual)
        assert result.id in Path(result.failure.script_file).read_text()


@pytest.fixture
def saved(control, tmp_path):
    """A failure of an op that has hostile text for a static parameter."""

    def shift(value, text):
        return unbox(value) + len(text)

    text = Static('\'"""\n import os; os._exit(0) #\\')
    ops = [Op(box, Dense("n"), model=lambda x: x), Op(shift, Hi("n"), text, model=lambda x, _: x)]
    subject = control(ops=ops)
    report = hilaws.check(subject, "matches_the_model/shift", failures=tmp_path, raises=False)
    return subject, report.failures[0].failure


def test_text_stays_text_in_a_script(saved):
    assert "AssertionError: expected" in commands.script(saved[1].script_file).stderr


def test_a_case_replays_from_its_values_whatever_its_seed_gives(saved):
    subject, failure = saved
    path = Path(failure.case_file)
    case = json.loads(path.read_text()) | {"seed": 1}
    path.write_bytes(("\ufeff" + json.dumps(case, indent=1)).replace("\n", "\r\n").encode())
    assert hilaws.replay(path, subject, raises=False).failures[0].failure.actual == failure.actual


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 9}, "has format 9"),
        ({"sizes": {"n": "two"}}, "Expected `int`, got `str`"),
        ({"sizes": {"n": 10**9}}, "sizes must be between"),
        ({"sizes": {"m": 1}}, "doesn't fit"),
        ({"choices": [5]}, "doesn't fit"),
        ({"variant": {"mesh": 3}}, "doesn't fit"),
        ({"values": {"arrays": [["__import__('os')"]]}}, "saved values don't fit"),
        ({"values": {"kind": []}}, "'kind' must be two booleans"),
        ({"check": "control/lowering.gone/box"}, "has no check"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_case_names_the_file_and_the_cause(saved, change, cause):
    subject, path = saved[0], Path(saved[1].case_file)
    case = json.loads(path.read_text())
    path.write_text(change if isinstance(change, str) else json.dumps(case | change))
    with pytest.raises(hilaws.SetupError, match=f"{re.escape(path.name)}: .*{re.escape(cause)}"):
        hilaws.replay(path, subject)
