"""Running a check: its planned cases, the ledgers' verdict, and the shrinking of a failure."""

import gc
import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jax

from hilaws import _jax, evidence, ledger, observations, releases
from hilaws.attempts import Attempt, attempt, on_the_control, remembered, ruled_out, same_cause
from hilaws.cache import ProgramCache, cache_dir, machine
from hilaws.cases import Case
from hilaws.devices import require_devices
from hilaws.errors import SetupError
from hilaws.options import Options
from hilaws.registry import Check
from hilaws.results import Failure, Result, Status
from hilaws.subject import Subject
from hilaws.trial import forget_programs

# JAX keeps each program that runs eagerly, at about a megabyte each.
CHECKS_PER_CLEARING = 100
# Tracing allocates so much that Python's default, 700 to 2,000, costs a tenth of a warm run.
ALLOCATIONS_PER_COLLECTION = 50_000
_CHECKS_RUN = itertools.count(1)
_NOTHING_JUDGED = "no example could be judged: the model is nowhere finite and smooth on them"


@contextmanager
def prepared(options: Options) -> Iterator[None]:
    require_devices()
    store = ProgramCache(cache_dir() / "programs" / machine()) if options.cache else None
    thresholds = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    try:
        with _jax.configured(store):
            yield
    finally:
        gc.set_threshold(*thresholds)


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


def run(
    check: Check, options: Options, cases: Sequence[Case] | None = None, limit: int | None = None
) -> Result:
    """Run `cases`, by default the planned ones, up to the first failure that isn't known."""
    if next(_CHECKS_RUN) % CHECKS_PER_CLEARING == 0:
        forget_programs()
        jax.clear_caches()
    started, examples, ran = time.perf_counter(), 0, set()
    known: dict[str, Failure] = {}
    outcomes: dict[str, bool] = {}
    observed: dict[str, Any] = {}
    failure, program = None, ""
    with prepared(options):
        reason = check.undeclared
        planned = () if reason else check.cases(options)[:limit] if cases is None else cases
        for case in (case for case in planned if not options.only or case.key in options.only):
            found = attempt(check, case, options.accept)
            if options.record:
                outcomes[case.key] = found.failure is None
                observed |= found.trial.observations()
            examples, program = examples + found.trial.examples, program or found.trial.program
            verdict = found.failure and judged(check, found, options)
            if verdict and not verdict.ledger and (excuse := ruled_out(check, found)):
                reason = excuse
                continue
            ran.add(repr((case.sizes, case.choices, case.variant)))
            if verdict and verdict.ledger:
                known.setdefault(verdict.ledger, evidence.described(found.trial, verdict))
            elif verdict:
                failure = _reported(check, found, verdict, options)
                break
    if options.record:
        observations.save(options.record, check.id, observed)
    status: Status = "failed" if failure else "known" if known else "passed"
    if status == "passed" and not examples:
        status = "undeclared" if reason else "inconclusive"
    return Result(
        check.id,
        status,
        signatures=len(ran),
        examples=examples,
        seconds=round(time.perf_counter() - started, 3),
        claim=check.law.claim,
        reason={"undeclared": reason or "", "inconclusive": _NOTHING_JUDGED}.get(status, ""),
        program=program,
        foundation=check.law.foundation,
        failure=failure,
        known=tuple(known.values()),
        outcomes=outcomes,
    )


def replay(check: Check, case: Case, options: Options) -> Result:
    with prepared(options):
        if not check.undeclared and not check.fits(case):
            raise SetupError(f"the saved case doesn't fit {check.id} as it is declared now")
    return run(check, replace(options, shrink=False), [case])


def _reported(check: Check, found: Attempt, verdict: Failure, options: Options) -> Failure:
    """The failure at its smallest, with its case and script saved."""
    case = found.trial.case
    if options.shrink:
        smallest = check.shrink(case, lambda x: same_cause(remembered(check, x).failure, verdict))
        if smallest != case:
            case, found = smallest, remembered(check, smallest)
    blame = {name: getattr(verdict, name) for name in ("blame", "hook", "control")}
    failure = replace(found.failure or verdict, case=case, **blame)
    return evidence.gather(found.trial, failure, options)
