"""What the command line asks its workers to do."""

from dataclasses import dataclass, field
from pathlib import Path

from hilaws.options import PROFILES, Options

VARIABLE = "HILAWS_JOB"  # names a folder with these two files
JOB_FILE = "job.json"
HANG_FILE = "hang.txt"  # where a worker was when importing the subjects timed out
# For hilaws's own processes, whatever the user's environment asks for.
CPU_ONLY = {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu"}
NO_CHECK = "hilaws/session.error/subjects"  # the id of a task that only carries an error
SCOUT = " (first case)"  # ends the id of a task that runs ahead of its check


@dataclass(frozen=True)
class Job:
    sources: list[str]  # empty for the bundled subjects
    patterns: list[str] = field(default_factory=list)
    shard: tuple[int, int] = (1, 1)
    profile: str = "ci"
    seed: int = 0
    accept: bool = False
    ledgers: bool = True
    shrink: bool = True
    fail_fast: bool = False
    fuzz_seconds: float = 0  # fuzz for so long instead of checking
    fuzz_rounds: int = 0
    fuzz_started: float = 0  # a worker that replaces a crashed one keeps to the same deadline
    import_timeout: float = 0  # seconds; 0 is none
    record: str = ""  # a folder for observations
    only: dict[str, list[str]] | None = None  # some checks, each with the keys of some cases

    def options(self, check_id: str, source: str) -> Options:
        return Options(
            PROFILES[self.profile],
            self.seed,
            self.accept,
            self.shrink,
            self.ledgers,
            record=Path(self.record) if self.record else None,
            only=tuple((self.only or {}).get(check_id, ())),
            source=source,
        )
