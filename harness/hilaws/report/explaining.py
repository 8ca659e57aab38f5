"""Results as plain text, with each cause shown once."""

import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable

from hilaws.blame.failures import Failure, Kind
from hilaws.report.results import STATUSES, Report, Result

MAX_LISTED = 4
_ACCEPTABLE = (Kind.GOLDEN_BEHAVIOUR, Kind.GOLDEN_TEXT)
BLAME = {
    "jax": "JAX: the control type, or plain arrays, fail there too",
    "hilaws": "hilaws itself, so this is no verdict on the type. Please report it",
    "type": "the type",
}


def facts(failure: Failure) -> dict[str, str]:
    """What was expected, what came, where to look, and the command to run next."""
    wrong = failure.kind is Kind.WRONG_ANSWER
    return {
        "program": failure.program,
        "case": failure.setting,
        "problem": failure.message if wrong else failure.problem,
        "raised at": failure.place,
        "expected": failure.expected,
        "actual": failure.actual,
        "at fault": BLAME.get(failure.blame, ""),
        "control": failure.control,
        "look at": failure.hook,
        "primitive": failure.primitive,
        "next": failure.advice,
        "replay": failure.case_file and shlex.join(["hilaws", "replay", failure.case_file]),
        "script": failure.script_file,
    }


def labelled(rows: dict[str, str]) -> list[str]:
    indented = {label: textwrap.indent(text, " " * 13).lstrip() for label, text in rows.items()}
    return [f"  {label + ':':11}{text}" for label, text in indented.items() if text]


def explain(result: Result) -> str:
    rows = facts(result.failure) if result.failure else {"problem": result.reason}
    lines = [f"{result.status.upper()} {result.id}"]
    if result.claim:
        lines.append(f"  {result.claim}")
    return "\n".join(lines + labelled(rows | {"accept": accept_command(result)}))


def accept_command(result: Result) -> str:
    failure = result.failure
    if not (failure and failure.case and failure.kind in _ACCEPTABLE):
        return ""
    source = failure.case.source or "SUBJECT"
    return shlex.join(["hilaws", "check", source, "--law", result.id, "--accept"])


def grouped(results: Iterable[Result]) -> list[list[Result]]:
    """Broken results by their cause, each group led by the first of them."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        failure = result.failure
        if failure and failure.cause:
            key = result.subject if failure.blame == "type" else "", failure.cause
        else:
            key = result.id, ""
        groups.setdefault(key, []).append(result)
    return list(groups.values())


def causes(report: Report, verbose: bool = False) -> list[str]:
    if verbose:
        return [explain(result) for result in report.failures]
    texts = []
    for first, *rest in grouped(report.failures):
        lines = [explain(first)]
        if rest:
            lines.append(f"  {len(rest)} more with the same cause, which -v shows in full:")
            lines += [f"    {result.id}" for result in rest[:MAX_LISTED]]
        if len(rest) > MAX_LISTED:
            lines.append("    ...")
        texts.append("\n".join(lines))
    return texts


def reasons(report: Report) -> list[str]:
    """Why checks are `known` or `undeclared`, with how many each reason accounts for."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for result in report.results:
        found["known"].update({failure.ledger for failure in result.known})
        if result.status == "undeclared":
            found["undeclared"][f"{result.subject}: {result.reason}"] += 1
    return [
        f"{status} ({n}): {why}" for status, counts in found.items() for why, n in counts.items()
    ]


def totals(report: Report) -> str:
    counts = ", ".join(f"{report.counts[s]} {s}" for s in STATUSES if report.counts[s])
    signatures = sum(result.signatures for result in report.results)
    examples = sum(result.examples for result in report.results)
    work = f"{signatures:,} signatures, {examples:,} examples"
    line = f"JAX {report.jax}: {counts or 'no checks'}; {work}"
    if not report.checked_nothing:
        return line
    if any(result.judged for result in report.results):
        return f"{line}\nNothing was checked of {', '.join(report.unchecked)}."
    return f"{line}\nNothing was checked."
