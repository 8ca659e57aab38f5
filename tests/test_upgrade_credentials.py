"""No password or token in a URL reaches a report or the terminal."""

from dataclasses import replace

import pytest

from hilaws.blame.failures import Failure
from hilaws.storage import files
from hilaws.upgrade import credentials

from . import commands, indexes
from .comparisons import compared, result, run

URLS = [
    "http://me:hunter2@HOST/a.whl",
    "http://hunter2@HOST/a.whl",
    "http://hunter2:x-oauth-basic@HOST/a.whl",
    "http://me:hunter2@hunter2@HOST/a.whl",
    "http://me:hunter2/hunter2@HOST/a.whl",
    "http://HOST/a.whl?user=me&token=hunter2",
]


@pytest.mark.parametrize("url", [*URLS, "http://HOST/hunter2/simple/a.whl"])
def test_a_requirement_keeps_its_host_and_file(url):
    shown = credentials.abridged(f"a @ {url}")
    assert ("hunter2" in shown, "HOST/" in shown, "a.whl" in shown) == (False, True, True)


def test_text_without_credentials_stays():
    text = "x[a:b]@y, see https://example.org:8/a/b.html#c or git+https://example.org/a.git@main"
    assert credentials.redacted(text) == text


def test_every_format_is_redacted(tmp_path):
    failure = Failure("OSError", " ".join(URLS))
    old = run(tmp_path, "1", result({"a": True}))
    comparison = compared(old, run(tmp_path, "2", result({"a": False}, "failed", failure=failure)))
    sides = [replace(side, packages=[f"a @ {u}"]) for side, u in zip(comparison.sides, URLS)]
    (tmp_path / "in").write_text(files.to_json(replace(comparison, sides=sides)))
    formats = "json", "markdown", "html"
    done = commands.hilaws(tmp_path, "merge", "in", *(f"--{name}={name}" for name in formats))
    for text in [done.stdout, *((tmp_path / name).read_text() for name in formats)]:
        assert ("HOST" in text, "hunter2" in text) == (True, False)


@pytest.mark.parametrize("place", ["side", "bad side", "--with", "index"])
def test_an_error_is_redacted(tmp_path, place):
    indexes.publish(tmp_path, "jax", "1")
    with indexes.served(tmp_path) as address:
        url = f"http://hunter2:hunter2@{address}/hunter2/jax-1-py3-none-any.whl?key=hunter2"
        arguments, index = {
            "side": ([f"jax @ {url}"], f"http://{address}"),
            "bad side": ([url], f"http://{address}"),
            "--with": (["1", "--with", f"other @@ {url}"], f"http://{address}"),
            "index": (["1"], f"http://hunter2@{address}:bad/hunter2/simple"),
        }[place]
        done = commands.hilaws(tmp_path, "upgrade", "1", *arguments, UV_DEFAULT_INDEX=index)
    assert (done.returncode, address in done.stderr) == (2, True), done.stderr
    assert "hunter2" not in done.stdout + done.stderr
