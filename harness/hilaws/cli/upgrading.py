"""The commands that compare JAX releases."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from hilaws import files, merging, project, records
from hilaws.cli import checking
from hilaws.errors import SetupError
from hilaws.jobs import Job
from hilaws.results import Report
from hilaws.upgrade import comparisons, credentials, environments, rendering, uv
from hilaws.upgrade.comparisons import Runner
from hilaws.upgrade.reports import Comparison


@contextmanager
def _redacting_errors() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise SetupError(credentials.redacted(str(error))) from None


@_redacting_errors()
def upgrade(args: Namespace) -> int:
    return _compare(args, lambda runner: comparisons.upgrade(runner, args.old, args.new))


@_redacting_errors()
def matrix(args: Namespace) -> int:
    try:
        wanted = SpecifierSet(args.range)
    except InvalidSpecifier as error:
        raise SetupError(f"{args.range!r} is no range of releases, such as '>=0.11'") from error
    return _compare(args, lambda runner: comparisons.matrix(runner, wanted))


@_redacting_errors()
def merge(args: Namespace) -> int:
    report = merging.merge(args.reports)
    if not isinstance(report, Report):
        return _report(args, report)
    if args.markdown or args.html:
        raise SetupError("--markdown and --html are for the reports of upgrade and matrix")
    return checking.deliver(report, args)


def _compare(args: Namespace, compare: Callable[[Runner], Comparison]) -> int:
    sources = project.sources(args.subjects)
    job = Job(sources, args.law, args.shard, args.profile, args.seed, shrink=False)
    builder = environments.Builder(uv.python(args.python), args.extra)
    environments.prune()
    with tempfile.TemporaryDirectory(prefix="hilaws-") as scratch:
        comparison = compare(Runner(job, builder, Path(scratch), args.workers, args.timeout))
    return _report(args, comparison)


def _report(args: Namespace, comparison: Comparison) -> int:
    comparison = credentials.redacted_record(comparison)
    formats: dict[str, Callable[[Comparison], str]] = {
        "json": records.to_json,
        "markdown": rendering.markdown,
        "html": rendering.html,
    }
    try:
        for option, render in formats.items():
            if path := getattr(args, option):
                files.write(path, render(comparison))
    finally:
        print(rendering.text(comparison))
    return comparison.status
