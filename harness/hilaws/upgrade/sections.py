"""What each cause of change means, in words. Every format of the report shows these."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from hilaws.declare.law import CheckId
from hilaws.report import explaining
from hilaws.upgrade import worsening
from hilaws.upgrade.reports import Change, Comparison

MAX_LISTED = 5
MAX_LISTED_REGRESSIONS = 12
MAX_DIFF_LINES = 60
STATUSES = {
    "passed": "the law held",
    "known": "it fails through JAX's fault, or as a ledger expects",
    "failed": "a wrong answer or an exception",
    "inconclusive": "no example could be judged",
    "undeclared": "the law doesn't apply",
    "missing": "the release has no such check",
    "unknown": "the release could not be checked",
}
_FAULTS = {"jax": " (JAX's fault)", "type": " (the type's fault)"}


@dataclass(frozen=True)
class Section:
    kind: str
    title: str
    facts: dict[str, str]
    diff: str = ""
    script: str = ""
    changes: list[Change] = field(default_factory=list)


def of(comparison: Comparison) -> list[Section]:
    """Worst first."""
    sections = [_section(group) for group in comparison.groups()]
    if failing := comparison.always_failing:
        title = f"{len(failing)} of the checks fail on every release, which no upgrade causes"
        advice = "mend them or list them in a ledger: until then, their later cases aren't compared"
        facts = {"next": advice, "checks": _listed(failing, MAX_LISTED_REGRESSIONS)}
        sections.append(Section("failing", title, facts))
    return sections


def _section(group: list[Change]) -> Section:
    lead = group[0]
    if lead.kind == "numeric":
        title = "the same inputs give other bits, and the checks still pass"
        return Section(lead.kind, title, {"changed": "\n".join(_by_op(group))}, changes=group)
    failure, unknown = lead.failure, ", ".join(lead.unknown_releases)
    checks = [f"{c.id}: was {c.before}, now {c.after}" if c.after else c.id for c in group]
    facts = {"or since": unknown and f"{unknown}, which could not be checked"}
    if failure:
        variables = [f"{flag.upper()}=1" for flag in lead.flags]
        facts |= {
            "problem": failure.problem.splitlines()[0],
            "case": failure.setting,
            "raised at": failure.place,
            "at fault": explaining.BLAME.get(failure.blame, ""),
            "replay": failure.case_file
            and shlex.join([*variables, "hilaws", "replay", failure.case_file]),
            "script": failure.script_file,
        }
    else:
        facts["program"] = lead.program
    limit = MAX_LISTED_REGRESSIONS if lead.kind == "regression" else MAX_LISTED
    facts |= {
        "next": _listed(list(dict.fromkeys(c.advice for c in group if c.advice)), MAX_LISTED),
        "checks": _listed(checks, limit),
        "diff of": lead.id if lead.diff and lead.kind != "api" else "",
    }
    lines = lead.diff.splitlines()
    diff = "\n".join([*lines[:MAX_DIFF_LINES], "..."] if len(lines) > MAX_DIFF_LINES else lines)
    facts = {label: fact for label, fact in facts.items() if fact}
    return Section(lead.kind, headline(lead), facts, diff, lead.script, group)


def headline(change: Change) -> str:
    """What broke, since when, and whose fault it is."""
    failure = change.failure
    if change.kind != "regression" or failure is None:
        return f"{change.summary} ({_when(change)})"
    what = failure.program or change.id
    if failure.case and failure.case.eager:
        what = f"eager {what}"
    subject = CheckId.parse(change.id).subject
    whose = "the control, a minimal hi type," if subject == "control" else subject
    how = "raises" if failure.place else "fails"
    if worsening.is_wrong_answer(failure):
        how = "gives a wrong answer"
    return f"{what} on {whose} {how} {_when(change)}{_FAULTS.get(failure.blame, '')}"


def _when(change: Change) -> str:
    if len(change.flags) > 1:
        return "under the coming flags together, though under none alone"
    return f"under {change.flags[0]}" if change.flags else f"since {change.first_release}"


def _by_op(numeric: list[Change]) -> Iterator[str]:
    """A line for each op, about the check that changed most."""
    worst: dict[str, Change] = {}
    for change in sorted(numeric, key=lambda change: -change.relative):
        worst.setdefault(change.cause, change)
    for op, change in worst.items():
        yield f"{op}: {size_of(change)} in {change.program or change.id}, {_when(change)}"


def size_of(numeric: Change) -> str:
    if not numeric.dtype:  # a report of format 1 may count in ulps alone
        return f"by up to {numeric.max_ulps:,} ulps"
    return f"{numeric.dtype} by up to {numeric.relative:.1e} of the largest value"


def _listed(lines: list[str], limit: int) -> str:
    if len(lines) > limit + 1:
        lines = [*lines[:limit], f"and {len(lines) - limit} more, in the JSON and HTML reports"]
    return "\n".join(lines)


def legend(sections: list[Section]) -> dict[str, str]:
    """The statuses that the sections mention."""
    changes = [change for section in sections for change in section.changes]
    used = {text.partition(" ")[0] for c in changes for text in (c.before, c.after)}
    return {status: meaning for status, meaning in STATUSES.items() if status in used}
