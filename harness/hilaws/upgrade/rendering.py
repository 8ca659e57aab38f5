"""A comparison as terminal text, Markdown and HTML. All three show the same sections."""

import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import jinja2

from hilaws.report import explaining
from hilaws.report.results import Result
from hilaws.upgrade.reports import Change, Comparison
from hilaws.upgrade.uv_settings import name_of

MAX_LISTED = 5
MAX_LISTED_REGRESSIONS = 40
MAX_DIFF_LINES = 60
MAX_MARKDOWN = 60_000  # a pull request's comment takes 65,536 characters


@dataclass(frozen=True)
class Section:
    kind: str
    title: str
    facts: dict[str, str]
    diff: str
    script: str


def _bits(changes: list[Change]) -> str:
    changed, total = sum(c.changed_values for c in changes), sum(c.values for c in changes)
    ulps = max(change.max_ulps for change in changes)
    return f"{changed:,} of {total:,} values, by up to {ulps:,} ulps" if changed else ""


def _checks(group: list[Change]) -> str:
    limit = MAX_LISTED_REGRESSIONS if group[0].kind == "regression" else MAX_LISTED
    lines = [f"{c.id}: was {c.before}, now {c.after}" if c.after else c.id for c in group[:limit]]
    if len(group) > limit:
        lines.append(f"and {len(group) - limit} more, which the JSON and HTML reports name")
    return "\n".join(lines)


def _section(group: list[Change]) -> Section:
    lead, failure = group[0], group[0].failure
    unknown = ", ".join(lead.unknown_releases)
    facts = {
        "first in": lead.first_release
        + (f", or in {unknown}, which could not be checked" if unknown else ""),
        "program": lead.program,
        "changed": _bits(group),
        "case": failure.setting if failure else "",
        "raised at": failure.place if failure else "",
        "at fault": explaining.BLAME.get(failure.blame, "") if failure else "",
        "replay": shlex.join(["hilaws", "replay", failure.case_file])
        if failure and failure.case_file
        else "",
        "script": failure.script_file if failure else "",
        "next": "\n".join(list(dict.fromkeys(c.advice for c in group if c.advice))[:MAX_LISTED]),
        "checks": _checks(group),
    }
    lines = lead.diff.splitlines()
    diff = "\n".join([*lines[:MAX_DIFF_LINES], "..."] if len(lines) > MAX_DIFF_LINES else lines)
    return Section(
        lead.kind, lead.summary, {k: v for k, v in facts.items() if v}, diff, lead.script
    )


def _environment(comparison: Comparison) -> str:
    """What was the same on every side, and what else differed."""
    sides = [side for side in comparison.sides if side.packages]
    versions: dict[str, set[str]] = {}
    for pin in (p for side in sides for p in [f"python=={side.python}", *side.packages]):
        versions.setdefault(name_of(pin), set()).add(pin)
    same = [
        min(versions[n]) for n in ("python", "numpy", "hypothesis") if len(versions.get(n, ())) == 1
    ]
    other = [
        p
        for n, pins in versions.items()
        if len(pins) > 1 and n not in ("jax", "jaxlib")
        for p in sorted(pins)
    ]
    differing = ", ".join(other) or "nothing"
    return f"Held equal: {', '.join(same)}. Differing besides jax and jaxlib: {differing}."


def text(comparison: Comparison) -> str:
    parts = [comparison.verdict]
    for section in map(_section, comparison.groups()):
        lines = [f"{section.kind.upper()}: {section.title}", *explaining.labelled(section.facts)]
        if section.diff:
            lines.append(textwrap.indent(section.diff, "    "))
        parts.append("\n".join(lines))
    return "\n\n".join([*parts, _environment(comparison)])


def _fenced(content: str, language: str = "") -> str:
    """A code block that nothing in `content` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"


def _escaped(line: str) -> str:
    return re.sub(
        r"[!#&*<>@\[\]\\_`|~$]", lambda found: f"&#{ord(found[0])};", " ".join(line.split())
    )


def markdown(comparison: Comparison) -> str:
    page = f"## {_escaped(comparison.verdict)}\n\n{_escaped(_environment(comparison))}\n"
    sections = list(map(_section, comparison.groups()))
    for i, section in enumerate(sections):
        blocks = [
            f"### {section.kind}",
            _fenced("\n".join([section.title, *explaining.labelled(section.facts)])),
        ]
        for label, content, language in (
            ("diff", section.diff, "diff"),
            ("script", section.script, "python"),
        ):
            if content and len(page) + len(content) < MAX_MARKDOWN / 2:
                block = _fenced(content, language)
                blocks.append(f"<details><summary>{label}</summary>\n\n{block}\n\n</details>")
        if len(page) + len(addition := "\n" + "\n\n".join(blocks) + "\n") > MAX_MARKDOWN:
            return f"{page}\n{len(sections) - i} more causes are in the JSON and HTML reports.\n"
        page += addition
    return page


def _detail(result: Result | None, changes: list[Change]) -> str:
    """What a cell of the grid opens."""
    parts = [f"{c.kind}: {c.summary}\n{_bits([c])}".strip() for c in changes]
    parts += [change.diff for change in changes if change.diff]
    if result and (failure := result.failure or next(iter(result.known), None)):
        parts.append(
            "\n".join(explaining.labelled(explaining.facts(failure) | {"ledger": failure.ledger}))
        )
    if result and result.reason:
        parts.append(result.reason)
    return "\n\n".join(parts)


def _rows(
    comparison: Comparison, details: dict[str, int]
) -> Iterator[tuple[str, str, list[tuple[str, str, int | None]]]]:
    """Each check's id, whether it changes, and for each release its status, mark and detail."""
    columns = [{result.id: result for result in side.results} for side in comparison.sides]
    changed: dict[tuple[str, str], list[Change]] = {}
    for change in comparison.changes:
        changed.setdefault((change.id, change.new), []).append(change)
    for check in dict.fromkeys(name for column in columns for name in column):
        cells: list[tuple[str, str, int | None]] = []
        for side, column in zip(comparison.sides, columns):
            result, here = column.get(check), changed.get((check, side.label), [])
            detail = _detail(result, here) or side.problem
            number = details.setdefault(detail, len(details)) if detail else None
            absent = "missing" if side.state == "checked" else "unknown"
            cells.append(
                (result.status if result else absent, here[0].kind if here else "", number)
            )
        verdicts = {status for status, _, _ in cells} - {"unknown"}
        telling = (
            len(verdicts) > 1
            or verdicts & {"failed", "inconclusive"}
            or any(mark not in ("", "numeric") for _, mark, _ in cells)
        )
        yield check, "telling" if telling else "steady", cells


def html(comparison: Comparison) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("hilaws.upgrade", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    details: dict[str, int] = {}
    rows = list(_rows(comparison, details))
    return templates.get_template("page.html").render(
        comparison=comparison,
        environment=_environment(comparison),
        sections=list(map(_section, comparison.groups())),
        rows=rows,
        counts=Counter(kind for _, kind, _ in rows),
        details=details,
    )
