"""Whether a check got worse from one release to another, by its two results alone."""

from hilaws.blame.failures import Failure, Kind
from hilaws.report.results import Result

_RANKS = {"passed": 0, "known": 1, "failed": 2}


def failures(result: Result | None) -> list[Failure]:
    if result is None:
        return []
    return [result.failure, *result.known] if result.failure else list(result.known)


def is_wrong_answer(failure: Failure) -> bool:
    return failure.kind in (Kind.WRONG_ANSWER, Kind.GOLDEN_BEHAVIOUR)


def is_harness_crash(result: Result | None) -> bool:
    return bool(result and result.failure and result.failure.blame == "hilaws")


def is_lost(result: Result | None) -> bool:
    """Whether the check took its worker down, or hung."""
    return bool(result and result.failure and result.failure.kind in (Kind.CRASH, Kind.TIMEOUT))


def described(result: Result | None) -> str:
    """The status, and how the check fails."""
    if result is None:
        return "missing"
    if not (found := failures(result)):
        return result.status
    if any(map(is_wrong_answer, found)):
        return f"{result.status} (wrong answer)"
    return f"{result.status} ({found[0].error})"


def cases(before: Result | None, after: Result, then: bool, now: bool) -> tuple[str, ...]:
    """The cases with these outcomes. A check that `passed` or `known` on both can have some."""
    earlier = before.outcomes if before else {}
    return tuple(key for key, ok in after.outcomes.items() if (earlier.get(key), ok) == (then, now))


def new_wrong_answer(before: Result | None, after: Result) -> Failure | None:
    """A wrong answer from a check that gave none, or from a case that used to raise."""
    wrong = [failure for failure in failures(after) if is_wrong_answer(failure)]
    if not any(map(is_wrong_answer, failures(before))):
        return next(iter(wrong), None)
    raised = [_setting(f) for f in failures(before) if f.case and not is_wrong_answer(f)]
    return next((failure for failure in wrong if _setting(failure) in raised), None)


def _setting(failure: Failure) -> object:
    """What identifies a failure's case. Its key doesn't, once it holds the failing values."""
    case = failure.case
    return case and (case.sizes, case.choices, case.variant, case.eager, case.edges)


def is_worse(before: Result | None, after: Result | None) -> bool:
    """None stands for a check that the release doesn't have."""
    if after is None:
        return True
    if cases(before, after, True, False) or new_wrong_answer(before, after):
        return True
    if before is None or before.status == "undeclared":
        return after.broken
    if before.status == "inconclusive":
        return after.status == "failed"
    if not after.judged or _RANKS[after.status] > _RANKS[before.status]:
        return True
    return after.status == before.status and _passes_less(before, after)


def _passes_less(before: Result, after: Result) -> bool:
    """For plans whose cases can't be paired: fewer cases pass, and a smaller share of them."""
    then, now = sum(before.outcomes.values()), sum(after.outcomes.values())
    return now < then and now * len(before.outcomes) < then * len(after.outcomes)
