"""A case: all that one run of one law depends on, as plain data. A profile says how many to run."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hilaws.errors import SetupError
from hilaws.storage import files

FORMAT = 1
MAX_SIZE = 4096
MAX_EXAMPLES = 100_000


@dataclass(frozen=True)
class Case:
    check: str
    sizes: dict[str, int]
    choices: tuple[int, ...] = ()  # an index into each Static
    variant: dict[str, Any] = field(default_factory=dict)
    eager: bool = False
    seed: int = 0
    examples: int = 1
    edges: tuple[float, ...] = ()
    rounded: bool = False
    # The failing example. It takes the place of the first one drawn from `seed`.
    values: dict[str, list[Any]] = field(default_factory=dict)
    source: str = ""  # where to import the subject from
    call: dict[str, Any] = field(default_factory=dict, repr=False)  # which, if it is a given one

    @property
    def key(self) -> str:
        """The same for the same case on any release."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]

    def to_json(self) -> str:
        entries = {"format": FORMAT, **asdict(self)}
        if not self.call:
            del entries["call"]
        lines = [f"  {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in entries.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"


def load(path: Path) -> Case:
    case = files.parse(Case, files.versioned(files.read_json(path), FORMAT, path), str(path))
    if not all(0 <= size <= MAX_SIZE for size in case.sizes.values()):
        raise SetupError(f"{path}: sizes must be between 0 and {MAX_SIZE}")
    if not 0 < case.examples <= MAX_EXAMPLES or case.seed < 0:
        raise SetupError(f"{path}: needs 1 to {MAX_EXAMPLES} examples, and a seed of 0 or more")
    if list(map(type, case.values.get("kind", [True, False]))) != [bool, bool]:
        raise SetupError(f"{path}: 'kind' must be two booleans")
    return case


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
