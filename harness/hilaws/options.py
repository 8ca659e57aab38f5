"""How hard a run looks, and where it writes."""

from dataclasses import dataclass
from pathlib import Path

from hilaws.errors import SetupError


@dataclass(frozen=True)
class Profile:
    effort: int  # added to each law's own
    rounds: int  # how many times a plan is repeated with other sizes
    examples: int  # sets of values for each compiled program
    omits: tuple[str, ...] = ()  # laws that run only when a pattern asks for them


PROFILES = {
    "quick": Profile(effort=-2, rounds=1, examples=48, omits=("programs.each_pair",)),
    "ci": Profile(effort=0, rounds=1, examples=64),
    "deep": Profile(effort=2, rounds=3, examples=256),
}


@dataclass(frozen=True)
class Options:
    profile: Profile = PROFILES["ci"]
    seed: int = 0
    accept: bool = False  # write the goldens that differ
    shrink: bool = True
    ledgers: bool = True
    strict: bool = False  # a failure of JAX's that no ledger lists fails too
    cache: bool = True
    record: Path | None = None  # where to keep what each check computed
    only: tuple[str, ...] = ()  # the keys of the cases to run, if not all of them
    source: str = ""  # where a saved case says that its subject can be imported from
    failures: Path | None = Path(".hilaws/failures")  # for saved cases and scripts


def profile_named(name: str) -> Profile:
    if name not in PROFILES:
        raise SetupError(f"{name!r} is not one of the profiles {', '.join(PROFILES)}")
    return PROFILES[name]
