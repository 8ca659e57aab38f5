"""The user's project: its folder, its pyproject.toml, and the subjects that it lists."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from hilaws.errors import SetupError
from hilaws.storage import files

_TABLE = "tool.hilaws"
# Files that mark a project, or in which someone might expect hilaws to find its settings.
_OTHER_SETTINGS = ("setup.py", "setup.cfg", "hilaws.toml", ".hilaws.toml")
_ADVICE = (
    'Name a subject, or list them in pyproject.toml as [tool.hilaws] subjects = ["file.py:NAME"]. '
    "The bundled types are qarray, rank1, tup and control."
)


@dataclass(frozen=True)
class Settings:
    subjects: list[str]


def _nearest(*names: str) -> Path | None:
    paths = (folder / name for folder in [Path.cwd(), *Path.cwd().parents] for name in names)
    return next((path for path in paths if os.path.exists(path)), None)


def pyproject() -> Path | None:
    return _nearest("pyproject.toml")


def root() -> Path | None:
    """The top folder of the project that the working directory is in, if something marks it."""
    mark = _nearest("pyproject.toml", "setup.py", "setup.cfg", ".git")
    return mark.parent if mark else None


def sources(given: Sequence[str]) -> list[str]:
    """The subjects to run: those given, else the project's. Empty means the bundled ones.

    A green run of the bundled types says nothing of a user's own, so they are the default only
    in hilaws's checkout, and where there is no sign of a project.
    """
    if found := list(given) or listed():
        return found
    if path := pyproject():
        about = files.read_toml(path).get("project")
        if not isinstance(about, dict) or about.get("name") != "hilaws":
            raise SetupError(f"{path} has no [tool.hilaws]. {_ADVICE}")
    elif sign := _nearest(*_OTHER_SETTINGS):
        raise SetupError(f"this is a project (it has {sign}), but lists no subjects. {_ADVICE}")
    return []


def listed() -> list[str]:
    """The subjects of [tool.hilaws], if there is one, with paths from the working directory."""
    path = pyproject()
    if path is None:
        return []
    top = files.read_toml(path)
    tables = top | {
        f"{group}.{name}": table
        for group in ("tool", "tools")
        if isinstance(top.get(group), dict)
        for name, table in top[group].items()
    }
    for name in tables:
        word = re.sub(r"^tools?|[^a-z]", "", name.lower())
        if SequenceMatcher(None, word, "hilaws").ratio() >= 0.8 and (name != _TABLE or name in top):
            raise SetupError(f"{path}: hilaws reads [{_TABLE}], not [{name}]")
    if _TABLE not in tables:
        return []
    subjects = files.parse(Settings, tables[_TABLE], f"{path}: [{_TABLE}]").subjects
    if not subjects:
        raise SetupError(f"{path}: [tool.hilaws] lists no subjects")
    parts = [source.rpartition(":") for source in subjects]
    return [
        (os.path.relpath(path.parent / where) if where.endswith(".py") else where) + colon + name
        for where, colon, name in parts
    ]
