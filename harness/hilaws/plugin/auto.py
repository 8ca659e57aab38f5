"""`--hilaws-auto`: note the primitives that tests bind, and check them once all tests have run.

The tests see the JAX that they would have seen. It isn't imported any sooner, and it has the
devices that it would have had.
"""

import importlib
import os
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from hilaws.errors import SetupError
from hilaws.report import explaining, survey
from hilaws.report.results import Result
from hilaws.report.survey import Row
from hilaws.run.options import Options

if TYPE_CHECKING:
    from hilaws.examples.noting import Notes

_ROWS = "hilaws_rows"


class Auto:
    def __init__(self, config: pytest.Config, options: Options) -> None:
        import wrapt  # noqa: PLC0415  (a run without the option has no use for it)

        self.config, self.options = config, options
        self.ledger: Path | None = (
            config.option.hilaws_ledger and config.option.hilaws_ledger.resolve()
        )
        if self.ledger and not self.ledger.is_file():
            raise pytest.UsageError(f"--hilaws-ledger: there is no file {self.ledger}")
        self.notes: Notes | None = None
        self.rows: list[Row] = []
        self.problems: list[str] = []
        self.site, self.over, self.undo = "", False, ExitStack()
        # In two steps, as it may be hilaws that imports JAX.
        wrapt.register_post_import_hook(self._start, "hilaws._jax")
        wrapt.register_post_import_hook(lambda _: importlib.import_module("hilaws._jax"), "jax")

    @property
    def results(self) -> list[Result]:
        return [result for row in survey.merged(self.rows) for result in row.results]

    def _start(self, _: object) -> None:
        from hilaws.examples import noting  # noqa: PLC0415  (this imports JAX)

        if not self.over:
            notes = noting.Notes(of_jax=self.config.option.hilaws_auto_jax, site=self.site)
            self.notes = self.undo.enter_context(noting.taking(notes))

    def _enter(self, path: Path, test: str = "") -> None:
        self.site = f"{os.path.relpath(path, self.config.invocation_params.dir)}::{test}"
        if self.notes:
            self.notes.site = self.site

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._enter(collector.path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._enter(item.path, item.nodeid.partition("::")[2])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        result = yield  # which raises if the run was cut short
        self.pytest_unconfigure()
        if self.notes and not self.config.option.collectonly:
            self._check(self.notes)
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput[_ROWS] = msgspec.json.encode((self.rows, self.problems))
        return result

    def _check(self, notes: "Notes") -> None:
        from hilaws.blame import ledger  # noqa: PLC0415  (these import JAX)
        from hilaws.examples import surveying  # noqa: PLC0415

        try:
            for entry in ledger.load(self.ledger) if self.ledger else ():
                assert entry.saved
        except SetupError as error:
            self.problems.append(str(error))
        else:
            self.rows += surveying.survey(notes, self.options, self.ledger)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if sent := getattr(node, "workeroutput", {}).pop(_ROWS, None):
            rows, problems = msgspec.json.decode(sent, type=tuple[list[Row], list[str]])
            self.rows, self.problems = self.rows + rows, self.problems + problems
        elif error:
            self.problems.append("a worker died, so the primitives that it met weren't checked")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_unconfigure(self) -> None:
        self.over = True
        self.undo.close()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.config.option.collectonly:
            return
        terminalreporter.section("hilaws: the hi primitives that the tests bind")
        for text in explaining.causes(self.options.report(self.results)):
            terminalreporter.line(f"{text}\n")
        lines = list(survey.lines(survey.merged(self.rows))) if self.rows else []
        for line in [*lines, *dict.fromkeys(self.problems)] or [self._why_none(terminalreporter)]:
            terminalreporter.line(line)

    def _why_none(self, reporter: pytest.TerminalReporter) -> str:
        session = reporter._session
        if session and (session.shouldfail or session.shouldstop or not session.testscollected):
            return "None was checked, as the tests didn't all run."
        but = "" if self.config.option.hilaws_auto_jax else " --hilaws-auto-jax counts JAX's own."
        return f"The tests bound none.{but}"
