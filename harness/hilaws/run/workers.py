"""Running checks on pytest-xdist's workers, which outlive a check that crashes or hangs."""

import contextlib
import io
import os
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import execnet
import msgspec
import pytest

from hilaws import processes
from hilaws.blame.failures import Failure, Kind
from hilaws.declare.law import CheckId
from hilaws.errors import SetupError
from hilaws.execute import cache
from hilaws.report.results import Report, Result
from hilaws.run import crashes, interrupts
from hilaws.run.options import Options

MAX_WORKERS = 8
MAX_HANG_LINES = 16
Progress = Callable[[int, int], None]  # how many tasks are done, out of how many


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_WORKERS)


@dataclass(eq=False)
class _Listener:
    options: Options
    progress: Progress
    folder: Path
    total: int | None = None
    done: int = 0
    results: list[Result] = field(default_factory=list)
    errors: dict[str, None] = field(default_factory=dict)
    started: dict[str, float] = field(default_factory=dict)
    ready: set[object] = field(default_factory=set)  # the workers that have their subjects
    gateways: list[execnet.Gateway] = field(default_factory=list)
    interrupted: bool = False

    def kill_workers(self) -> None:
        """xdist asks its workers to stop, which one that hangs in a type's code never hears."""
        for gateway in self.gateways:  # execnet has no public way, and a pid may have been reused
            gateway._io.kill()
            gateway._io.wait()

    def pytest_xdist_newgateway(self, gateway: execnet.Gateway) -> None:
        self.gateways.append(gateway)

    def pytest_xdist_node_collection_finished(self, node: object, ids: Sequence[str]) -> None:
        self.ready.add(node)
        self.total = len(ids)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.total = len(session.items)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            message = "the workers could not start. If JAX imports, and they list the same checks,"
            self.errors[f"{message} {crashes.OUR_FAULT}\n{report.longreprtext}"] = None

    def pytest_internalerror(self, excrepr: object) -> None:
        self.errors[f"{crashes.OUR_FAULT}\n{excrepr}"] = None
        self.kill_workers()

    def pytest_testnodedown(self, node: object, error: object) -> None:
        if not error or node in self.ready:
            return
        hang = self.folder / processes.HANG_FILE
        if hang.exists() and (stack := hang.read_text(errors="replace")):
            frames = [line for line in stack.splitlines() if "<frozen importlib" not in line]
            message = f"importing the subjects ran past the timeout of {self.options.timeout:g} s"
            self.errors["\n".join([message, *frames[1:MAX_HANG_LINES]])] = None
        else:
            self.errors["a worker died while it imported the subjects"] = None
        pytest.exit("no worker can start")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt or "keyboard" in str(excinfo.value)
        self.kill_workers()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.started[nodeid] = time.monotonic()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        sent = dict(report.user_properties)
        if report.when in ("setup", "teardown") and report.passed:
            return
        if processes.ERROR in sent:
            self.errors[str(sent[processes.ERROR])] = None
        elif processes.RESULT in sent:
            self.results.append(msgspec.json.decode(str(sent[processes.RESULT]), type=Result))
        elif report.skipped and not crashes.check_of(report):  # pytest's stand-in for no tasks
            self.total = 0
            return
        elif report.failed and report.when in ("setup", "call", "teardown"):
            # The plugin sends a result whatever a task raises, so this is from around the task.
            self.errors[f"{crashes.OUR_FAULT}\n{report.longreprtext}"] = None
        elif not report.passed:  # a scout passes without a result
            self.results.append(self._lost(report))
        self.done += 1
        self.progress(self.done, self.total or 0)

    def _lost(self, report: pytest.TestReport) -> Result:
        """The result of a check that sent none."""
        name, options = (crashes.check_of(report) or "").removesuffix(processes.SCOUT), self.options
        seconds = time.monotonic() - self.started.get(report.nodeid, time.monotonic())
        error, message = Kind.CRASH.value, "the check ended its worker process"
        if report.skipped:
            error, message = "Skipped", f"the check was skipped: {report.longreprtext}"
        elif seconds >= options.timeout - 0.5:
            error, message = Kind.TIMEOUT.value, f"the check still ran after {options.timeout:g} s"
        sources = ["control"] if CheckId.parse(name).subject == "control" else options.subjects
        chosen = "--law", name, "--seed", str(options.seed), "--profile", options.profile.name
        hook = f"hilaws check {shlex.join([*sources, *chosen])} -n 0, in a debugger"
        return Result(name, "failed", failure=Failure(error, message, blame="unknown", hook=hook))


def run(options: Options, progress: Progress) -> tuple[Report, list[str]]:
    """The report, and the errors that kept some tasks from running."""
    workers, timeout = options.workers, options.timeout
    items = Path(__file__).with_name("worker_items.py")
    arguments = [
        *(str(items), "-c", os.devnull, "--rootdir", str(items.parent), "--noconftest"),
        *("--disable-plugin-autoload", "-p", "xdist.plugin", "-p", "hilaws.plugin"),
        *("-p", "no:cacheprovider", "--assert=plain", "--capture=sys", "--disable-warnings"),
        *("-n", str(workers), "--dist", "worksteal", "--max-worker-restart", "10000"),
        *("-o", "disable_test_id_escaping_and_forfeit_all_rights_to_community_support=true"),
        *("-o", "empty_parameter_set_mark=skip", "--maxfail", str(int(options.fail_fast))),
        *("-o", f"faulthandler_timeout={timeout if workers else 0}"),
        *("-o", "faulthandler_exit_on_timeout=true"),
    ]
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):  # those are for the user's own tests
        os.environ.pop(name, None)
    os.environ.pop("PYTHONOPTIMIZE", None)  # a worker must run the `assert`s of a law
    os.environ.update(processes.CPU_ONLY)
    os.environ[cache.VARIABLE] = str(cache.cache_dir())  # so that workers share a stand-in too
    with TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as output:
        os.environ[processes.WORKER_FOLDER] = folder
        Path(folder, processes.OPTIONS_FILE).write_bytes(msgspec.json.encode(options))
        listener = _Listener(options, progress, Path(folder))
        with interrupts.on_termination():
            try:
                status = pytest.main(arguments, [listener])
            finally:
                listener.kill_workers()
    if listener.interrupted:
        raise KeyboardInterrupt
    stopped = options.fail_fast and any(result.broken for result in listener.results)
    unfinished = listener.done != listener.total and not stopped
    if not listener.errors and (unfinished or status > pytest.ExitCode.INTERRUPTED):
        raise SetupError(
            f"the run did not finish; {crashes.OUR_FAULT}\n{output.getvalue()[-4000:]}"
        )
    return options.report(listener.results), list(listener.errors)
