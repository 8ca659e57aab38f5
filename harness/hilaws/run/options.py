"""Everything that a run is asked to do. Python, pytest and the command line each fill one in."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata

from hilaws.generate.cases import PROFILES, Profile
from hilaws.report.results import Report, Result, in_order


@dataclass(frozen=True)
class Fuzzing:
    seconds: float
    rounds: int
    started: float  # a worker that replaces a crashed one keeps to the same deadline


@dataclass(frozen=True, kw_only=True)
class Options:
    subjects: tuple[str, ...] = ()  # for workers to import; with none, the bundled ones
    laws: tuple[str, ...] = ()  # patterns
    shard: tuple[int, int] = (1, 1)
    only: dict[str, list[str]] | None = None  # some checks, each with the keys of some cases
    profile: Profile = PROFILES["ci"]
    seed: int = 0
    accept: bool = False  # write the goldens that differ
    shrink: bool = True
    fail_fast: bool = False
    ledgers: bool = True
    strict: bool = False  # a failure of JAX's that no ledger lists fails too
    cache: bool = True
    failures: str | None = ".hilaws/failures"  # a folder for saved cases and scripts
    record: str = ""  # a folder for what each check computed
    fuzzing: Fuzzing | None = None  # in place of checking
    workers: int = 0  # with none, the checks run in this process
    timeout: float = 300  # for a worker's check, and for its import of a subject

    def report(self, results: Iterable[Result]) -> Report:
        return Report(
            jax=metadata.version("jax"),
            seed=self.seed,
            profile="fuzz" if self.fuzzing else self.profile.name,
            shard=self.shard,
            subjects=self.subjects,
            laws=self.laws,
            results=in_order(results),
        )
