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

from hilaws import _jax, blame, bounds, claims, evidence, ledger, observations, releases
from hilaws.attempts import Attempt, attempt, remembered, same_cause
from hilaws.cache import ProgramCache, cache_dir, machine
from hilaws.cases import Case
from hilaws.devices import require_devices
from hilaws.diagnosis import diagnosed
from hilaws.errors import SetupError
from hilaws.options import Options
from hilaws.registry import Check
from hilaws.results import UNLISTED, Failure, Result, Status
from hilaws.subject import Subject
from hilaws.trial import forget_programs

# JAX keeps each program that runs eagerly, at about a megabyte each.
CHECKS_PER_CLEARING = 100
# Tracing allocates so much that Python's default, 700 to 2,000, costs a tenth of a warm run.
ALLOCATIONS_PER_COLLECTION = 50_000
_CHECKS_RUN = itertools.count(1)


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


def judged(check: Check, found: Attempt, options: Options) -> Failure | str:
    """The failure with its blame, and why it is known if it is. Or why it is nobody's fault."""
    failure = found.failure
    assert failure
    if found.place and found.place.in_judging:
        return replace(failure, blame="hilaws", hook="", primitive="")
    if options.ledgers and (reason := _listed(own_entries(check.subject), check, failure)):
        failure = replace(failure, ledger=reason)
    elif excuse := blame.unclaimed(check, found):
        return excuse
    proof = blame.proof_against_jax(check, found)
    listed = proof and _listed(jax_limits(), check, proof)
    if not (failure.ledger or listed) and (excuse := blame.impossible(check, found)):
        return excuse
    if not proof:
        return failure
    said = f"{proof.error}: {proof.message}".splitlines()[0]
    failure = replace(failure, blame="jax", hook="", primitive="", control=said)
    if found.place and found.place.in_harness and not found.place.hook:
        return replace(failure, blame="hilaws")
    if failure.ledger or not options.ledgers:
        return failure
    if listed:
        return replace(failure, ledger=listed)
    if releases.running() > releases.SUPPORTED[-1]:
        advice = (
            f"JAX {releases.running()} is newer than hilaws knows, which is up to "
            f"{releases.SUPPORTED[-1]}: upgrade hilaws, or list this in the subject's ledger"
        )
        return replace(failure, advice=advice)
    if options.strict:
        return replace(failure, advice="no ledger names this fault of JAX's: list it in one")
    what = proof.error if proof.place else "a wrong answer"
    where = f" at {proof.place}" if proof.place else ""
    return replace(failure, ledger=f"{UNLISTED}: {what}{where}")


def _listed(entries: list[ledger.Entry], check: Check, failure: Failure) -> str:
    """The reason of the first entry that describes the failure."""
    release = releases.running()
    return next(
        (x.reason for x in entries if x.applies(check.id, release) and x.describes(failure)), ""
    )


def run(
    check: Check, options: Options, cases: Sequence[Case] | None = None, limit: int | None = None
) -> Result:
    """Run `cases`, by default the planned ones, up to the first failure that isn't known."""
    if next(_CHECKS_RUN) % CHECKS_PER_CLEARING == 0:
        forget_programs()
        jax.clear_caches()
    started, examples, ran = time.perf_counter(), 0, set()
    known: dict[tuple[str, str], Failure] = {}
    outcomes: dict[str, bool] = {}
    observed: dict[str, Any] = {}
    failure, program, compared = None, "", False
    with prepared(options):
        reason = check.undeclared
        if not reason and check.runs_own_claims:
            claims.require_assertions(check.id)
        planned = () if reason else check.cases(options)[:limit] if cases is None else cases
        for case in (case for case in planned if not options.only or case.key in options.only):
            found = attempt(check, case, options.accept)
            if options.record:
                outcomes[case.key] = found.failure is None
                observed |= found.trial.observations()
            examples, program = examples + found.trial.examples, program or found.trial.program
            verdict = found.failure and judged(check, found, options)
            if excuse := found.inapplicable or (isinstance(verdict, str) and verdict):
                reason = excuse
                continue
            assert not isinstance(verdict, str)
            compared |= found.trial.compared
            ran.add(repr((case.sizes, case.choices, case.variant)))
            if verdict and verdict.ledger:
                kind = verdict.ledger, verdict.error
                known.setdefault(kind, evidence.described(found.trial, verdict))
            elif verdict:
                failure = _reported(check, found, verdict, options)
                break
    if options.record:
        observations.save(options.record, check.id, observed)
    status: Status = "failed" if failure else "known" if known else "passed"
    if status == "passed" and not examples:
        status, reason = _unjudged(check, reason, compared)
    return Result(
        check.id,
        status,
        signatures=len(ran),
        examples=examples,
        seconds=round(time.perf_counter() - started, 3),
        claim=check.law.claim,
        reason=reason if reason and status in ("undeclared", "inconclusive") else "",
        program=program,
        foundation=check.law.foundation,
        failure=failure,
        known=tuple(known.values()),
        outcomes=outcomes,
    )


def _unjudged(check: Check, excuse: str | None, compared: bool) -> tuple[Status, str]:
    """The status of a check that judged no example, and the reason."""
    if excuse:
        return "undeclared", excuse
    if compared:
        return "inconclusive", "no example could be judged: the model is nowhere finite and smooth"
    if check.is_generic:
        return "undeclared", "the op has nothing that this law compares"
    return "inconclusive", "the law asserted nothing: it must reach an assertion in t.holds"


def replay(check: Check, case: Case, options: Options) -> Result:
    with prepared(options):
        if not check.undeclared:
            if not check.fits(case):
                raise SetupError(f"the saved case doesn't fit {check.id} as it is declared now")
            bounds.require_modest(check, case)
    return run(check, replace(options, shrink=False), [case])


def _reported(check: Check, found: Attempt, verdict: Failure, options: Options) -> Failure:
    """The failure at its smallest, with its case and script saved."""
    case = found.trial.case
    if options.shrink:
        smallest = check.shrink(case, lambda x: same_cause(remembered(check, x).failure, verdict))
        if smallest != case and _stands(check, remembered(check, smallest), verdict, options):
            case, found = smallest, remembered(check, smallest)
    assert found.failure
    if verdict.blame == "type":
        failure = diagnosed(check, found)
    else:
        kept = ("blame", "hook", "primitive", "control", "advice")
        failure = replace(found.failure, **{name: getattr(verdict, name) for name in kept})
        failure = replace(
            failure, cause=f"{failure.error} at {failure.place or failure.program or check.id}"
        )
    return evidence.gather(found.trial, replace(failure, case=case), options)


def _stands(check: Check, smaller: Attempt, verdict: Failure, options: Options) -> bool:
    """Whether a smaller program is no known failure, and no one else's: its case must replay."""
    if check.law.over != "programs":
        return True
    again = judged(check, smaller, options)
    return isinstance(again, Failure) and (again.blame, again.ledger) == (verdict.blame, "")
