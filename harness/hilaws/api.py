"""The Python interface: a plain function, and a pytest helper."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hilaws import releases
from hilaws.arrays import Function, Pytree
from hilaws.blame import ledger
from hilaws.blame.ledger import Entry
from hilaws.declare.subject import Subject
from hilaws.errors import SetupError
from hilaws.examples import sites
from hilaws.examples.inferring import from_example
from hilaws.execute.devices import ask_for_devices, require_devices
from hilaws.execute.graphs import forget_programs
from hilaws.generate import cases
from hilaws.generate.cases import PROFILES
from hilaws.report import explaining
from hilaws.report.results import Report
from hilaws.run import engine, loading, reach
from hilaws.run.catalogue import find
from hilaws.run.options import Options
from hilaws.run.tasks import Sources, Task, tasks


class Broken(AssertionError):
    """A law failed, or nothing was checked. `report` has every result."""

    def __init__(self, report: Report) -> None:
        super().__init__("\n\n".join([*explaining.causes(report), str(report)]))
        self.report = report


def _sources(given: Subject | Sequence[Subject], *namespaces: dict[str, object]) -> Sources:
    subjects: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    for subject in subjects:
        if not isinstance(subject, Subject):
            raise SetupError(f"expected a hilaws.Subject, but got {subject!r}")
    return {subject: loading.source_of(subject, namespaces) for subject in subjects}


def check(
    subject: Subject | Sequence[Subject],
    laws: str | Sequence[str] = (),
    *,
    profile: str = "ci",
    seed: int = 0,
    accept: bool = False,
    shrink: bool = True,
    fail_fast: bool = False,
    failures: Path | str | None = Options.failures,
    raises: bool = True,
) -> Report:
    """Run the laws in this process, and raise `Broken` unless the report is `ok`.

    `laws` are families, laws or check ids, with wildcards. Failing cases are saved in the
    folder `failures`.
    """
    __tracebackhide__ = True
    ask_for_devices()
    options = _options(laws, profile, failures, seed=seed, shrink=shrink, fail_fast=fail_fast)
    return _verdict(_run(_sources(subject), replace(options, accept=accept)), raises)


def check_op(
    fn: Function,
    /,
    *args: Pytree,
    laws: str | Sequence[str] = (),
    profile: str = "ci",
    seed: int = 0,
    shrink: bool = True,
    fail_fast: bool = False,
    failures: Path | str | None = Options.failures,
    raises: bool = True,
    **keywords: Pytree,
) -> Report:
    """Check `fn` near these example arguments, and raise `Broken` unless the report is `ok`.

    The options are those of `check`. Other keywords, such as `model=`, go to `from_example`.
    The summary says what could not be checked. It goes to stderr, unless it is raised.
    """
    __tracebackhide__ = True
    options = _options(laws, profile, failures, seed=seed, shrink=shrink, fail_fast=fail_fast)
    subject, source = sites.located(from_example(fn, *args, **keywords), fn, args, keywords)
    report = _run({subject: source}, options)
    if report.failures:
        sites.remember(subject, source)
    print(_verdict(report, raises), file=sys.stderr)
    return report


def _options(
    laws: str | Sequence[str], profile: str, failures: Path | str | None, **others: Any
) -> Options:
    if profile not in PROFILES:
        raise SetupError(f"{profile!r} is not one of the profiles {', '.join(PROFILES)}")
    return Options(
        laws=(laws,) if isinstance(laws, str) else tuple(laws),
        profile=PROFILES[profile],
        failures=None if failures is None else str(failures),
        **others,
    )


@reach.apart()
def _run(sources: Sources, options: Options) -> Report:
    require_devices()
    forget_programs()
    results = []
    for task in tasks(sources, options):
        if result := task.run():
            results.append(result)
            if options.fail_fast and result.broken:
                break
    return options.report(results)


def replay(
    case: Path | str,
    subject: Subject | Sequence[Subject] | None = None,
    *,
    failures: Path | str | None = None,
    raises: bool = True,
) -> Report:
    """Run one saved case, by default on the subject that it names."""
    __tracebackhide__ = True
    saved = cases.load(Path(case))
    options = Options(failures=None if failures is None else str(failures))

    @reach.apart()
    def on(*subjects: Subject) -> Report:
        require_devices()
        forget_programs()
        found = next(filter(None, (find(one, saved.check) for one in subjects)), None)
        if found is None:
            raise SetupError(f"{case}: its subject has no check {saved.check}")
        try:
            return options.report([engine.replay(found, saved, options)])
        except SetupError as error:
            raise SetupError(f"{case}: {error}") from error

    if saved.call and not subject:
        return _verdict(sites.revisit(saved, Path(case), on), raises)
    subjects = _sources(subject) if subject else loading.load_for_case(saved.source, Path(case))
    return _verdict(on(*subjects), raises)


def jax_limits() -> list[Entry]:
    """The entries of hilaws's own ledger that cover the installed JAX."""
    return [entry for entry in ledger.jax_limits() if entry.covers(releases.running())]


def _verdict(report: Report, raises: bool) -> Report:
    __tracebackhide__ = True
    if raises and not report.ok:
        raise Broken(report)
    return report


def parametrize(subject: Subject | Sequence[Subject], *laws: str) -> Callable[..., None]:
    """A pytest test with one item for each check: `test_laws = hilaws.parametrize(SUBJECT)`."""
    import pytest  # noqa: PLC0415  (`check` works without it)

    ask_for_devices()
    caller = inspect.currentframe()
    assert caller and caller.f_back
    namespace = caller.f_back.f_globals

    # The tasks are listed at collection, so that laws further down the file are included.
    @pytest.mark.hilaws(tasks=lambda x: tasks(_sources(subject, namespace), replace(x, laws=laws)))
    def test(hilaws_task: Task, hilaws_run: Callable[[Task], None]) -> None:
        __tracebackhide__ = True
        hilaws_run(hilaws_task)

    return test
