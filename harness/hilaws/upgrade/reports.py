"""What a comparison of releases found, as data."""

from dataclasses import dataclass, field, replace
from typing import Literal

from hilaws.blame.failures import Failure
from hilaws.report.results import REPORT_FORMAT, Report, Result
from hilaws.upgrade import worsening

Kind = Literal["api", "regression", "numeric", "text", "fixed"]
KINDS: tuple[Kind, ...] = ("api", "regression", "numeric", "text", "fixed")  # worst first
Api = dict[str, str]  # each name in hijax, and each hook, with its signature or kind
# `unimportable`: the subject fails to import. `unknown`: it won't install, or can't finish.
State = Literal["checked", "unimportable", "unknown"]


@dataclass(frozen=True)
class Side:
    name: str  # as the user gave it, less any password
    state: State
    problem: str = ""
    jax: str = ""
    python: str = ""
    held_back: str = ""  # why this is not the newest release that fits the name
    packages: list[str] = field(default_factory=list)
    api: Api = field(default_factory=dict)
    coming: tuple[str, ...] = ()  # the flags that JAX says will be on by default, and are off
    flags: tuple[str, ...] = ()  # those that were turned on for this side
    results: list[Result] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.jax if self.jax and self.name in ("installed", "latest") else self.name

    def doubt(self, whole: bool) -> str:
        """Why this side can't vouch for the upgrade, if it can't.

        A shard may hold too few checks to judge anything, so only a `whole` run has to.
        """
        if self.state != "checked":
            return self.problem or "it could not be checked"
        if self.held_back:
            return self.held_back
        for result in self.results:
            if worsening.is_harness_crash(result):
                return f"hilaws itself crashed in {result.id}"
            if worsening.is_lost(result):
                return f"{result.id} crashed or hung"
        if whole and Report(jax=self.jax, results=self.results).checked_nothing:
            return "nothing was checked"
        return ""


@dataclass(frozen=True)
class Change:
    id: str
    kind: Kind
    old: str
    new: str
    first_release: str
    cause: str  # changes with the same kind, cause and first release are shown as one
    summary: str
    before: str = ""  # for a regression, the check's status on each side, or `missing`
    after: str = ""
    program: str = ""
    flags: tuple[str, ...] = ()  # for `next`: the one that causes it, or all if none does alone
    cases: tuple[str, ...] = ()  # the keys of the cases that changed
    unknown_releases: tuple[str, ...] = ()  # before `first_release`, and possibly the first
    failure: Failure | None = None
    script: str = ""
    diff: str = ""
    advice: str = ""
    values: int = 0
    changed_values: int = 0
    max_ulps: int = 0
    dtype: str = ""  # of the value that changed most
    relative: float = 0.0  # that change, as a share of the largest value in its array

    @property
    def of_the_control(self) -> bool:
        return self.id.startswith("control/")

    @property
    def is_jax_s(self) -> bool:
        return bool(self.failure and self.failure.blame == "jax")


@dataclass(frozen=True, kw_only=True)
class Comparison:
    format: int = REPORT_FORMAT
    verdict: str = ""
    seed: int = 0
    profile: str = ""
    shard: tuple[int, int] = (1, 1)
    subjects: tuple[str, ...] = ()  # as the command line named them
    laws: tuple[str, ...] = ()  # the patterns that selected the checks
    changes: list[Change]
    sides: list[Side]

    @property
    def whole(self) -> bool:
        return self.shard[1] == 1

    @property
    def status(self) -> int:
        """The exit status."""
        if any(change.kind in ("api", "regression") for change in self.changes):
            return 1
        return 2 if any(side.doubt(self.whole) for side in self.sides) else 0

    @property
    def always_failing(self) -> list[str]:
        return sorted(
            set.intersection(*({r.id for r in x.results if r.broken} for x in self.sides))
        )

    def groups(self) -> list[list[Change]]:
        """The changes by cause, worst first, each led by the user's type and a simple program."""
        found: dict[object, list[Change]] = {}
        for change in sorted(self.changes, key=lambda c: (KINDS.index(c.kind), c.of_the_control)):
            key = change.kind, change.first_release, change.flags, change.cause
            found.setdefault("numeric" if change.kind == "numeric" else key, []).append(change)
        groups: list[list[Change]] = []
        for group in found.values():
            if same := next((other for other in groups if _is_echo(group, other)), None):
                same += group
            else:
                groups.append(group)
        return [
            sorted(group, key=lambda c: (c.of_the_control, not c.program, c.program.count("(")))
            for group in groups
        ]

    def concluded(self) -> "Comparison":
        counts = [(kind, sum(g[0].kind == kind for g in self.groups())) for kind in KINDS]
        found = ", ".join(f"{n} {kind}" for kind, n in counts if n)
        parts = [f"{found} (by cause)" if found else "no change"]
        parts += [
            f"{side.label}: {doubt.splitlines()[0]}"
            for side in self.sides
            if (doubt := side.doubt(self.whole)) and side.state != "unimportable"
        ]
        if failing := self.always_failing:
            parts.append(f"{len(failing)} checks fail on every release")
        if not self.whole:
            parts.append("shard {}/{} only".format(*self.shard))
        word = ("safe", "NOT SAFE", "UNKNOWN")[self.status]
        verdict = f"JAX {self.sides[0].label} to {self.sides[-1].label}: {word}; {'; '.join(parts)}"
        return replace(self, verdict=verdict)


def _is_echo(group: list[Change], other: list[Change]) -> bool:
    """Whether JAX broke the same program at the same time for another type.

    Types stumble over one fault of JAX's in different places, so their errors may differ.
    """

    def programs(changes: list[Change]) -> set[object]:
        jax_s = (c for c in changes if c.is_jax_s)
        return {(c.kind, c.first_release, c.flags, c.id.partition("/")[2]) for c in jax_s}

    return not programs(group).isdisjoint(programs(other))
