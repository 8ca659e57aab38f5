"""What the command line asks its workers to do."""

from dataclasses import dataclass, field

from hilaws.options import PROFILES, Options

VARIABLE = "HILAWS_JOB"


@dataclass(frozen=True)
class Job:
    sources: list[str]  # empty for the bundled subjects
    patterns: list[str] = field(default_factory=list)
    shard: tuple[int, int] = (1, 1)
    profile: str = "ci"
    seed: int = 0
    accept: bool = False

    def options(self, source: str) -> Options:
        return Options(PROFILES[self.profile], self.seed, self.accept, source=source)
