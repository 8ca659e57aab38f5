"""What differs between two sides. This reads their records and runs nothing."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hilaws import explaining, observations
from hilaws.results import Result
from hilaws.upgrade import api_changes
from hilaws.upgrade.reports import Change, Side


@dataclass(frozen=True)
class Run:
    side: Side
    folder: Path  # of its observations


def between(old: Run, new: Run) -> list[Change]:
    a, b = old.side, new.side
    change = partial(Change, old=a.label, new=b.label, first_release=b.label)
    if (a.state, b.state) == ("checked", "unimportable"):
        symbol, what = api_changes.explain(b.problem, a.api, b.api) or ("import", "")
        summary = f"the subject no longer imports: {what or b.problem}"
        diff = api_changes.diff(a.api, b.api)
        return [change(symbol, "api", cause=symbol, summary=summary, diff=diff, advice=b.problem)]
    before = {result.id: result for result in a.results}
    still_known = {failure.ledger for result in b.results for failure in result.known}
    found: list[Change] = []
    for result in b.results:
        if result.id in before:
            pair = _Pair(before[result.id], result, old, new, partial(change, result.id))
            found += [*pair.regression(), *pair.fixed(still_known), *pair.numeric(), *pair.text()]
    return found


@dataclass(frozen=True)
class _Pair:
    before: Result
    after: Result
    old: Run
    new: Run
    change: Callable[..., Change]

    def _cases(self, then: bool, now: bool) -> tuple[str, ...]:
        """The cases with these outcomes. A check that `passed` or `known` on both can have some."""
        outcomes = self.after.outcomes.items()
        return tuple(k for k, ok in outcomes if (self.before.outcomes.get(k), ok) == (then, now))

    def _observed(self) -> list[dict[str, Any]]:
        return [observations.load(run.folder, self.after.id) for run in (self.old, self.new)]

    @property
    def _is_golden(self) -> bool:
        return all(observations.TEXT in found for found in self._observed())

    def regression(self) -> Iterator[Change]:
        cases = self._cases(True, False)
        lost = self.after.broken and not self.before.broken and not self.after.outcomes
        unjudged = (self.before.status, self.after.status) == ("passed", "inconclusive")
        if (
            (cases and not self._is_golden) or lost or unjudged
        ) and "/ledger." not in self.after.id:
            change = self.change(
                "regression", cause=self.after.id, summary=self.after.reason, cases=cases
            )
            yield with_failure(change, self.after, self.old.side, self.new.side)

    def fixed(self, still_known: set[str]) -> Iterator[Change]:
        if (cases := self._cases(False, True)) and not self._is_golden:
            failure = self.before.failure or next(iter(self.before.known), None)
            reason = (
                (failure.ledger or f"{failure.error}: {failure.message}")
                if failure
                else "JAX could not run it"
            )
            gone = sorted({f.ledger for f in self.before.known} - still_known)
            yield self.change(
                "fixed",
                cause=reason.splitlines()[0],
                summary=f"no longer so: {reason.splitlines()[0]}",
                program=self.after.program,
                cases=cases,
                advice="\n".join(f"this ledger entry can go: {entry}" for entry in gone),
            )

    def numeric(self) -> Iterator[Change]:
        a, b = self._observed()
        passed = self._cases(True, True)
        shared = [
            k for k in a if k in b and k.partition("-")[0] in passed and a[k].shape == b[k].shape
        ]
        ulps = {k: np.abs(a[k] - b[k]) for k in shared}
        if changed := [k for k in shared if ulps[k].any()]:
            subject, law, op = self.after.id.split("/")
            what = f"{subject}: {'generated programs' if law.startswith('programs.') else op}"
            yield self.change(
                "numeric",
                cause=what,
                summary=f"{what}: the same inputs give other bits",
                program=self.after.program,
                cases=tuple(k.partition("-")[0] for k in changed),
                values=sum(x.size for x in ulps.values()),
                changed_values=sum(int(np.count_nonzero(x)) for x in ulps.values()),
                max_ulps=max(int(ulps[k].max()) for k in changed),
            )

    def text(self) -> Iterator[Change]:
        a, b = (str(found.get(observations.TEXT, "")) for found in self._observed())
        if a and b and a != b:
            labels = self.old.side.label, self.new.side.label
            diff = "\n".join(
                difflib.unified_diff(a.splitlines(), b.splitlines(), *labels, lineterm="", n=1)
            )
            subject = self.after.id.partition("/")[0]
            advice = explaining.accept_command(self.after)
            advice = (
                f"on the new release, accept it: {advice}"
                if advice
                else "its golden is accepted already"
            )
            if a.partition("== hi")[0] == b.partition("== hi")[0]:
                summary = f"{subject}: jaxprs print differently, but behave the same"
                yield self.change("text", cause=subject, summary=summary, diff=diff, advice=advice)
            else:
                summary = "a type, sharding or collective changed"
                yield self.change("regression", cause=self.after.id, summary=summary, diff=diff)


def with_failure(change: Change, result: Result, old: Side, new: Side) -> Change:
    """A regression with the failure that shows it. It is an `api` change if that names one."""
    failure = result.failure or next(iter(result.known), None)
    if failure is None:
        return replace(change, program=result.program)
    problem = f"{failure.error}: {failure.message}"
    subject = result.id.partition("/")[0]
    cause = f"{failure.error} at {failure.place}" if failure.place else f"{subject}: {failure.hook}"
    change = replace(
        change,
        failure=failure,
        program=failure.program,
        cause=cause,
        summary=problem.splitlines()[0],
    )
    if (
        failure.place
        and failure.blame != "jax"
        and (named := api_changes.explain(problem, old.api, new.api))
    ):
        diff = api_changes.diff(old.api, new.api)
        return replace(change, kind="api", cause=named[0], summary=named[1], diff=diff)
    return change


def first_releases(
    changes: Sequence[Change],
    releases: Sequence[str],
    shown_by: Callable[[str, list[Change]], list[Change] | None],
) -> list[Change]:
    """Date each change by the first of `releases`, oldest first, that shows it.

    `shown_by` gives None for a release that is unknown. This is no bisection, because a
    change can come, go and come back.
    """
    dated: dict[int, Change] = {}
    unknown: list[str] = []
    for release in releases:
        if not (left := [c for i, c in enumerate(changes) if i not in dated]):
            break
        shown = shown_by(release, left)
        unknown += [release] * (shown is None)
        for i, change in enumerate(changes):
            if i not in dated and change in (shown or ()):
                dated[i] = replace(change, first_release=release, unknown_releases=tuple(unknown))
    return [
        dated.get(i) or replace(c, unknown_releases=tuple(unknown)) for i, c in enumerate(changes)
    ]
