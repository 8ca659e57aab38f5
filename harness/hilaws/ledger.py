"""Ledgers: failures that are known, each with its reason and a case that shows it."""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from hilaws import cases, files, records
from hilaws.errors import SetupError
from hilaws.results import Failure

FORMAT = 1
JAX_LIMITS = Path(__file__).parent / "limits" / "ledger.toml"


@dataclass(frozen=True)
class Entry:
    check: str | list[str]  # ids, with wildcards
    jax: str  # a range of releases, such as "<0.11.1"; "" is all of them
    error: str | list[str]  # the names of exception classes, with wildcards
    message: str  # a regular expression
    reason: str
    case: str  # a saved case, relative to the ledger
    program: str = ""  # a regular expression for generated programs, such as `vmap\(.*scan`

    def applies(self, check_id: str, release: Version) -> bool:
        return self.covers(release) and any(fnmatchcase(check_id, p) for p in _listed(self.check))

    def covers(self, release: Version) -> bool:
        return release in SpecifierSet(self.jax)

    def describes(self, failure: Failure) -> bool:
        return (
            any(fnmatchcase(failure.error, name) for name in _listed(self.error))
            and bool(re.search(self.message, failure.message))
            and bool(re.search(self.program, failure.program))
        )

    @cached_property
    def saved(self) -> cases.Case:
        return cases.load(Path(self.case))


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def load(path: Path) -> list[Entry]:
    data = records.versioned(files.read_toml(path), FORMAT, path)
    if data.keys() - {"known"} or not isinstance(data.get("known", []), list):
        raise SetupError(f"{path}: a ledger has 'format' and [[known]] tables, and nothing else")
    entries = []
    for number, table in enumerate(data.get("known", []), 1):
        where = f"{path}: entry {number}"
        entry = records.parse(Entry, table, where)
        try:
            SpecifierSet(entry.jax)
            re.compile(entry.message), re.compile(entry.program)
        except (InvalidSpecifier, re.error) as error:
            raise SetupError(f"{where}: bad 'jax' range or regular expression: {error}") from error
        if not entry.reason.strip():
            raise SetupError(f"{where}: needs a reason")
        entries.append(replace(entry, case=str(path.parent / entry.case)))
    return entries
