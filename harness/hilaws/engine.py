"""Running a check: its planned cases, the ledgers' verdict, and the shrinking of a failure."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from hilaws import _jax, evidence, ledger, releases, shapes
from hilaws.attempts import Attempt, attempt, on_the_control, same_cause
from hilaws.cache import ProgramCache, cache_dir
from hilaws.cases import Case
from hilaws.devices import require_devices
from hilaws.draws import shrink
from hilaws.errors import SetupError
from hilaws.options import Options
from hilaws.outline import outline
from hilaws.planning import plan
from hilaws.registry import Check
from hilaws.results import Failure, Result, Status
from hilaws.subject import Subject

SHRINK_ATTEMPTS = 16


@contextmanager
def prepared(options: Options) -> Iterator[None]:
    require_devices()
    with _jax.configured(ProgramCache(cache_dir() / "programs") if options.cache else None):
        yield


@cache
def jax_limits() -> list[ledger.Entry]:
    return ledger.load(ledger.JAX_LIMITS)


def own_entries(subject: Subject) -> list[ledger.Entry]:
    return ledger.load(Path(subject.ledger)) if subject.ledger else []


def judged(check: Check, found: Attempt, options: Options) -> Failure:
    """The failure, with its blame and the reason of the entry that knows it, if one does.

    The entries for JAX's limits describe the control's failure, so they excuse only JAX.
    """
    failure, control = found.failure, on_the_control(check, found)
    assert failure
    candidates = [(entry, failure) for entry in own_entries(check.subject)]
    if control and found.place:
        ours = failure.place.startswith(str(Path(__file__).parent)) and not found.place.hook
        said = f"{control.error}: {control.message}".splitlines()[0]
        failure = replace(failure, blame="hilaws" if ours else "jax", hook="", control=said)
        candidates += [(entry, control) for entry in jax_limits()]
    for entry, described in candidates if options.ledgers else ():
        if entry.applies(check.id, releases.running()) and entry.describes(described):
            return replace(failure, ledger=entry.reason)
    return failure


def run(check: Check, options: Options, cases: Sequence[Case] | None = None) -> Result:
    """Run `cases`, by default the planned ones, up to the first failure that isn't known."""
    result = Result(check.id, "undeclared", claim=check.law.claim, foundation=check.law.foundation)
    if check.undeclared:
        return replace(result, reason=check.undeclared)
    started, examples, ran = time.perf_counter(), 0, set()
    excused: dict[str, Failure] = {}
    failure = None
    with prepared(options):
        for case in plan(check, options.profile, options.seed) if cases is None else cases:
            found = attempt(check, case, options.accept)
            examples += found.trial.examples
            ran.add(repr((case.sizes, case.choices, case.variant)))
            if found.failure is None:
                continue
            verdict = judged(check, found, options)
            if verdict.ledger:
                excused.setdefault(verdict.ledger, verdict)
                continue
            smallest = _shrunk(check, found) if options.shrink else found
            blame = {name: getattr(verdict, name) for name in ("blame", "hook", "control")}
            failure = replace(smallest.failure or verdict, **blame)
            failure = evidence.gather(smallest.trial, failure, options)
            break
    status: Status = "failed" if failure else "known" if excused else "passed"
    if status == "passed" and not examples:
        reason = "no example could be judged: the model is nowhere finite and smooth on them"
        status, result = "inconclusive", replace(result, reason=reason)
    return replace(
        result,
        status=status,
        signatures=len(ran),
        examples=examples,
        seconds=round(time.perf_counter() - started, 3),
        failure=failure,
        known=tuple(excused.values()),
    )


def fits(check: Check, case: Case) -> bool:
    """Whether `case` is one that the check, as it is declared now, could be given."""
    op = outline(check.subject, check.op, shapes.rank_of(case.sizes))
    counts = [len(static.choices) for static in op.statics]
    return (
        case.variant in check.law.variants(op)
        and case.sizes.keys() == {*op.dims, *shapes.batch(case.variant.get("batch", 0))}
        and len(case.choices) == len(counts)
        and all(0 <= choice < count for choice, count in zip(case.choices, counts))
        and all(size % case.pieces(dim) == 0 for dim, size in case.sizes.items())
        and op.admits(case.sizes, case.choices)
        and op.admits({d: n // case.pieces(d) for d, n in case.sizes.items()}, case.choices)
    )


def replay(check: Check, case: Case, options: Options) -> Result:
    if not check.undeclared and not fits(check, case):
        raise SetupError(f"the saved case doesn't fit {check.id} as it is declared now")
    return run(check, replace(options, shrink=False), [case])


def _shrunk(check: Check, found: Attempt) -> Attempt:
    assert found.failure
    first, failed = found.failure, {repr(found.trial.case): found}
    if check.law.over != "ops":  # equal sizes could make a refused call legal
        return found

    def fails(case: Case) -> bool:
        failed[repr(case)] = attempt(check, case)
        return same_cause(failed[repr(case)].failure, first)

    return failed[repr(shrink(found.trial.case, partial(fits, check), fails, SHRINK_ATTEMPTS))]
