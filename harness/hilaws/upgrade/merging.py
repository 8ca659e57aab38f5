"""Joining the reports of a run's shards."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hilaws.errors import SetupError
from hilaws.report.results import REPORT_FORMAT, Report, in_order
from hilaws.storage import files
from hilaws.upgrade.reports import Comparison, Side

MAX_REPORT_MIB = 512  # a subject takes about 0.6 for each release
Shards = Sequence[tuple[Path, Report | Comparison]]


def load(path: Path) -> Report | Comparison:
    data = files.versioned(files.read_json(path, MAX_REPORT_MIB), REPORT_FORMAT, path)
    data["format"] = REPORT_FORMAT
    if "changes" not in data:
        return files.parse(Report, data, str(path))
    comparison = files.parse(Comparison, data, str(path))
    if not comparison.sides:
        raise SetupError(f"{path}: compares no releases")
    return comparison


def merge(paths: Sequence[Path]) -> Report | Comparison:
    shards = [(path, load(path)) for path in paths]
    _require_one_run(shards)
    _require_each_shard_once(shards)
    _require_each_check_once(shards)
    if reports := [shard for _, shard in shards if isinstance(shard, Report)]:
        results = in_order(result for report in reports for result in report.results)
        return replace(reports[0], shard=(1, 1), results=results)
    comparisons = [shard for _, shard in shards if isinstance(shard, Comparison)]
    # Every shard meets the same failure to import.
    changes = {(c.id, c.kind, c.new): c for shard in comparisons for c in shard.changes}
    sides = [_joined(parts) for parts in zip(*(shard.sides for shard in comparisons))]
    whole = replace(comparisons[0], shard=(1, 1), changes=list(changes.values()), sides=sides)
    return whole.concluded()


def _run(report: Report | Comparison) -> list[str]:
    """What the shards of one run have in common."""
    if isinstance(report, Report):
        releases = f"a check on JAX {report.jax}"
    else:
        releases = f"a comparison of JAX {', '.join(side.label for side in report.sides)}"
    return [
        releases,
        f"{report.shard[1]} shards",
        f"profile {report.profile}",
        f"seed {report.seed}",
        # Their order decides which shard of a `check` gets which checks.
        f"the subjects {list(report.subjects)}" if report.subjects else "the bundled subjects",
        f"--law {sorted(set(report.laws))}" if report.laws else "no --law",
    ]


def _require_one_run(shards: Shards) -> None:
    first_path, first = shards[0]
    for path, report in shards:
        for this, that in zip(_run(report), _run(first)):
            if this != that:
                raise SetupError(
                    f"these are not shards of one run: {path} has {this}, "
                    f"but {first_path} has {that}"
                )


def _require_each_shard_once(shards: Shards) -> None:
    numbers: set[int] = set()
    for path, report in shards:
        number, count = report.shard
        if not 1 <= number <= count:
            raise SetupError(f"{path}: there is no shard {number} of {count}")
        if number in numbers:
            raise SetupError(f"{path}: shard {number} is given twice")
        numbers.add(number)
    if len(numbers) != count:
        missing = min(set(range(1, len(numbers) + 2)) - numbers)
        raise SetupError(f"shard {missing}/{count} is missing")


def _require_each_check_once(shards: Shards) -> None:
    seen: dict[tuple[int, str], Path] = {}
    for path, report in shards:
        sides: Sequence[Report | Side] = [report] if isinstance(report, Report) else report.sides
        for position, side in enumerate(sides):
            for result in side.results:
                if other := seen.get((position, result.id)):
                    raise SetupError(f"{result.id} is reported twice: in {other} and in {path}")
                seen[position, result.id] = path


def _joined(parts: Sequence[Side]) -> Side:
    """A side is as doubtful as its most doubtful shard."""
    releases = sorted({part.jax for part in parts if part.jax})
    if len(releases) > 1:
        name = parts[0].name
        raise SetupError(f"these are not shards of one run: {name} is {' and '.join(releases)}")
    worst = min(parts, key=lambda part: (part.state == "checked", not part.held_back))
    return replace(worst, results=in_order(result for part in parts for result in part.results))
