from itertools import pairwise
from pathlib import Path

import pytest
from packaging.version import Version

import hilaws
from hilaws import Dense, Golden, releases
from hilaws.control import box, unbox
from hilaws.laws import goldens
from hilaws.report.explaining import explain

PROGRAMS = sorted((Path(__file__).parents[1] / "golden_jaxprs").glob("*/*"))


@pytest.fixture
def run(control, tmp_path, monkeypatch):
    def run(f=box, shape="8@i 3", release="0.12.0", **options):
        monkeypatch.setattr(releases, "running", lambda: Version(release))
        subject = control(
            goldens=[Golden("g", f, Dense(shape), mesh={"i": 4})], golden_dir=tmp_path
        )
        return hilaws.check(subject, "*golden*", failures=None, raises=False, **options)

    return run


def error_of(report):
    return [result.failure.error for result in report.failures]


def repacked(x):
    return box(unbox(box(x)))


def test_a_missing_golden_fails_and_is_not_written(run, tmp_path):
    (result,) = run().failures
    assert "has no golden for JAX 0.12.0" in result.failure.message
    assert "--law control/sharding.matches_its_golden/g --accept" in explain(result)
    assert list(tmp_path.iterdir()) == []


def test_a_run_takes_the_newest_golden_at_or_below_its_release(run):
    assert run(accept=True).ok
    assert run(release="0.12.2").ok
    assert error_of(run(release="0.11.2")) == ["GoldenMismatch"]


def test_a_change_of_text_is_told_from_a_change_of_behaviour(run):
    run(accept=True)
    (text,), (behaviour,) = run(repacked).failures, run(shape="8 4@i").failures
    assert (text.failure.error, behaviour.failure.error) == ("TextMismatch", "GoldenMismatch")
    assert "+in: float32[8,4@i]" in behaviour.failure.message


def test_accepting_leaves_what_other_releases_expect(run):
    run(release="0.10.0", accept=True)
    run(repacked, release="0.11.0", accept=True)
    for release in map(str, releases.SUPPORTED[1:]):
        assert run(repacked if release == "0.11.0" else box, release=release).ok


def test_an_unused_golden_is_reported_and_kept(run, tmp_path):
    stray = tmp_path / "gone" / "0.9.2.txt"
    stray.parent.mkdir()
    stray.write_text("")
    (result,) = run(accept=True).failures
    assert f"no Golden uses {stray.parent}" in result.failure.message
    assert stray.exists()


def test_a_golden_as_windows_saves_it_is_the_same(run, tmp_path):
    run(accept=True)
    path = tmp_path / "g" / "0.12.0.txt"
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert run().ok


@pytest.mark.parametrize(("name", "text"), [("0.12.0.txt", "{ lambda }"), ("newest.txt", "")])
def test_a_malformed_golden_is_named(run, tmp_path, name, text):
    (tmp_path / "g").mkdir()
    (tmp_path / "g" / name).write_text(text)
    with pytest.raises(hilaws.SetupError, match=f"{tmp_path / 'g'}.*a golden"):
        run()


@pytest.mark.parametrize("folder", PROGRAMS, ids=lambda folder: folder.name)
def test_our_goldens_differ_between_releases_in_text_alone(folder):
    versions = [goldens.parse(path.read_text(), path) for path in goldens.stored(folder).values()]
    assert min(goldens.stored(folder)) == releases.SUPPORTED[0]
    assert len({version["behaviour"] for version in versions}) == 1
    assert all(old != new for old, new in pairwise(versions))
