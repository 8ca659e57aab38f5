"""Files that earlier releases wrote still open whole. Those in tests/stored never change."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import hilaws
from hilaws.laws import goldens
from hilaws.run import loading
from hilaws.storage import files
from hilaws.upgrade import merging

from .commands import declare

FORMAT_1 = Path(__file__).parent / "stored" / "format1"


def holds(new, old):
    """Whether `new` has all of `old`. A later release may add fields."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old


@pytest.mark.parametrize("name", ["report.json", "comparison.json"])
def test_a_report(name):
    opened = files.to_json(merging.load(FORMAT_1 / name))
    assert holds(json.loads(opened), json.loads((FORMAT_1 / name).read_text()))


def test_a_case_and_a_ledger(tmp_path):
    (subject,) = loading.load(str(tmp_path / declare(tmp_path, "3 * unbox(value)")))
    (then,) = merging.load(FORMAT_1 / "report.json").failures
    (now,) = hilaws.replay(FORMAT_1 / "case.json", subject, raises=False).failures
    assert now.failure.actual == then.failure.actual
    excused = replace(subject, ledger=FORMAT_1 / "ledger.toml")
    assert hilaws.replay(FORMAT_1 / "case.json", excused).counts == {"known": 1}


def test_a_golden():
    text = (FORMAT_1 / "golden.txt").read_text()
    bodies = goldens.parse(text, "golden.txt").values()
    kept = [line for line in text.splitlines()[1:] if line and not line.startswith("== ")]
    assert "\n".join(bodies).splitlines() == kept
