"""Joining the reports of a run's shards."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hilaws import files, records
from hilaws.errors import SetupError
from hilaws.results import REPORT_FORMAT, Report, in_order
from hilaws.upgrade.reports import Comparison, Side

MAX_REPORT_MIB = 512  # a subject takes about 0.6 for each release


def load(path: Path) -> Report | Comparison:
    data = records.versioned(files.read_json(path, MAX_REPORT_MIB), REPORT_FORMAT, path)
    kind: Any = Comparison if "changes" in data else Report
    return records.parse(kind, data | {"format": REPORT_FORMAT}, str(path))


def _run(report: Report | Comparison) -> str:
    releases = report.jax if isinstance(report, Report) else [side.label for side in report.sides]
    return (
        f"{report.shard[1]} shards on JAX {releases}, profile {report.profile}, seed {report.seed}"
    )


def merge(paths: Sequence[Path]) -> Report | Comparison:
    reports: list[Any] = [load(path) for path in paths]
    first, numbers = reports[0], [report.shard[0] for report in reports]
    for path, report in zip(paths, reports):
        if _run(report) != _run(first):
            raise SetupError(f"{path} is one of {_run(report)}, but {paths[0]} of {_run(first)}")
        if numbers.count(report.shard[0]) > 1:
            raise SetupError(f"{path}: shard {report.shard[0]} is given twice")
    if len(numbers) != first.shard[1]:
        missing = next(n for n in range(1, len(numbers) + 2) if n not in numbers)
        raise SetupError(f"shard {missing}/{first.shard[1]} is missing")
    if isinstance(first, Report):
        return replace(first, shard=(1, 1), results=in_order(r for x in reports for r in x.results))
    # Every shard meets the same failure to import.
    changes = list(
        {(c.id, c.kind, c.new): c for report in reports for c in report.changes}.values()
    )
    sides = [_joined(shards) for shards in zip(*(report.sides for report in reports))]
    return replace(first, shard=(1, 1), changes=changes, sides=sides).concluded()


def _joined(shards: Sequence[Side]) -> Side:
    worst = next((side for side in shards if side.state != "checked"), shards[0])
    return replace(worst, results=in_order(r for side in shards for r in side.results))
