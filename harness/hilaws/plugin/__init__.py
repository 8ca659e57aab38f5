"""The pytest plugin. It loads in every run, so it imports no JAX and changes nothing until used."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import pytest

from hilaws.blame.failures import Kind
from hilaws.errors import SetupError
from hilaws.generate.cases import PROFILES
from hilaws.plugin.auto import Auto
from hilaws.processes import ERROR, RESULT
from hilaws.report import explaining, stale
from hilaws.report.results import Result
from hilaws.run import crashes
from hilaws.run.options import Options
from hilaws.storage import files

if TYPE_CHECKING:
    from hilaws.run.tasks import Task


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hilaws")
    group.addoption("--hilaws-profile", choices=list(PROFILES), default="ci", help="default: ci")
    group.addoption("--hilaws-seed", type=int, default=0, help="default: 0")
    group.addoption("--hilaws-accept", action="store_true", help="write goldens that differ")
    group.addoption(
        "--hilaws-strict", action="store_true", help="fail a fault of JAX's that no ledger lists"
    )
    group.addoption("--hilaws-json", type=Path, metavar="FILE", help="write the results as JSON")
    group.addoption(
        "--hilaws-auto", action="store_true", help="check each hi primitive that the tests bind"
    )
    group.addoption("--hilaws-auto-jax", action="store_true", help="likewise, and JAX's own too")
    group.addoption("--hilaws-no-auto", action="store_true", help="undo those, as from addopts")
    group.addoption(
        "--hilaws-ledger", type=Path, metavar="FILE", help="known failures of those primitives"
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The earliest hook: a conftest.py that doesn't import ends a run before any other."""
    option = early_config.known_args_namespace
    if not (option.help or option.version or option.collectonly):
        _remove_old_report(option.hilaws_json)


def _remove_old_report(path: Path | None) -> None:
    if path:
        stale.remove_report(path)


def _options(config: pytest.Config) -> Options:
    given = config.option
    return Options(
        profile=PROFILES[given.hilaws_profile],
        seed=given.hilaws_seed,
        accept=given.hilaws_accept,
        strict=given.hilaws_strict,
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hilaws: a test made by hilaws.parametrize")
    given, auto = config.option, None
    if (given.hilaws_auto or given.hilaws_auto_jax) and not given.hilaws_no_auto:
        auto = Auto(config, _options(config))
        config.pluginmanager.register(auto, "hilaws-auto")
    if not hasattr(config, "workerinput"):  # xdist sends its workers' reports here
        config.pluginmanager.register(Summary(config, auto), "hilaws-summary")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("hilaws"):
        found = marker.kwargs["tasks"](_options(metafunc.config))
        metafunc.parametrize("hilaws_task", found, ids=lambda task: task.id)


def pytest_collection_finish(session: pytest.Session) -> None:
    if "hilaws.api" not in sys.modules and "hilaws.run.worker_items" not in sys.modules:
        return
    from hilaws.execute import devices  # noqa: PLC0415  (this imports JAX)

    ours = [item for item in session.items if item.get_closest_marker("hilaws")]
    devices.give_way_to_xla_flags()  # which a later test module may have set
    if ours and ours == session.items and not session.config.option.collectonly:
        devices.dedicate()


@pytest.fixture
def hilaws_run(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Runs a task, and turns its status into pytest's outcome."""
    sent = request.node.user_properties

    def run(task: "Task") -> None:
        __tracebackhide__ = True
        try:
            result = task.run()
        except KeyboardInterrupt:
            raise
        except SetupError as error:
            sent.append((ERROR, str(error)))
            unrun = crashes.broken(task.id, "SetupError", str(error))
            sent.append((RESULT, msgspec.json.encode(unrun).decode()))
            raise
        except BaseException as error:  # even a skip or an exit: neither is a verdict
            result = crashes.result_for(task.id, error)
            if result.failure and result.failure.blame == "hilaws":
                sent.append((ERROR, result.failure.message))
        if result is None:
            return
        sent.append((RESULT, msgspec.json.encode(result).decode()))
        if result.broken:
            pytest.fail(explaining.explain(result), pytrace=False)
        if result.status == "known":
            pytest.xfail(result.known[0].ledger)
        if result.status == "undeclared":
            pytest.skip(result.reason)

    return run


class Summary:
    """Collects the results, and fails a run whose laws checked nothing."""

    def __init__(self, config: pytest.Config, auto: Auto | None) -> None:
        self.option, self.options, self.auto = config.option, _options(config), auto
        self.results: dict[str, Result] = {}  # by node id
        self.whole = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.whole = False

    def pytest_keyboard_interrupt(self) -> None:
        self.whole = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        sent = dict(report.user_properties)
        if RESULT in sent and report.when == "call":
            self.results[report.nodeid] = msgspec.json.decode(str(sent[RESULT]), type=Result)
        elif report.failed and report.when != "teardown" and (check := crashes.check_of(report)):
            problem = report.longreprtext
            self.results[report.nodeid] = crashes.broken(check, Kind.CRASH.value, problem)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        ended = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        whole = self.whole and ended and not session.shouldfail
        if not whole:
            _remove_old_report(self.option.hilaws_json)
        results = [*self.results.values(), *(self.auto.results if self.auto else ())]
        if not results:
            return
        report = self.options.report(results)
        # A green report with checks missing would pass for a whole one.
        if self.option.hilaws_json and (whole or report.failures):
            try:
                files.write(self.option.hilaws_json, report.to_json())
            except SetupError as error:
                pytest.exit(f"hilaws: {error}", pytest.ExitCode.INTERRUPTED)
        if not report.ok and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.results:
            report = self.options.report(self.results.values())
            terminalreporter.section(f"hilaws, profile {report.profile}, seed {report.seed}")
            if "deselected" in terminalreporter.stats or not self.whole:
                report = replace(report, laws=("some",))  # so it says nothing of what is unreached
            terminalreporter.line(str(report))
