"""All that a run does for a subject: its checks, and the audits of its goldens and ledger."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hilaws import engine, goldens, ledger, releases
from hilaws.catalogue import checks, find
from hilaws.errors import SetupError
from hilaws.jobs import SCOUT
from hilaws.options import Options, Profile
from hilaws.registry import Check, selects
from hilaws.results import Failure, Result
from hilaws.subject import Subject


@dataclass(frozen=True)
class Task:
    id: str
    run: Callable[[Options], Result | None]  # None if it has nothing to report
    subject: Any
    check: Check | None = None


def tasks(
    subjects: Sequence[Subject], profile: Profile, patterns: Sequence[str] = ()
) -> list[Task]:
    for subject in subjects:
        if not isinstance(subject, Subject):
            raise SetupError(f"expected a hilaws.Subject, but got {subject!r}")
        if sum(other.name == subject.name for other in subjects) > 1:
            raise SetupError(f"two subjects are named {subject.name!r}")
    found = [task for subject in subjects for task in _tasks(subject)]
    for pattern in patterns:
        if not any(selects(pattern, task.id) for task in found):
            raise SetupError(f"no check matches {pattern!r}; `hilaws laws` lists the laws")
    if patterns:
        return [task for task in found if any(selects(p, task.id) for p in patterns)]
    return [task for task in found if not any(selects(law, task.id) for law in profile.omits)]


def with_scouts(found: Sequence[Task]) -> list[Task]:
    """For a run that stops at its first failure: one case of each law, before any whole plan.

    Most faults show in a check's first case, and most of those under a foundation law.
    """
    ahead = [task.check for task in found if task.check and task.check.law.over != "programs"]
    ahead.sort(key=lambda check: not check.law.foundation)
    return [*(Task(c.id + SCOUT, partial(_scout, c), c.subject) for c in ahead), *found]


def _scout(check: Check, options: Options) -> Result | None:
    result = engine.run(check, options, limit=1)
    return result if result.failure else None  # one case is no ground for any other status


def _tasks(subject: Subject) -> Iterator[Task]:
    for check in checks(subject):
        yield Task(check.id, partial(engine.run, check), subject, check)
    if subject.golden_dir:
        name = f"{subject.name}/sharding.goldens_are_used/folder"
        yield Task(name, partial(_audit_goldens, name, subject), subject)
    for number, entry in enumerate(engine.own_entries(subject), 1):
        name = f"{subject.name}/ledger.entry_still_fails/{number}"
        yield Task(name, partial(_audit_entry, name, subject, entry), subject)


def _verdict(name: str, claim: str, problem: str) -> Result:
    failure = Failure("Stale", problem, blame="unknown") if problem else None
    return Result(name, "failed" if problem else "passed", claim=claim, failure=failure)


def _audit_goldens(name: str, subject: Subject, options: Options) -> Result:
    unused = ", ".join(map(str, goldens.unused(subject)))
    problem = unused and f"no Golden uses {unused}: declare it again, or delete it"
    return _verdict(name, "Every golden file belongs to a declared program.", problem)


def _audit_entry(name: str, subject: Subject, entry: ledger.Entry, options: Options) -> Result:
    if not entry.covers(releases.running()):
        return Result(name, "undeclared", reason="the ledger entry is for other releases")
    check = find(subject, entry.saved.check)
    if not check or check.undeclared or not entry.applies(check.id, releases.running()):
        problem = f"it matches nothing: its case is for {entry.saved.check}"
    else:
        bare = replace(options, ledgers=False, failures=None)
        failure = engine.replay(check, entry.saved, bare).failure
        if failure is None:
            problem = "its case passes now: delete the entry, or narrow its 'jax' range"
        elif not entry.describes(failure):
            problem = f"its case now fails with {failure.error}: {failure.message}"
        else:
            problem = ""
    problem = problem and f"the entry {entry.reason!r} is stale, for {problem}"
    return _verdict(name, "A ledger entry's saved case fails as the entry says.", problem)
