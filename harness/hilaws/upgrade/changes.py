"""What differs between two sides. This reads their records and runs nothing."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from hilaws.blame.failures import UNLISTED, Failure, Kind
from hilaws.declare.law import CheckId
from hilaws.report import explaining, observations
from hilaws.report.results import Result
from hilaws.upgrade import api_changes, worsening
from hilaws.upgrade.reports import Change, Side


@dataclass(frozen=True)
class Run:
    side: Side
    folder: Path  # of its observations
    unmatched: tuple[str, ...] = ()  # the patterns that select no check on this release


def between(old: Run, new: Run) -> list[Change]:
    a, b = old.side, new.side
    change = partial(Change, old=a.label, new=b.label, first_release=b.label)
    if (a.state, b.state) == ("checked", "unimportable"):
        symbol, what = api_changes.explain(b.problem, a.api, b.api) or ("import", "")
        summary = f"the subject no longer imports: {what or b.problem}"
        diff = api_changes.diff(a.api, b.api)
        return [change(symbol, "api", cause=symbol, summary=summary, diff=diff, advice=b.problem)]
    if (a.state, b.state) != ("checked", "checked"):
        return []
    before, after = ({result.id: result for result in side.results} for side in (a, b))
    still_known = {failure.ledger for result in b.results for failure in result.known}
    found: list[Change] = []
    for check in after | before:
        then, now = before.get(check), after.get(check)
        if not _comparable(then, now):
            continue
        differences: list[Change] = []
        if then and now:
            pair = _Pair(then, now, old, new, partial(change, check))
            differences = [*pair.fixed(still_known), *pair.numeric(), *pair.text()]
        if worsening.is_worse(then, now) and not _explained(now, differences):
            regression = change(check, "regression", cause="", summary="")
            found.append(_described(regression, then, now, a, b))
        found += differences
    return found


def _comparable(before: Result | None, after: Result | None) -> bool:
    """A check that crashed in these ways puts its side in doubt, and says nothing of JAX."""
    if worsening.is_harness_crash(before) or worsening.is_harness_crash(after):
        return False
    if worsening.is_lost(before):
        return False
    # A ledger's audit fails when a failure is fixed. The check that it is about has the news.
    return not any(result and result.family == "ledger" for result in (before, after))


def _explained(after: Result | None, differences: list[Change]) -> bool:
    """Whether the difference in a golden's text is the whole story of its check."""
    kinds = {change.kind for change in differences}
    only_text = after is not None and all(
        failure.kind is Kind.GOLDEN_TEXT for failure in worsening.failures(after)
    )
    return "regression" in kinds or ("text" in kinds and only_text)


def _described(
    change: Change, before: Result | None, after: Result | None, old: Side, new: Side
) -> Change:
    """A regression, with what became of its check and the failure that shows it."""
    subject = CheckId.parse(change.id).subject
    change = replace(change, before=worsening.described(before), after=worsening.described(after))
    if after is None:
        if any(result.subject == subject for result in new.results):
            summary = f"{subject}: some checks are gone"
        else:
            summary = f"{subject}: every check of it in this run is gone"
        return replace(change, cause=f"{subject}: gone", summary=summary)
    failing = tuple(key for key, passed in after.outcomes.items() if not passed)
    change = replace(change, cases=worsening.cases(before, after, True, False) or failing)
    if failure := worsening.new_wrong_answer(before, after) or _newest_failure(before, after):
        return with_failure(change, failure, old, new)
    summary = f"{subject}: no longer checked: {after.reason or 'some cases are ruled out'}"
    return replace(change, cause=summary, summary=summary, program=after.program)


def _newest_failure(before: Result | None, after: Result) -> Failure | None:
    """One of the check's failures, for choice one that it didn't have before."""
    earlier = {(f.error, f.ledger) for f in worsening.failures(before)}
    return min(
        worsening.failures(after), key=lambda f: (f.error, f.ledger) in earlier, default=None
    )


@dataclass(frozen=True)
class _Pair:
    before: Result
    after: Result
    old: Run
    new: Run
    change: Callable[..., Change]

    def _cases(self, then: bool, now: bool) -> tuple[str, ...]:
        return worsening.cases(self.before, self.after, then, now)

    def _observed(self) -> list[dict[str, observations.Observed]]:
        return [observations.load(run.folder, self.after.id) for run in (self.old, self.new)]

    @property
    def _is_golden(self) -> bool:
        return all(observations.TEXT in found for found in self._observed())

    def fixed(self, still_known: set[str]) -> Iterator[Change]:
        cases, failures = self._cases(False, True), worsening.failures(self.before)
        if (cases or (failures and self.after.status == "passed")) and not self._is_golden:
            if failures:
                reason = failures[0].ledger or failures[0].problem
            else:
                reason = "JAX could not run it"
            gone = sorted({f.ledger for f in self.before.known} - still_known)
            yield self.change(
                "fixed",
                cause=reason.splitlines()[0],
                summary=f"no longer so: {reason.splitlines()[0]}",
                program=self.after.program,
                cases=cases,
                advice="\n".join(
                    f"this ledger entry can go: {entry}"
                    for entry in gone
                    if not entry.startswith(UNLISTED)
                ),
            )

    def numeric(self) -> Iterator[Change]:
        a, b = self._observed()
        passed = self._cases(True, True)
        shared = [
            k for k in a if k in b and k.partition("-")[0] in passed and a[k].shape == b[k].shape
        ]
        ulps = {k: np.abs(a[k]["ordinal"] - b[k]["ordinal"]) for k in shared}
        if changed := [k for k in shared if ulps[k].any()]:
            subject, family, _, op = CheckId.parse(self.after.id)
            what = f"{subject}'s {'generated programs' if family == 'programs' else op}"
            relative, worst = max((observations.relative_change(a[k], b[k]), k) for k in changed)
            yield self.change(
                "numeric",
                cause=what,
                summary=f"{what}: the same inputs give other bits",
                program=self.after.program,
                cases=tuple(dict.fromkeys(k.partition("-")[0] for k in changed)),
                dtype=worst.rpartition("-")[2],
                relative=relative,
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
            subject = self.after.subject
            advice = explaining.accept_command(self.after)
            advice = (
                f"on the new release, accept it: {advice}"
                if advice
                else "nothing to do: there is a golden for the new text"
            )
            if a.partition("== hi")[0] == b.partition("== hi")[0]:
                summary = f"{subject}: jaxprs print differently, but behave the same"
                yield self.change("text", cause=subject, summary=summary, diff=diff, advice=advice)
            else:
                summary = "a type, sharding or collective changed"
                yield self.change("regression", cause=self.after.id, summary=summary, diff=diff)


def with_failure(change: Change, failure: Failure, old: Side, new: Side) -> Change:
    """A regression with the failure that shows it. It is an `api` change if that names one."""
    problem = failure.problem
    subject = CheckId.parse(change.id).subject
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


def shown_again(changes: Sequence[Change], old: Run, replay: Run) -> list[Change] | None:
    """Those of `changes` that a replay of their checks shows. None if it can't tell."""
    if replay.side.state == "unknown" or any(map(worsening.is_harness_crash, replay.side.results)):
        return None
    found = {(change.id, change.kind): change for change in between(old, replay)}
    planned = {result.id: result.outcomes.keys() for result in replay.side.results}

    def shown(change: Change) -> bool:
        if (again := found.get((change.id, change.kind))) is None:
            return False
        # Where the same cases ran, a change in some other case of the check is another change.
        shared = set(change.cases).intersection(planned.get(change.id, ()))
        return not shared or not again.cases or not shared.isdisjoint(again.cases)

    return list(filter(shown, changes))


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
        if shown is None:
            unknown.append(release)
        for i, change in enumerate(changes):
            if i not in dated and change in (shown or ()):
                dated[i] = replace(change, first_release=release, unknown_releases=tuple(unknown))
    return [
        dated.get(i) or replace(c, unknown_releases=tuple(unknown)) for i, c in enumerate(changes)
    ]
