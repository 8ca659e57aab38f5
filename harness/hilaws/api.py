"""The Python interface: a plain function, and a pytest helper."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from hilaws import cases, engine, explaining, loading, releases
from hilaws.catalogue import find
from hilaws.devices import ask_for_devices, require_devices
from hilaws.errors import SetupError
from hilaws.ledger import Entry
from hilaws.options import Options, profile_named
from hilaws.results import Report, in_order
from hilaws.subject import Subject
from hilaws.tasks import tasks, with_scouts
from hilaws.trial import forget_programs


class Broken(AssertionError):
    """A law failed, or nothing was checked. `report` has every result."""

    def __init__(self, report: Report) -> None:
        super().__init__("\n\n".join([*explaining.causes(report), explaining.totals(report)]))
        self.report = report


def _listed(x: Any) -> list[Any]:
    return list(x) if isinstance(x, list | tuple) else [x]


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
    require_devices()
    forget_programs()
    folder = None if failures is None else Path(failures)
    options = Options(profile_named(profile), seed, accept, shrink, failures=folder)
    found, results = tasks(_listed(subject), options.profile, _listed(laws)), []
    sources = {one: loading.source_of(one) for one in _listed(subject)}
    for task in with_scouts(found) if fail_fast else found:
        if result := task.run(replace(options, source=sources[task.subject])):
            results.append(result)
            if fail_fast and result.broken:
                break
    report = Report(jax=jax.__version__, seed=seed, profile=profile, results=in_order(results))
    return _verdict(report, raises)


def replay(
    case: Path | str,
    subject: Subject | Sequence[Subject] | None = None,
    *,
    failures: Path | str | None = None,
    raises: bool = True,
) -> Report:
    """Run one saved case, by default on the subject that it names."""
    __tracebackhide__ = True
    require_devices()
    forget_programs()
    saved = cases.load(Path(case))
    subjects = _listed(subject) if subject else loading.load_for_case(saved.source, Path(case))
    found = next(filter(None, (find(one, saved.check) for one in subjects)), None)
    if found is None:
        raise SetupError(f"{case}: its subject has no check {saved.check}")
    options = Options(source=saved.source, failures=None if failures is None else Path(failures))
    try:
        result = engine.replay(found, saved, options)
    except SetupError as error:
        raise SetupError(f"{case}: {error}") from error
    return _verdict(Report(jax=jax.__version__, results=[result]), raises)


def jax_limits() -> list[Entry]:
    """The entries of hilaws's own ledger that cover the installed JAX."""
    return [entry for entry in engine.jax_limits() if entry.covers(releases.running())]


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
    @pytest.mark.hilaws(tasks=lambda profile: tasks(_listed(subject), profile, laws))
    def test(hilaws_task: Any, hilaws_run: Callable[..., None]) -> None:
        __tracebackhide__ = True
        hilaws_run(hilaws_task, loading.source_of(hilaws_task.subject, [namespace]))

    return test
