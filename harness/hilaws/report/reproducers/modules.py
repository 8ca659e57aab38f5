"""What a script can import, and by which name."""

import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType

from hilaws.declare.subject import Subject

_OURS = ("hilaws", "hilaws_bundled", "hitypes")


def home(value: object) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return name if isinstance(name, str) else ""


@cache
def is_library(module: ModuleType) -> bool:
    """Whether any script can import `module`: it is installed, and doesn't need hilaws."""
    if module.__name__.partition(".")[0] in ("jax", *sys.stdlib_module_names):
        return True
    installed = "site-packages" in Path(vars(module).get("__file__") or "").parts
    names = [module.__name__, *map(home, list(vars(module).values()))]
    return installed and not any(name.partition(".")[0] in _OURS for name in names)


def root(module: ModuleType) -> Path | None:
    """The folder from which a user's module can be imported by its name, if there is one."""
    parts = tuple(module.__name__.split("."))
    # The control stands in for a user's type. The rest of hilaws is always copied.
    if parts[0] == "__main__" or (parts[0] == "hilaws" and parts[1:] != ("control",)):
        return None
    path = Path(vars(module).get("__file__") or "unknown").absolute().with_suffix("")
    if path.name == "__init__":
        path = path.parent
    return path.parents[len(parts) - 1] if path.parts[-len(parts) :] == parts else None


def search_path(roots: list[Path]) -> list[str]:
    """`roots`, and the folders that their modules' own imports may have come from."""
    own = (sys.prefix, sys.base_prefix, sysconfig.get_path("stdlib"))
    folders = [*(Path(entry).absolute() for entry in sys.path), *roots]
    found = [x for x in folders if x in roots or not any(map(x.is_relative_to, own))]
    return list(dict.fromkeys(map(str, found)))


def declared(subject: Subject) -> dict[int, tuple[ModuleType, str, str]]:
    """Where to find each part of a subject, by its id: a module, a global, and a path from it."""
    for module in list(sys.modules.values()):
        for name, value in list(vars(module).items()) if isinstance(module, ModuleType) else ():
            listed = value if type(value) in (list, tuple) else [value]
            if any(x is subject for x in listed) and root(module):
                return {id(x): (module, name, path) for x, path in _parts(value, "")}
    return {}


def _parts(value: object, path: str) -> Iterator[tuple[object, str]]:
    yield value, path
    if isinstance(value, list | tuple):
        for i, x in enumerate(value):
            yield from _parts(x, f"{path}[{i}]")
    elif isinstance(value, dict):
        for key, x in value.items():
            yield from _parts(x, f"{path}[{key!r}]")
    elif home(type(value)).startswith("hilaws."):
        for name, x in getattr(value, "__dict__", {}).items():
            if name != "namespace":
                yield from _parts(x, f"{path}.{name}")
