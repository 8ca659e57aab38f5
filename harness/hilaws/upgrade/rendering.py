"""A comparison as terminal text, Markdown and HTML. All three show the same sections."""

import base64
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import jinja2

from hilaws.report import explaining
from hilaws.report.results import Result
from hilaws.upgrade import sections, worsening
from hilaws.upgrade.reports import Change, Comparison
from hilaws.upgrade.sections import Section
from hilaws.upgrade.uv_settings import name_of

MAX_MARKDOWN = 60_000  # a pull request's comment takes 65,536 characters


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
    said = f"Held equal: {', '.join(same)}. Differing besides jax and jaxlib: {differing}."
    flags = ", ".join(comparison.sides[-1].flags)
    return f"{said} Turned on for next: {flags}." if flags else said


def _notes(comparison: Comparison, found: list[Section]) -> list[str]:
    meanings = [f"{status}: {meaning}" for status, meaning in sections.legend(found).items()]
    return [*([f"Statuses. {'; '.join(meanings)}."] if meanings else []), _environment(comparison)]


def text(comparison: Comparison) -> str:
    parts, found = [comparison.verdict], sections.of(comparison)
    for section in found:
        lines = [f"{section.kind.upper()}: {section.title}", *explaining.labelled(section.facts)]
        if section.diff:
            lines.append(textwrap.indent(section.diff, "    "))
        parts.append("\n".join(lines))
    return "\n\n".join([*parts, "\n".join(_notes(comparison, found))])


def _fenced(content: str, language: str = "") -> str:
    """A code block that nothing in `content` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"


def _escaped(line: str) -> str:
    return re.sub(
        r"[!#&*<>@\[\]\\_`|~$]", lambda found: f"&#{ord(found[0])};", " ".join(line.split())
    )


def markdown(comparison: Comparison) -> str:
    found = sections.of(comparison)
    page = (
        "## " + "\n\n".join(map(_escaped, [comparison.verdict, *_notes(comparison, found)])) + "\n"
    )
    for i, section in enumerate(found):
        blocks = [
            f"### {section.kind}: {_escaped(section.title)}",
            _fenced("\n".join(explaining.labelled(section.facts))),
        ]
        for label, content, language in (
            ("diff", section.diff, "diff"),
            ("script", section.script, "python"),
        ):
            if content and len(page) + len(content) < MAX_MARKDOWN / 2:
                block = _fenced(content, language)
                blocks.append(f"<details><summary>{label}</summary>\n\n{block}\n\n</details>")
        if len(page) + len(addition := "\n" + "\n\n".join(blocks) + "\n") > MAX_MARKDOWN:
            return f"{page}\n{len(found) - i} more causes are in the JSON and HTML reports.\n"
        page += addition
    return page


@dataclass(frozen=True)
class _Cell:
    release: str
    status: str
    mark: str  # the kind of its worst change
    detail: str
    causes: list[int]  # the numbers of the sections that it belongs to


def _detail(result: Result | None, changes: list[Change]) -> str:
    """What a cell of the grid opens: its changes, and one failing case."""
    parts = [
        f"numeric: {sections.size_of(c)}" if c.kind == "numeric" else sections.headline(c)
        for c in changes
    ]
    parts += [change.diff for change in changes if change.diff]
    failures = [*(change.failure for change in changes), *worsening.failures(result)]
    if failure := next(filter(None, failures), None):
        facts = explaining.facts(failure) | {"ledger": failure.ledger}
        parts.append("\n".join(explaining.labelled(facts)))
    if result and result.reason:
        parts.append(result.reason)
    return "\n\n".join(parts)


def _rows(comparison: Comparison, found: list[Section]) -> Iterator[tuple[str, str, list[_Cell]]]:
    """Each check's id, whether it changes, and a cell for each release."""
    columns = [{result.id: result for result in side.results} for side in comparison.sides]
    changed: dict[tuple[str, str], dict[int, Change]] = {}
    for number, section in enumerate(found):
        for change in section.changes:
            changed.setdefault((change.id, change.new), {})[number] = change
    for check in dict.fromkeys(name for column in columns for name in column):
        cells = []
        for side, column in zip(comparison.sides, columns):
            result, here = column.get(check), changed.get((check, side.label), {})
            absent = "missing" if side.state == "checked" else "unknown"
            mark = next((change.kind for change in here.values()), "")
            detail = _detail(result, list(here.values())) or side.problem
            cells.append(
                _Cell(side.label, result.status if result else absent, mark, detail, [*here])
            )
        verdicts = {cell.status for cell in cells} - {"unknown"}
        telling = (
            len(verdicts) > 1
            or verdicts & {"failed", "inconclusive"}
            or any(cell.mark not in ("", "numeric") for cell in cells)
        )
        yield check, "telling" if telling else "steady", cells


def html(comparison: Comparison) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("hilaws.upgrade", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    found = sections.of(comparison)
    rows = list(_rows(comparison, found))
    return templates.get_template("page.html").render(
        comparison=comparison,
        environment=_environment(comparison),
        sections=found,
        rows=rows,
        counts=Counter(kind for _, kind, _ in rows),
        statuses=sections.STATUSES,
    )
