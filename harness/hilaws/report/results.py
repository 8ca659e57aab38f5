"""What a run found. Plain data, so that it can cross processes and go into reports."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from hilaws.blame.failures import Failure
from hilaws.declare.law import FAMILIES, CheckId
from hilaws.storage import files

REPORT_FORMAT = 1
Status = Literal["passed", "failed", "known", "undeclared", "inconclusive"]
STATUSES: tuple[Status, ...] = ("passed", "failed", "known", "undeclared", "inconclusive")
NOTHING_TO_COMPARE = "the op has nothing that this law compares"


@dataclass(frozen=True)
class Result:
    id: str
    status: Status
    signatures: int = 0
    examples: int = 0
    seconds: float = 0.0
    claim: str = ""
    reason: str = ""  # why it, or some of its cases, got no verdict: a line for each
    program: str = ""
    foundation: bool = False
    failure: Failure | None = None
    known: tuple[Failure, ...] = ()
    # For comparing releases: whether each case passed, by its key.
    outcomes: dict[str, bool] = field(default_factory=dict)
    # The user's primitives and hooks: those that this check was the first in its process to
    # reach, and all those of the modules that it was the first to meet.
    reached: tuple[str, ...] = ()
    defined: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        return CheckId.parse(self.id).subject

    @property
    def family(self) -> str:
        return CheckId.parse(self.id).family

    @property
    def reasons(self) -> list[str]:
        return self.reason.splitlines()

    @property
    def judged(self) -> bool:
        return self.status not in ("undeclared", "inconclusive")

    @property
    def broken(self) -> bool:
        return self.status in ("failed", "inconclusive")


def in_order(results: Iterable[Result]) -> list[Result]:
    """By subject, and then with the laws that others rest on first."""

    def rank(result: Result) -> tuple[str, int, bool, str]:
        position = (*FAMILIES, result.family).index(result.family)
        return result.subject, position, not result.foundation, result.id

    return sorted(results, key=rank)


@dataclass(frozen=True, kw_only=True)
class Report:
    format: int = REPORT_FORMAT
    jax: str
    seed: int = 0
    profile: str = ""
    shard: tuple[int, int] = (1, 1)  # this run's share of the checks: the first of the second
    subjects: tuple[str, ...] = ()  # as the command line named them
    laws: tuple[str, ...] = ()  # the patterns that selected the checks
    results: list[Result]

    @property
    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.broken]

    @property
    def unchecked(self) -> list[str]:
        """The subjects that had checks to run, and on which none reached a verdict.

        The control runs beside other subjects unasked, so it counts only when it is alone.
        A shard holds too few of a subject's checks to tell, and leaves that to the merge.
        """
        if self.shard[1] > 1:
            return []
        of_laws = [result for result in self.results if result.family in FAMILIES]
        names = {result.subject for result in of_laws}
        judged = {result.subject for result in of_laws if result.judged}
        return sorted((names - {"control"} or names) - judged)

    @property
    def checked_nothing(self) -> bool:
        """Whether nothing was checked, at all or of one of the subjects."""
        return bool(self.unchecked) or not any(result.judged for result in self.results)

    @property
    def ok(self) -> bool:
        return not self.failures and not self.checked_nothing

    @property
    def exit_status(self) -> int:
        """2 if hilaws itself is at fault for all that broke: that is no verdict on a type."""
        if self.ok:
            return 0
        blames = {result.failure and result.failure.blame for result in self.failures}
        return 2 if blames == {"hilaws"} else 1

    @property
    def reasons(self) -> list[str]:
        """Why checks are `known` or `undeclared`, with how many each reason accounts for."""
        known = Counter(why for x in self.results for why in {f.ledger for f in x.known})
        each = [
            (x, f"{x.subject}: {why}") for x in self.results if not x.broken for why in x.reasons
        ]
        whole = Counter(why for x, why in each if not x.judged)
        partly = Counter(why for x, why in each if why not in whole)
        found = {"known": known, "undeclared": whole, "undeclared in part": partly}
        return [f"{kind} ({n}): {why}" for kind in found for why, n in found[kind].items()]

    @property
    def unreached(self) -> list[str]:
        """What the user's modules define and no check reached, if the run could have."""
        if self.laws or self.failures or self.shard[1] > 1 or self.profile == "fuzz":
            return []
        left = {name for result in self.results for name in result.defined}
        left -= {name for result in self.results for name in result.reached}
        hooks: dict[str, list[str]] = {}
        for name in sorted(left):
            owner, _, hook = name.rpartition(".")
            if owner not in left and ":" in owner and hook.islower():
                hooks.setdefault(owner, []).append(hook)
        classes = [x for x in sorted(left) if x.rpartition(".")[0] not in left | hooks.keys()]
        return [
            *(f"no op binds {name}" for name in classes),
            *(f"no check enters {', '.join(own)} of {owner}" for owner, own in hooks.items()),
        ]

    @property
    def totals(self) -> str:
        counts = ", ".join(f"{self.counts[s]} {s}" for s in STATUSES if self.counts[s])
        signatures = sum(result.signatures for result in self.results)
        examples = sum(result.examples for result in self.results)
        work = f"{signatures:,} signatures, {examples:,} examples"
        line = f"JAX {self.jax}: {counts or 'no checks'}; {work}"
        if not self.checked_nothing:
            return line
        if any(result.judged for result in self.results):
            return f"{line}\nNothing was checked of {', '.join(self.unchecked)}."
        return f"{line}\nNothing was checked."

    def __str__(self) -> str:
        """The summary: what wasn't checked and why, and the totals."""
        return "\n".join(
            [*self.reasons, *(f"not checked: {x}" for x in self.unreached), self.totals]
        )

    def __repr__(self) -> str:
        return f"<Report: {self.totals}>"

    def to_json(self) -> str:
        return files.to_json(self)
