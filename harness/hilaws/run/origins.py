"""Which subject a saved case may be replayed on.

A case can come from anywhere, and importing runs code. So what a case names is imported only if
the project lists it, or if it is a file of the project's that can't have come along with the case.
"""

import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from hilaws.errors import SetupError
from hilaws.run import project


def sources_for(source: str, case: Path) -> list[str]:
    """What to load for the case in the file `case`, which says that its subject is at `source`."""
    where, colon, name = source.rpartition(":")
    if source and not colon:  # a bundled subject
        return [source]
    listed = project.listed()
    if source in listed:
        return [source]
    own = _OwnFiles.around(case)
    if where.endswith(".py"):
        found = own.files_at(where)
        if len(found) == 1:
            return [f"{found.pop()}:{name}"]
    elif own.has_module(where):
        return [source]
    if listed:
        return listed
    problem = "doesn't say where its subject is"
    if source:
        problem = f"its subject {source!r} isn't clearly part of your project, and wasn't imported"
    raise SetupError(f"{case}: {problem}. Name the subject too: hilaws replay CASE SUBJECT")


def own_file(where: str, case: Path) -> Path:
    """The file of the project's that a case names, if there is just one."""
    found = _OwnFiles.around(case).files_at(where) if where.endswith(".py") else set()
    if len(found) != 1:
        raise SetupError(
            f"{case}: {where!r} isn't clearly part of your project, and wasn't run. "
            "In Python, use hilaws.replay(CASE, hilaws.from_example(fn, *args))"
        )
    return found.pop()


@dataclass(frozen=True)
class _OwnFiles:
    root: Path
    case: Path

    @staticmethod
    def around(case: Path) -> "_OwnFiles":
        case, here = case.parent.resolve() / case.name, Path.cwd()
        # Where nothing marks a project, its top is where the run that saved the case started.
        started = (folder for folder in here.parents if folder / ".hilaws" in case.parents)
        return _OwnFiles(project.root() or next(started, here), case)

    def files_at(self, where: str) -> set[Path]:
        """A saved path is relative to where its run started, which may be any of these folders."""
        if self.root / ".hilaws" in self.case.parents and self._has(self.root / where):
            return {(self.root / where).resolve()}
        folders = [Path.cwd(), *Path.cwd().parents, *self.case.parents]
        paths = (folder / where for folder in folders if folder.is_relative_to(self.root))
        return {path.resolve() for path in paths if self._has(path)}

    def has_module(self, name: str) -> bool:
        """Whether importing `name` would run the project's files only. This imports nothing."""
        folders = [*sys.path, str(Path.cwd()), str(self.root)]
        for part in name.split("."):
            spec = PathFinder.find_spec(part, folders) if part.isidentifier() else None
            if spec is None or (spec.origin and not self._has(Path(spec.origin))):
                return False
            folders = list(spec.submodule_search_locations or ())
        return bool(spec and spec.origin) and name.partition(".")[0] not in sys.stdlib_module_names

    def _has(self, path: Path) -> bool:
        try:
            if not path.is_file():
                return False
        except OSError:  # such as a name that is too long
            return False
        path = path.resolve()
        if not path.is_relative_to(self.root):
            return False
        parts = path.relative_to(self.root).parts
        if any(part.startswith(".") or part == "site-packages" for part in parts):
            return False
        shared = next((folder for folder in path.parents if folder in self.case.parents), self.root)
        if self.root.is_relative_to(shared):
            return True
        # A subfolder that holds both may be a download, unless the user works in it and the case
        # is where a run there would have saved it.
        return Path.cwd().is_relative_to(shared) and shared / ".hilaws" in self.case.parents
