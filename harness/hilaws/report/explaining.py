"""Results as plain text, with each cause shown once."""

import shlex
import textwrap
from collections.abc import Iterable

from hilaws.blame.failures import Failure, Kind
from hilaws.report.results import Report, Result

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
    given = failure.case and failure.case.call
    replay = shlex.join(["hilaws", "replay", failure.case_file])
    if given and failure.case and not failure.case.source:  # a call in no file, as in a notebook
        replay = f"hilaws.replay({failure.case_file!r})"
    return {
        "program": failure.program,
        "case": failure.setting,
        "problem": failure.message if wrong else failure.problem,
        "raised at": failure.place,
        "expected": failure.expected,
        "actual": failure.actual,
        "at fault": "the op" if given and failure.blame == "type" else BLAME.get(failure.blame, ""),
        "control": failure.control,
        "look at": failure.hook,
        "primitive": failure.primitive,
        "next": failure.advice,
        "replay": failure.case_file and replay,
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
