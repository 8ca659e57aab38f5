"""The commands that run laws on the installed JAX."""

from argparse import Namespace
from pathlib import Path

from hilaws import files, project, workers
from hilaws.cli import terminal
from hilaws.errors import SetupError
from hilaws.jobs import Job

MAX_ERRORS = 5


def check(args: Namespace) -> int:
    sources = project.sources(args.subjects)
    job = Job(sources, args.law, args.shard, args.profile, args.seed, args.accept)
    return _run(job, args, args.fail_fast)


def _run(job: Job, args: Namespace, fail_fast: bool = False) -> int:
    with terminal.progress("checking") as progress:
        report, errors = workers.run(job, args.workers, args.timeout, progress, fail_fast)
    if report.results or not errors:
        terminal.show(report)
    if errors:  # and no JSON: a report with checks missing could pass for a whole one
        raise SetupError("\n".join(errors[:MAX_ERRORS]))
    if args.json:
        files.write(args.json, report.to_json())
    return 0 if report.ok else 1


def replay(args: Namespace) -> int:
    from hilaws import api, loading  # noqa: PLC0415  (these import JAX)

    subjects = loading.load(args.subject) if args.subject else None
    report = api.replay(args.case, subjects, failures=Path(".hilaws/failures"), raises=False)
    terminal.show(report, tables=False)
    return 0 if report.ok else 1


def laws(args: Namespace) -> int:
    from hilaws.registry import generic_laws  # noqa: PLC0415
    from hilaws.results import FAMILIES  # noqa: PLC0415

    for family in FAMILIES:
        print(f"## {family}\n\n| law | what must hold |\n| --- | --- |")
        for law in (law for law in generic_laws() if law.family == family):
            print(f"| `{law.name.partition('.')[2]}` | {law.claim} |")
        print()
    return 0
