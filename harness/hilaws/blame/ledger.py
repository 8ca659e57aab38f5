"""Ledgers: failures that are known, each with its reason and a case that shows it."""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from hilaws import releases
from hilaws.blame.failures import Failure
from hilaws.declare.subject import Subject
from hilaws.errors import SetupError
from hilaws.generate import cases
from hilaws.storage import files

FORMAT = 1


@dataclass(frozen=True)
class Entry:
    check: str | list[str]  # ids, with wildcards
    jax: str  # a range of releases, such as "<0.11.1"; "" is all of them
    error: str | list[str]  # the names of exception classes, with wildcards
    message: str  # a regular expression
    reason: str
    case: str  # a saved case, relative to the ledger
    program: str = ""  # a regular expression for generated programs, such as `vmap\(.*scan`

    def applies(self, check_id: str) -> bool:
        named = any(fnmatchcase(check_id, pattern) for pattern in _listed(self.check))
        return named and self.covers(releases.running())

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
    data = files.versioned(files.read_toml(path), FORMAT, path)
    if data.keys() - {"known"} or not isinstance(data.get("known", []), list):
        raise SetupError(f"{path}: a ledger has 'format' and [[known]] tables, and nothing else")
    entries = []
    for number, table in enumerate(data.get("known", []), 1):
        where = f"{path}: entry {number}"
        entry = files.parse(Entry, table, where)
        try:
            SpecifierSet(entry.jax)
            re.compile(entry.message), re.compile(entry.program)
        except (InvalidSpecifier, re.error) as error:
            raise SetupError(f"{where}: bad 'jax' range or regular expression: {error}") from error
        if not entry.reason.strip():
            raise SetupError(f"{where}: needs a reason")
        entries.append(replace(entry, case=str(path.parent / entry.case)))
    return entries


@cache
def jax_limits() -> list[Entry]:
    return load(Path(__file__).parent / "limits" / "ledger.toml")


def own_entries(subject: Subject) -> list[Entry]:
    return load(Path(subject.ledger)) if subject.ledger else []


def reason_for(entries: list[Entry], check_id: str, failure: Failure) -> str:
    """That of the first entry that describes the failure, if one does."""
    return next((x.reason for x in entries if x.applies(check_id) and x.describes(failure)), "")
