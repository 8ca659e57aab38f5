"""Progress and tables. Nothing from a subject or an error is read as markup."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from hilaws.declare.law import CheckId
from hilaws.report import explaining
from hilaws.report.results import STATUSES, Report, Status

COLOURS = {"passed": "green", "known": "yellow", "undeclared": "dim"}
_NOT_OPS = {
    "invariants.refusals_raise": "(refusals)",
    "sharding.matches_its_golden": "(goldens)",
    "sharding.goldens_are_used": "(goldens)",
    "ledger.entry_still_fails": "(entries)",
}
COLUMNS = 5


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. In a log, a line at every tenth."""
    console = Console(file=sys.stderr)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    quiet = {"redirect_stdout": False, "redirect_stderr": False, "disable": not console.is_terminal}
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True, **quiet) as bar:  # type: ignore[arg-type]
        task = bar.add_task(label, total=None)

        logged = {0, 10}

        def update(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and total >= 20 and done * 10 // total not in logged:
                logged.add(done * 10 // total)
                console.print(f"{label} {done}/{total}", markup=False, highlight=False)

        yield update


def _cell(counts: Counter[Status]) -> Text:
    parts = [Text(f"{counts[s]} {s}", COLOURS.get(s, "bold red")) for s in STATUSES if counts[s]]
    return Text("\n").join(parts)


def _tables(report: Report) -> Iterator[Table]:
    cells: dict[str, dict[str, dict[str, Counter[Status]]]] = defaultdict(dict)
    for result in report.results:
        parts = CheckId.parse(result.id)
        row = cells[parts.subject].setdefault(parts.family, defaultdict(Counter))
        op = "(all ops)" if parts.family == "programs" else _NOT_OPS.get(parts.law, parts.target)
        row[op][result.status] += 1
    for subject, rows in cells.items():
        ops = sorted({op for row in rows.values() for op in row}, key=lambda op: (op[0] == "(", op))
        for start in range(0, len(ops), COLUMNS):
            shown = ops[start : start + COLUMNS]
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for heading in [subject, *shown]:
                table.add_column(Text(heading), overflow="fold")
            for family, row in rows.items():
                table.add_row(family, *(_cell(row[op]) for op in shown))
            yield table


def show(report: Report, verbose: bool = False, tables: bool = True) -> None:
    for text in explaining.causes(report, verbose):
        print(text, end="\n\n")
    console = Console(width=None if sys.stdout.isatty() else 120)
    for table in _tables(report) if tables else ():
        console.print(table)
    print(report)
