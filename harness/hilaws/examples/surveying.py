"""Checking the primitives that a run of tests has bound."""

from collections.abc import Iterator
from pathlib import Path

from hilaws.errors import SetupError
from hilaws.examples.noting import Noted, Notes
from hilaws.examples.primitives import subject_for, takes_other_types
from hilaws.report.results import Result
from hilaws.report.survey import Row
from hilaws.run import crashes
from hilaws.run.options import Options
from hilaws.run.tasks import tasks

_MADE_UP = "a call was seen only while tracing, so its values are made up"
_FIXED = "sharding wasn't tried: its constructor takes more than its operands' types"


def survey(notes: Notes, options: Options, ledger: Path | None) -> Iterator[Row]:
    for name in sorted(notes.kept):
        row = Row(name, refused=notes.refused.get(name, ""))
        for noted in notes.calls(name):
            try:
                row.results.extend(_checked(noted, options, ledger))
            except SetupError as error:
                row.refused = str(error).partition("\n")[0]
                continue
            row.notes += [_MADE_UP] * bool(noted.traced) + [_FIXED] * (not takes_other_types(noted))
            if any(result.broken for result in row.results):  # its other calls would say the same
                break
        yield row


def _checked(noted: Noted, options: Options, ledger: Path | None) -> list[Result]:
    found = tasks({subject_for(noted, ledger): noted.site}, options)
    if not takes_other_types(noted):
        found = [
            task for task in found if not (task.check and task.check.law.family.startswith("shard"))
        ]
    results = []
    for task in found:
        try:
            results.append(task.run())
        except Exception as error:
            results.append(crashes.result_for(task.id, error))
    return list(filter(None, results))
