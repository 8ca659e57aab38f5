import os

import jax
import pytest

import hilaws
from hilaws.cache import BUCKETS, ProgramCache

from .faults import FAULTS, Fault, seeded


def test_an_edited_expand_fails_with_the_cache_warm(tmp_path, monkeypatch):
    monkeypatch.setenv("HILAWS_CACHE_DIR", str(tmp_path / "cache"))
    wrong = next(fault for fault in FAULTS if fault.name == "rounds_down")
    right = Fault("unchanged", wrong.law, wrong.file, wrong.old, wrong.old)

    def passes(fault, folder):
        subject = seeded(fault, tmp_path / folder)
        options = {"profile": "quick", "shrink": False, "failures": None, "raises": False}
        report = hilaws.check(subject, "matches_the_model/quantize", **options)
        return report.ok, {path for path in (tmp_path / "cache").rglob("*") if path.is_file()}

    ok, entries = passes(right, "cold")
    assert ok and entries
    assert passes(right, "warm") == (True, entries)
    assert not passes(wrong, "edited")[0]


@pytest.mark.filterwarnings("ignore:Error reading persistent compilation cache")
def test_damaged_entries_are_compiled_again(tmp_path, monkeypatch, control):
    monkeypatch.setenv("HILAWS_CACHE_DIR", str(tmp_path))
    assert hilaws.check(control(), "round_trip_keeps_the_view/scale_rows", profile="quick").ok
    halves = {p: p.read_bytes()[: p.stat().st_size // 2] for p in tmp_path.glob("*/*/*/*")}
    for path, half in halves.items():
        path.write_bytes(half)
    jax.clear_caches()
    assert hilaws.check(control(), "round_trip_keeps_the_view/scale_rows", profile="quick").ok
    assert halves and all(path.read_bytes() != half for path, half in halves.items())


def test_a_full_cache_drops_what_was_used_least_recently(tmp_path):
    cache = ProgramCache(tmp_path, max_bytes=25 * BUCKETS)
    for key in ("f-aa1", "f-aa2"):
        cache.put(key, bytes(10))
    for path in (tmp_path / "aa").iterdir():
        os.utime(path, (0, 0))
    cache.get("f-aa1")
    cache.put("f-aa3", bytes(10))
    assert [cache.get(f"f-aa{i}") is not None for i in (1, 2, 3)] == [True, False, True]


def test_a_cache_that_cannot_be_written_changes_no_verdict(tmp_path, monkeypatch, control):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HILAWS_CACHE_DIR", str(tmp_path / "file"))
    assert hilaws.check(control(), "matches_the_model/box", profile="quick").ok
