"""What `--hilaws-auto` found: a row for each class of primitive."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hilaws.declare.law import CheckId
from hilaws.report.results import NOTHING_TO_COMPARE, STATUSES, Result


@dataclass
class Row:
    name: str  # with its module
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refused: str = ""  # why a call couldn't be checked, if one couldn't


def merged(rows: Iterable[Row]) -> list[Row]:
    """Workers may have met the same class, and the same call. A failure is never dropped."""
    found: dict[str, Row] = {}
    for row in rows:
        own = found.setdefault(row.name, Row(row.name))
        results = sorted([*own.results, *row.results], key=lambda result: result.broken)
        own.results = list({result.id: result for result in results}.values())
        own.notes, own.refused = own.notes + row.notes, own.refused or row.refused
    return [found[name] for name in sorted(found)]


def lines(rows: list[Row]) -> Iterator[str]:
    width = max(len(row.name) for row in rows)
    for row in rows:
        counts = Counter(result.status for result in row.results)
        calls = {CheckId.parse(x.id).target for x in row.results if x.family != "ledger"}
        totals = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
        said = f"{len(calls)} call{'s' * (len(calls) > 1)}: {totals}"
        yield f"{row.name:{width}}  {said if calls else f'not checked: {row.refused}'}"
        reasons = [reason for x in row.results for reason in x.reasons if x.family != "invariants"]
        known = [f"known: {failure.ledger}" for x in row.results for failure in x.known]
        skipped = [f"a call wasn't checked: {row.refused}"] if calls and row.refused else []
        for note in dict.fromkeys([*reasons, *known, *row.notes, *skipped]):
            if note != NOTHING_TO_COMPARE:
                yield f"    {note}"
