"""`hilaws merge` joins the shards of one run, and nothing else."""

from dataclasses import replace

import pytest

from hilaws.errors import SetupError
from hilaws.report.results import Report
from hilaws.storage import files
from hilaws.upgrade import merging
from hilaws.upgrade.reports import Comparison, Side

from .comparisons import hostile, result


def report(op, **fields):
    return Report(jax="1", results=[result({}, check=f"mine/vmap.nests/{op}")], **fields)


def comparison(op, **fields):
    sides = [Side(name, "checked", jax=name, results=report(op).results) for name in "12"]
    return Comparison(changes=[], sides=sides, **fields)


def merged(folder, *shards):
    paths = [folder / f"{i}.json" for i in range(len(shards))]
    for path, shard in zip(paths, shards):
        path.write_text(files.to_json(shard))
    return merging.merge(paths)


def test_the_shards_of_a_comparison_give_its_verdict(tmp_path):
    whole, shards = hostile(tmp_path), []
    for i in (0, 1):
        sides = [replace(side, results=side.results[i::2]) for side in whole.sides]
        shards.append(replace(whole, shard=(i + 1, 2), sides=sides, changes=whole.changes * i))
    found = merged(tmp_path, *shards)
    assert (found.verdict, found.changes) == (whole.verdict, whole.changes)


@pytest.mark.parametrize("kind", [report, comparison])
@pytest.mark.parametrize(
    ("op", "fields", "message"),
    [
        ("g", {"seed": 7}, "seed 7, but"),
        ("g", {"subjects": ("other",)}, r"subjects \['other'\], but"),
        ("g", {"laws": ("vmap",)}, r"--law \['vmap'\], but .* no --law"),
        ("g", {"shard": (7, 2)}, "no shard 7 of 2"),
        ("g", {"shard": (0, 2)}, "no shard 0 of 2"),
        ("f", {}, "mine/vmap.nests/f is reported twice"),
    ],
)
def test_a_shard_of_another_run_is_refused(tmp_path, kind, op, fields, message):
    with pytest.raises(SetupError, match=message):
        merged(tmp_path, kind("f", shard=(1, 2)), kind(op, **{"shard": (2, 2)} | fields))


def test_a_check_and_a_comparison_do_not_merge(tmp_path):
    with pytest.raises(SetupError, match="a comparison of JAX 1, 2, but"):
        merged(tmp_path, report("f", shard=(1, 2)), comparison("g", shard=(2, 2)))


def test_a_side_must_be_the_same_release_in_every_shard(tmp_path):
    second = comparison("g", shard=(2, 2))
    second.sides[1] = replace(second.sides[1], jax="3")
    with pytest.raises(SetupError, match="2 is 2 and 3"):
        merged(tmp_path, comparison("f", shard=(1, 2)), second)


def test_only_the_whole_must_have_checked_something(tmp_path):
    sides = [Side(name, "checked", jax=name) for name in "12"]
    first, second = (Comparison(shard=(i, 2), changes=[], sides=sides) for i in (1, 2))
    assert first.status == 0
    assert merged(tmp_path, first, second).status == 2
    assert merged(tmp_path, first, comparison("g", shard=(2, 2))).status == 0
