import os

import jax
import pytest

import hilaws
from hilaws.execute.cache import BUCKETS, CHECKSUM_BYTES, ProgramCache, cache_dir

from .faults import FAULTS, seeded


def test_an_edited_expand_fails_with_the_cache_warm(tmp_path, monkeypatch):
    monkeypatch.setenv("HILAWS_CACHE_DIR", str(tmp_path / "cache"))
    wrong = next(fault for fault in FAULTS if fault.name == "rounds_down")
    right = None  # no fault

    def passes(fault, folder):
        subject = seeded(fault, tmp_path / folder)
        options = {"profile": "quick", "shrink": False, "failures": None, "raises": False}
        report = hilaws.check(subject, "matches_the_model/quantize", **options)
        return report.ok, {path for path in (tmp_path / "cache").rglob("*") if path.is_file()}

    ok, entries = passes(right, "cold")
    assert ok and entries
    assert passes(right, "warm") == (True, entries)
    assert not passes(wrong, "edited")[0]


@pytest.mark.filterwarnings("error")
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
    cache = ProgramCache(tmp_path, max_bytes=(25 + 2 * CHECKSUM_BYTES) * BUCKETS)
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


def test_an_entry_with_one_wrong_byte_or_another_s_name_is_a_miss(tmp_path):
    cache = ProgramCache(tmp_path)
    cache.put("f-aa1", b"code")
    entry = tmp_path / "aa" / "aa1"
    entry.with_name("aa2").write_bytes(entry.read_bytes())
    assert (cache.get("f-aa1"), cache.get("f-aa2")) == (b"code", None)
    entry.write_bytes(entry.read_bytes()[:-1] + b"a")
    assert cache.get("f-aa1") is None


@pytest.mark.parametrize("opened", ["programs", "programs/aa", "programs/aa/aa1"])
def test_an_entry_that_others_could_have_written_is_a_miss(tmp_path, opened):
    cache = ProgramCache(tmp_path / "programs")
    cache.put("f-aa1", b"code")
    assert cache.get("f-aa1") == b"code"
    (tmp_path / opened).chmod(0o777)
    assert cache.get("f-aa1") is None


@pytest.mark.parametrize(
    ("opened", "mode", "used"),
    [
        ("parent", 0o777, False),
        ("parent", 0o1777, True),
        ("parent/cache", 0o1777, False),
        ("parent/cache/environments", 0o777, False),
        ("parent/cache/environments/one", 0o777, False),
        ("links", 0o777, False),
    ],
)
def test_a_folder_that_others_can_change_is_not_used(tmp_path, monkeypatch, opened, mode, used):
    folder = tmp_path / "parent/cache"
    (folder / "environments/one").mkdir(parents=True)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/cache").symlink_to("../parent/cache")
    for path in tmp_path.rglob("*"):
        path.chmod(0o755)
    monkeypatch.setenv("HILAWS_CACHE_DIR", str(tmp_path / "links/cache"))
    assert cache_dir() == folder
    (tmp_path / opened).chmod(mode)
    assert (cache_dir() == folder) == used


def test_another_user_s_folder_changes_no_verdict(tmp_path, monkeypatch, control, capsys):
    monkeypatch.setenv("HILAWS_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    jax.clear_caches()
    assert hilaws.check(control(), "matches_the_model/box", profile="quick").ok
    assert not list(tmp_path.iterdir())
    assert "not using the cache" in capsys.readouterr().err
