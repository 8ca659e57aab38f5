"""The user's project: the nearest pyproject.toml, and its [tool.hilaws] table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hilaws import files, records
from hilaws.errors import SetupError


@dataclass(frozen=True)
class Settings:
    subjects: list[str]


def pyproject() -> Path | None:
    paths = (folder / "pyproject.toml" for folder in [Path.cwd(), *Path.cwd().parents])
    return next((path for path in paths if path.is_file()), None)


def sources(given: Sequence[str]) -> list[str]:
    """The subjects to run: those given, else the project's. Empty means the bundled ones."""
    path = None if given else pyproject()
    table = path and files.read_toml(path).get("tool", {}).get("hilaws")
    if path is None or table is None:
        return list(given)
    subjects = records.parse(Settings, table, f"{path}: [tool.hilaws]").subjects
    if not subjects:
        raise SetupError(f"{path}: [tool.hilaws] lists no subjects")
    parts = [source.rpartition(":") for source in subjects]
    return [
        (os.path.relpath(path.parent / where) if where.endswith(".py") else where) + colon + name
        for where, colon, name in parts
    ]
