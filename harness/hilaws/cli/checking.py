"""The commands that run laws on the installed JAX."""

import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from hilaws import files, project, workers
from hilaws.cli import terminal
from hilaws.errors import SetupError
from hilaws.jobs import Job
from hilaws.results import FAMILIES, Report

MAX_ERRORS = 5


def check(args: Namespace) -> int:
    sources = project.sources(args.subjects)
    job = Job(sources, args.law, args.shard, args.profile, args.seed, args.accept)
    job = replace(job, ledgers=not args.no_ledger, fail_fast=args.fail_fast)
    with terminal.progress("checking") as progress:
        found = workers.run(job, args.workers, args.timeout, progress)
    return _finish(*found, args)


def fuzz(args: Namespace) -> int:
    # A round ends early at a finding, so there are more than the time would need.
    rounds = (args.workers or workers.default_workers()) * (args.seconds // 10 + 40)
    sources, started = project.sources(args.subjects), time.time()
    job = Job(
        sources,
        seed=args.seed,
        ledgers=not args.no_ledger,
        fuzz_seconds=args.seconds,
        fuzz_rounds=rounds,
        fuzz_started=started,
    )
    with terminal.progress("fuzzing, seconds") as progress:

        def tick(done: int, total: int) -> None:
            progress(min(round(time.time() - started), args.seconds), args.seconds)

        report, errors = workers.run(job, args.workers, args.timeout, tick)
    return _finish(
        replace(
            report, profile="fuzz", results=[r for r in report.results if r.signatures or r.broken]
        ),
        errors,
        args,
    )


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
    from hilaws import api, devices, loading  # noqa: PLC0415  (these import JAX)

    devices.dedicate()
    devices.require_devices()  # before a subject's module can ask for an accelerator
    subjects = loading.load(args.subject) if args.subject else None
    report = api.replay(args.case, subjects, failures=Path(".hilaws/failures"), raises=False)
    terminal.show(report, tables=False)
    return report.exit_status


def laws(args: Namespace) -> int:
    from hilaws.registry import generic_laws  # noqa: PLC0415

    for family in FAMILIES:
        print(f"## {family}\n\n| law | what must hold |\n| --- | --- |")
        for law in (law for law in generic_laws() if law.family == family):
            print(f"| `{law.name.partition('.')[2]}` | {law.claim} |")
        print()
    return 0
