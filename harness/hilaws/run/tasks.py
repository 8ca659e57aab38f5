"""What a run does for its subjects: their checks, and the audits of their goldens and ledgers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hilaws import releases
from hilaws.blame import ledger
from hilaws.blame.failures import Failure, Kind
from hilaws.declare.law import CheckId
from hilaws.declare.subject import Subject
from hilaws.errors import SetupError
from hilaws.laws import goldens
from hilaws.laws.checks import Check, OpCheck
from hilaws.processes import SCOUT
from hilaws.programs.checks import sweep
from hilaws.report.results import Result
from hilaws.run import engine
from hilaws.run.catalogue import checks, find
from hilaws.run.options import Options

Sources = Mapping[Subject, str]  # each subject, and where a saved case can import it from


@dataclass(frozen=True)
class Task:
    """What a worker is given at a time. It returns None if it has nothing to report."""

    id: str
    run: Callable[[], Result | None]
    check: Check | None = None


def tasks(sources: Sources, options: Options, beside: Subject | None = None) -> list[Task]:
    """The tasks that `options` select, in order. Of a subject `beside` these, only the sweep."""
    names = [subject.name for subject in sources]
    if twice := {name for name in names if names.count(name) > 1}:
        raise SetupError(f"two subjects are named {twice.pop()!r}")
    found = [task for pair in sources.items() for task in _tasks(*pair, options)]
    if beside:
        found += [_task(check, beside.name, options) for check in sweep(beside)]
    ids = {task.id: CheckId.parse(task.id) for task in found}
    for pattern in options.laws:
        if not any(x.matches(pattern) for x in ids.values()):
            raise SetupError(f"no check matches {pattern!r}; `hilaws laws` lists the laws")
    if options.laws:
        found = [task for task in found if any(map(ids[task.id].matches, options.laws))]
    else:
        found = [task for task in found if ids[task.id].law not in options.profile.omits]
    if beside and all(ids[task.id].subject == beside.name for task in found):
        raise SetupError(
            f"no check of {', '.join(names)} matches {options.laws[0]!r}, only the control's do; "
            "to run those, name `control` as a subject"
        )
    index, count = options.shard
    found = [task for task in found if options.only is None or task.id in options.only]
    found = found[index - 1 :: count]
    return [*_scouts(found, sources, options), *found] if options.fail_fast else found


def _scouts(found: Sequence[Task], sources: Sources, options: Options) -> Iterator[Task]:
    """For a run that stops at its first failure: one case of each law, before any whole plan.

    Most faults show in a check's first case, and most of those under a foundation law.
    """

    def scout(check: Check) -> Result | None:
        result = engine.run(check, options, sources[check.subject], limit=1)
        return result if result.failure else None  # one case is no ground for any other status

    ahead = [task.check for task in found if isinstance(task.check, OpCheck)]
    for check in sorted(ahead, key=lambda check: not check.law.foundation):
        yield Task(check.id + SCOUT, partial(scout, check))


def _task(check: Check, source: str, options: Options) -> Task:
    return Task(check.id, partial(engine.run, check, options, source), check)


def _tasks(subject: Subject, source: str, options: Options) -> Iterator[Task]:
    yield from (_task(check, source, options) for check in checks(subject))
    if subject.golden_dir:
        name = f"{subject.name}/sharding.goldens_are_used/folder"
        yield Task(name, partial(_audit_goldens, name, subject))
    for number, entry in enumerate(ledger.own_entries(subject), 1):
        if subject.given and not subject.given.is_the_call_of(entry.saved.call):
            continue  # many calls can share a ledger
        name = f"{subject.name}/ledger.entry_still_fails/{number}"
        yield Task(name, partial(_audit_entry, name, subject, entry, options))


def _verdict(name: str, claim: str, problem: str) -> Result:
    failure = Failure(Kind.STALE.value, problem, blame="unknown") if problem else None
    return Result(name, "failed" if problem else "passed", claim=claim, failure=failure)


def _audit_goldens(name: str, subject: Subject) -> Result:
    unused = ", ".join(map(str, goldens.unused(subject)))
    problem = unused and f"no Golden uses {unused}: declare it again, or delete it"
    return _verdict(name, "Every golden file belongs to a declared program.", problem)


def _audit_entry(name: str, subject: Subject, entry: ledger.Entry, options: Options) -> Result:
    if not entry.covers(releases.running()):
        return Result(name, "undeclared", reason="the ledger entry is for other releases")
    check = find(subject, entry.saved.check)
    if not check or check.undeclared or not entry.applies(check.id):
        problem = f"it matches nothing: its case is for {entry.saved.check}"
    else:
        bare = replace(options, ledgers=False, failures=None, only=None, record="")
        failure = engine.replay(check, entry.saved, bare).failure
        if failure is None:
            problem = "its case passes now: delete the entry, or narrow its 'jax' range"
        else:
            problem = (
                "" if entry.describes(failure) else f"its case now fails with {failure.problem}"
            )
    problem = problem and f"the entry {entry.reason!r} is stale, for {problem}"
    return _verdict(name, "A ledger entry's saved case fails as the entry says.", problem)
