"""The pytest plugin. It loads in every run, so it imports and changes nothing until used."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from hilaws.errors import SetupError
from hilaws.options import PROFILES, Options

if TYPE_CHECKING:
    from hilaws.results import Report
    from hilaws.tasks import Task

RESULT, ERROR = "hilaws_result", "hilaws_error"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hilaws")
    group.addoption("--hilaws-profile", choices=list(PROFILES), default="ci", help="default: ci")
    group.addoption("--hilaws-seed", type=int, default=0, help="default: 0")
    group.addoption("--hilaws-accept", action="store_true", help="write goldens that differ")
    group.addoption("--hilaws-json", type=Path, metavar="FILE", help="write the results as JSON")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hilaws: a test made by hilaws.parametrize")
    if not hasattr(config, "workerinput"):  # xdist sends its workers' reports here
        config.pluginmanager.register(Summary(config), "hilaws-summary")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("hilaws"):
        found = marker.kwargs["tasks"](PROFILES[metafunc.config.option.hilaws_profile])
        metafunc.parametrize("hilaws_task", found, ids=lambda task: task.id)


@pytest.fixture
def hilaws_run(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Runs a task, and turns its status into pytest's outcome."""
    import msgspec  # noqa: PLC0415

    from hilaws.explaining import explain  # noqa: PLC0415

    option = request.config.option

    def run(task: "Task", source: str, options: Options | None = None) -> None:
        __tracebackhide__ = True
        chosen = PROFILES[option.hilaws_profile], option.hilaws_seed, option.hilaws_accept
        try:
            result = task.run(options or Options(*chosen, source=source))
        except SetupError as error:
            request.node.user_properties.append((ERROR, str(error)))
            raise
        if result is None:
            return
        request.node.user_properties.append((RESULT, msgspec.json.encode(result).decode()))
        if result.broken:
            pytest.fail(explain(result), pytrace=False)
        if result.status == "known":
            pytest.xfail(result.known[0].ledger)
        if result.status == "undeclared":
            pytest.skip(result.reason)

    return run


class Summary:
    """Collects the results, and fails a run whose laws checked nothing."""

    def __init__(self, config: pytest.Config) -> None:
        self.option = config.option
        self.results: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self.results += [str(text) for key, text in report.user_properties if key == RESULT]

    def report(self) -> "Report":
        from importlib import metadata  # noqa: PLC0415

        import msgspec  # noqa: PLC0415

        from hilaws.results import Report, Result, in_order  # noqa: PLC0415

        results = [msgspec.json.decode(text, type=Result) for text in self.results]
        return Report(
            jax=metadata.version("jax"),
            seed=self.option.hilaws_seed,
            profile=self.option.hilaws_profile,
            results=in_order(results),
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.results:
            from hilaws import files  # noqa: PLC0415

            report = self.report()
            if self.option.hilaws_json:
                files.write(self.option.hilaws_json, report.to_json())
            if not report.ok and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.results:
            from hilaws import explaining  # noqa: PLC0415

            report = self.report()
            terminalreporter.section(f"hilaws, profile {report.profile}, seed {report.seed}")
            for line in [*explaining.reasons(report), explaining.totals(report)]:
                terminalreporter.line(line)
