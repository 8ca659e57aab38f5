"""Running a check: its planned cases, the verdict on each failure, and its shrinking."""

import gc
import itertools
import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from hilaws import _jax
from hilaws.arrays import Stack
from hilaws.blame.diagnosis import diagnosed
from hilaws.blame.failures import Failure
from hilaws.blame.outcomes import Outcome, outcome_of, remembered
from hilaws.blame.verdicts import judged
from hilaws.errors import SetupError
from hilaws.execute.cache import ProgramCache, cache_dir, machine
from hilaws.execute.devices import require_devices
from hilaws.execute.graphs import forget_programs
from hilaws.generate.cases import Case
from hilaws.generate.shrinking import plainer_values, shrink
from hilaws.laws import claims
from hilaws.laws.base_trial import BaseTrial
from hilaws.laws.checks import Check
from hilaws.report import observations, saving
from hilaws.report.results import NOTHING_TO_COMPARE, Result, Status
from hilaws.run import reach
from hilaws.run.options import Options

# JAX keeps each program that runs eagerly, at about a megabyte each.
CHECKS_PER_CLEARING = 100
# Tracing allocates so much that Python's default, 700 to 2,000, costs a tenth of a warm run.
ALLOCATIONS_PER_COLLECTION = 50_000
# A planned array has up to 2**16 elements before its batch axes, and up to 512 examples.
MAX_ARRAY = 2**23
MAX_ARRAY_IN_ALL_EXAMPLES = 2**26
MAX_STEPS = 2**36  # an op may loop over all of its dimensions at once, as a matmul does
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


def run(
    check: Check,
    options: Options,
    source: str = "",
    cases: Sequence[Case] | None = None,
    limit: int | None = None,
) -> Result:
    """Run `cases`, by default the planned ones, up to the first failure that isn't known."""
    if next(_CHECKS_RUN) % CHECKS_PER_CLEARING == 0:
        forget_programs()
        jax.clear_caches()
    started, only = time.perf_counter(), (options.only or {}).get(check.id)
    trials: list[BaseTrial] = []
    known: dict[tuple[str, str], Failure] = {}
    outcomes: dict[str, bool] = {}
    excuses: dict[str, None] = {}
    failure, signatures = None, set()
    reach.watch()
    with prepared(options):
        if excuse := check.undeclared:
            cases = []
        elif check.law.own or "conditions" in check.law.needs:
            claims.require_assertions(check.id)
        planned = check.cases(options.profile, options.seed)[:limit] if cases is None else cases
        for case in (case for case in planned if not only or case.key in only):
            found = outcome_of(check, case, options.accept)
            trials.append(found.trial)
            outcomes[case.key] = found.failure is None
            verdict = found.failure and judged(check, found, options.ledgers, options.strict)
            if isinstance(verdict, str) or found.inapplicable:
                excuse = str(verdict or found.inapplicable)
                excuses[excuse] = None
                continue
            signatures.add(repr((case.sizes, case.choices, case.variant)))
            if verdict and verdict.ledger:
                known.setdefault((verdict.ledger, verdict.error), verdict)
            elif verdict:
                failure = _reported(check, found, verdict, options, source)
                break
    if options.record:
        observations.save(Path(options.record), check.id, _observed(trials))
    examples = sum(trial.examples for trial in trials)
    status: Status = "failed" if failure else "known" if known else "passed"
    reason = "\n".join(excuses) if check.law.over == "ops" and status != "failed" else ""
    if status == "passed" and not examples:
        status, reason = _unjudged(check, reason or excuse, trials)
    reached, defined = ((), ()) if limit else reach.news()  # a scout's result may be dropped
    return Result(
        check.id,
        status,
        signatures=len(signatures),
        examples=examples,
        seconds=round(time.perf_counter() - started, 3),
        claim=check.law.claim,
        reason=reason,
        program=trials[0].program if trials else "",
        foundation=check.law.foundation,
        failure=failure,
        known=tuple(known.values()),
        outcomes=outcomes if options.record else {},
        reached=reached,
        defined=() if check.subject.given else defined,  # one call is no test of a whole module
    )


def _observed(trials: list[BaseTrial]) -> dict[str, Stack]:
    """What the cases computed, for comparing releases."""
    found: dict[str, Stack] = {}
    for trial in trials:
        inputs = jax.tree.leaves(trial.reproduction.samples.inputs) if trial.reproduction else []
        found |= observations.of_case(trial.case.key, inputs, trial.outputs)
        if trial.text:
            found[observations.TEXT] = np.array(trial.text)
    return found


def _unjudged(check: Check, excuse: str | None, trials: list[BaseTrial]) -> tuple[Status, str]:
    """The status of a check that judged no example, and the reason."""
    if excuse:
        return "undeclared", excuse
    if any(trial.compared for trial in trials):
        if check.subject.given:
            return "undeclared", "the op has nothing finite that this law compares"
        return "inconclusive", "no example could be judged: the model is nowhere finite and smooth"
    if check.is_generic:
        return "undeclared", NOTHING_TO_COMPARE
    return "inconclusive", "the law asserted nothing: it must reach an assertion in t.holds"


def replay(check: Check, case: Case, options: Options) -> Result:
    with prepared(options):
        if not check.undeclared:
            if not check.fits(case):
                raise SetupError(f"the saved case doesn't fit {check.id} as it is declared now")
            _require_modest(check.trial(case))
    return run(check, replace(options, shrink=False), case.source, [case])


def _reported(
    check: Check, found: Outcome, verdict: Failure, options: Options, source: str
) -> Failure:
    """The failure at its simplest, with its case and script saved."""
    case = found.trial.case
    if options.shrink:
        simplest = _simplest(check, case, verdict)
        # A simpler program may be a known failure, or someone else's. Its case must replay.
        if simplest != case and check.law.over == "programs":
            again = judged(check, remembered(check, simplest), options.ledgers, options.strict)
            if isinstance(again, str) or (again.blame, again.ledger) != (verdict.blame, ""):
                simplest = case
        if simplest != case:
            case, found = simplest, remembered(check, simplest)
    failure = replace(diagnosed(check, found, verdict), case=_sourced(case, check, source))
    return saving.saved(found.trial, failure, options.failures)


def _sourced(case: Case, check: Check, source: str) -> Case:
    given = check.subject.given
    return replace(case, source=source, call=case.call or (given.saved if given else {}))


def _simplest(check: Check, case: Case, verdict: Failure) -> Case:
    """First its sizes or its program shrink, and then the values of the example that fails."""
    case = shrink(case, check.simpler, lambda form: remembered(check, form).fails_like(verdict))
    found = remembered(check, case)
    failure, trial = found.failure, found.trial
    if not (failure and trial.reproduction and trial.reproduction.own):
        return case
    if found.wrong_values and not trial.reproduction.wrong:  # a bias lies in no one example
        return case

    def first_example_fails(form: Case) -> bool:
        other = remembered(check, form)
        if not (other.failure and other.trial.reproduction and other.fails_like(failure)):
            return False
        # Where no oracle vouches for the values, another breach may be one that zeros excuse.
        same = other.wrong_values or _words(other.failure) == _words(failure)
        return same and other.trial.reproduction.row == 0

    def plainer(now: Case) -> Iterator[Case]:
        return (form for form in plainer_values(now) if trial.sampler.admits(form, now))

    pinned = saving.with_failing_example(case, trial)
    plainest = shrink(pinned, plainer, first_example_fails)
    return case if plainest == pinned else plainest


def _words(failure: Failure) -> list[str]:
    return re.findall(r"[A-Za-z_]{4,}", failure.message)


def _require_modest(trial: BaseTrial) -> None:
    """Refuse a case that fits its check, but would exhaust the machine. This draws no values."""
    case, batch = trial.case, math.prod(trial.batch)
    for call in trial.graph.calls:
        shapes = list(call.shapes)
        with suppress(Exception):  # the type doesn't trace, which is for the replay to report
            shapes += [leaf.shape for leaf in call.result_leaves]
        largest = batch * max(map(math.prod, shapes), default=1)
        steps = batch * math.prod(call.sizes.values()) * case.examples
        for what, size, limit in [
            ("elements in one array", largest, MAX_ARRAY),
            ("elements over its examples", largest * case.examples, MAX_ARRAY_IN_ALL_EXAMPLES),
            ("as the product of its sizes and examples", steps, MAX_STEPS),
        ]:
            if size > limit:
                raise SetupError(f"the case is too large: {size:,} {what}; the limit is {limit:,}")
