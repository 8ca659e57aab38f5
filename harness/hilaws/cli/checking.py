"""The commands that run laws on the installed JAX."""

import time
from argparse import Namespace
from dataclasses import replace

from hilaws.declare.law import FAMILIES
from hilaws.errors import SetupError
from hilaws.generate.cases import PROFILES
from hilaws.report import terminal
from hilaws.report.results import Report
from hilaws.run import project, workers
from hilaws.run.options import Fuzzing, Options
from hilaws.storage import files

MAX_ERRORS = 5


def options_from(args: Namespace) -> Options:
    """What all the commands that run checks have in common."""
    return Options(
        subjects=tuple(project.sources(args.subjects)),
        laws=tuple(args.law),
        shard=args.shard,
        profile=PROFILES[args.profile],
        seed=args.seed,
        accept=args.accept,
        fail_fast=args.fail_fast,
        ledgers=not args.no_ledger,
        workers=workers.default_workers() if args.workers is None else args.workers,
        timeout=args.timeout,
    )


def check(args: Namespace) -> int:
    with terminal.progress("checking") as progress:
        found = workers.run(options_from(args), progress)
    return _finish(*found, args)


def fuzz(args: Namespace) -> int:
    options, started = options_from(args), time.time()
    # A round ends early at a finding, so there are more than the time would need.
    rounds = max(options.workers, 1) * (args.seconds // 10 + 40)
    options = replace(options, fuzzing=Fuzzing(args.seconds, rounds, started))
    with terminal.progress("fuzzing, seconds") as progress:

        def tick(done: int, total: int) -> None:
            progress(min(round(time.time() - started), args.seconds), args.seconds)

        report, errors = workers.run(options, tick)
    results = [result for result in report.results if result.signatures or result.broken]
    return _finish(replace(report, results=results), errors, args)


def _finish(report: Report, errors: list[str], args: Namespace) -> int:
    if errors:  # and no JSON: a report with checks missing could pass for a whole one
        if report.results:
            terminal.show(report, args.verbose)
        raise SetupError("\n".join(errors[:MAX_ERRORS]))
    return deliver(report, args)


def deliver(report: Report, args: Namespace) -> int:
    """The file comes first, as the terminal may be a closed pipe. Neither costs the other."""
    try:
        if args.json:
            files.write(args.json, report.to_json())
    finally:
        terminal.show(report, args.verbose)
    return report.exit_status


def replay(args: Namespace) -> int:
    from hilaws import api  # noqa: PLC0415  (these import JAX)
    from hilaws.execute import devices  # noqa: PLC0415
    from hilaws.run import loading  # noqa: PLC0415

    devices.dedicate()
    devices.require_devices()  # before a subject's module can ask for an accelerator
    subjects = loading.load(args.subject) if args.subject else None
    report = api.replay(args.case, subjects, failures=Options.failures, raises=False)
    terminal.show(report, tables=False)
    return report.exit_status


def laws(args: Namespace) -> int:
    from hilaws.run.catalogue import GENERIC_LAWS  # noqa: PLC0415

    for family in FAMILIES:
        print(f"## {family}\n\n| law | what must hold |\n| --- | --- |")
        for law in (law for law in GENERIC_LAWS if law.family == family):
            print(f"| `{law.title}` | {law.claim} |")
        print()
    return 0
