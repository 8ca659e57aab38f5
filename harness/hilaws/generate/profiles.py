"""How hard a run looks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    name: str
    effort: int  # added to each law's own
    rounds: int  # how many times a plan is repeated with other sizes
    examples: int  # sets of values for each compiled program
    omits: tuple[str, ...] = ()  # laws that run only when a pattern asks for them


PROFILES = {
    "quick": Profile("quick", effort=-2, rounds=1, examples=48, omits=("programs.each_pair",)),
    "ci": Profile("ci", effort=0, rounds=1, examples=64),
    "deep": Profile("deep", effort=2, rounds=3, examples=256),
}
