"""The commands that compare JAX releases."""

import tempfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from hilaws.cli import checking
from hilaws.errors import SetupError
from hilaws.report.results import Report
from hilaws.storage import files
from hilaws.upgrade import comparisons, credentials, environments, merging, rendering, uv
from hilaws.upgrade.comparisons import Runner
from hilaws.upgrade.reports import Comparison


def upgrade(args: Namespace) -> int:
    return _compare(args, lambda runner: comparisons.upgrade(runner, args.old, args.new))


def matrix(args: Namespace) -> int:
    try:
        wanted = SpecifierSet(args.range)
    except InvalidSpecifier as error:
        raise SetupError(f"{args.range!r} is no range of releases, such as '>=0.11'") from error
    return _compare(args, lambda runner: comparisons.matrix(runner, wanted))


def merge(args: Namespace) -> int:
    report = merging.merge(args.reports)
    if not isinstance(report, Report):
        return _report(args, report)
    if args.markdown or args.html:
        raise SetupError("--markdown and --html are for the reports of upgrade and matrix")
    return checking.deliver(report, args)


def _compare(args: Namespace, compare: Callable[[Runner], Comparison]) -> int:
    options = replace(checking.options_from(args), shrink=False)
    builder = environments.Builder(uv.python(args.python), args.also, args.extra, args.group)
    environments.prune()
    with tempfile.TemporaryDirectory(prefix="hilaws-") as scratch:
        comparison = compare(Runner(options, builder, Path(scratch)))
    return _report(args, comparison)


def _report(args: Namespace, comparison: Comparison) -> int:
    comparison = credentials.redacted_record(comparison)
    formats: dict[str, Callable[[Comparison], str]] = {
        "json": files.to_json,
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
