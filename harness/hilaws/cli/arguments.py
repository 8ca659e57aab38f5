"""The commands and their options."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from hilaws.generate.cases import PROFILES

SUBJECT = (
    "module:NAME, file.py:NAME or a bundled name such as qarray; "
    "by default those of [tool.hilaws] in pyproject.toml, or outside a project the bundled ones"
)
SIDE = "a version, installed, latest, a wheel or checkout, or a requirement on jax"


def _at_least(low: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be {low} or more")
        return int(text)

    return number


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("must be I/N, with I from 1 to N")
    return int(match[1]), int(match[2])


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="hilaws",
        description="Is my JAX hi type right, and is this JAX upgrade safe for it?",
        epilog="Exit status: 0 fine, 1 something broke, 2 could not run.",
    )
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, target: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(command=target)
        return sub

    check = command("check", "checking:check", "run the laws on some subjects")
    _running(check)
    _selecting(check)
    check.add_argument("--accept", action="store_true", help="write the goldens that differ")
    check.add_argument("-x", "--fail-fast", action="store_true", help="stop at the first failure")

    fuzz = command("fuzz", "checking:fuzz", "search generated programs for one that breaks")
    _running(fuzz)
    fuzz.add_argument("--seconds", type=_at_least(1), default=60, help="default: 60")
    for sub in (check, fuzz):
        sub.add_argument("--no-ledger", action="store_true", help="let known failures fail")

    upgrade = command("upgrade", "upgrading:upgrade", "say what changes from one JAX to another")
    upgrade.add_argument("old", metavar="OLD", help=SIDE)
    upgrade.add_argument(
        "new", metavar="NEW", help="likewise, or next: OLD with its coming defaults"
    )
    matrix = command("matrix", "upgrading:matrix", "say what changes across a range of releases")
    matrix.add_argument("range", metavar="RANGE", help="such as '>=0.11'")
    for sub in (upgrade, matrix):
        _running(sub)
        _selecting(sub)
        sub.add_argument("--python", help="a version or a path; by default this one, or a 3.12+")
        for option, name, metavar, meaning in (
            ("--with", "also", "REQUIREMENT", "one more package"),
            ("--extra", "extra", "NAME", "an extra of the project's"),
            ("--group", "group", "NAME", "a dependency group of the project's"),
        ):
            about = f"{meaning} that the subjects need; may be repeated"
            sub.add_argument(
                option, dest=name, action="append", default=[], metavar=metavar, help=about
            )

    merge = command("merge", "upgrading:merge", "join the JSON reports of a run's shards")
    merge.add_argument("reports", nargs="+", type=Path, metavar="REPORT")
    merge.add_argument("--json", type=Path, metavar="FILE", help="write the report as JSON")
    for sub in (upgrade, matrix, merge):
        sub.add_argument("--markdown", type=Path, metavar="FILE", help="for a pull request")
        sub.add_argument("--html", type=Path, metavar="FILE", help="one self-contained page")

    for sub in (check, fuzz, merge):
        sub.add_argument("-v", "--verbose", action="store_true", help="show every failure in full")

    replay = command("replay", "checking:replay", "run one saved case")
    replay.add_argument("case", type=Path, metavar="CASE")
    replay.add_argument("subject", nargs="?", metavar="SUBJECT", help="by default the case's own")

    command("laws", "checking:laws", "list the laws, as Markdown")
    return top


def _running(sub: argparse.ArgumentParser) -> None:
    # For the options that only some of these commands take.
    sub.set_defaults(
        law=[], shard=(1, 1), profile="ci", accept=False, fail_fast=False, no_ledger=False
    )
    sub.add_argument("subjects", nargs="*", metavar="SUBJECT", help=SUBJECT)
    sub.add_argument("--seed", type=int, default=0, help="default: 0")
    sub.add_argument(
        "-n",
        dest="workers",
        type=_at_least(0),
        metavar="N",
        help="worker processes; by default one a core, up to 8; 0 runs in this process",
    )
    sub.add_argument(
        "--timeout",
        type=_at_least(1),
        default=300,
        metavar="SECONDS",
        help="when a check counts as hung; default: 300",
    )
    sub.add_argument("--json", type=Path, metavar="FILE", help="write the report as JSON")


def _selecting(sub: argparse.ArgumentParser) -> None:
    sub.add_argument(
        "--law",
        action="append",
        default=[],
        metavar="PATTERN",
        help="a family, law, law/op or check id, with wildcards; may be repeated",
    )
    sub.add_argument("--profile", choices=list(PROFILES), default="ci", help="default: ci")
    sub.add_argument("--shard", type=_shard, default=(1, 1), metavar="I/N", help="run one Nth")
