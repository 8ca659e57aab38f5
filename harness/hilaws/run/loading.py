"""Finding subjects by name: `module:NAME`, `file.py:NAME`, or a bundled one."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from hilaws.blame.stand_ins import CONTROL
from hilaws.declare.subject import Subject
from hilaws.errors import SetupError
from hilaws.run import crashes, origins, project

_BUNDLED = "hilaws_bundled"
_LOADING = ("hilaws", "importlib", "_frozen_importlib", "_frozen_importlib_external", "_pytest")


def _execute(name: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def bundled() -> list[Subject]:
    """The bundled subjects, with the laws that their suites add."""
    if _BUNDLED not in sys.modules:
        here = Path(__file__).resolve().parents[1]
        installed = here / "bundled" / "properties"
        suites = installed if installed.is_dir() else here.parents[1] / "properties"  # editable
        _execute(_BUNDLED, suites / "__init__.py")
        for path in sorted(suites.glob("test_*.py")):
            importlib.import_module(f"{_BUNDLED}.{path.stem}")
    return list(importlib.import_module(f"{_BUNDLED}.subjects").ALL)


def import_file(path: Path) -> ModuleType:
    """Import a file under the name that its neighbours would import it by."""
    if not path.is_file():
        raise SetupError("no such file")
    path = root = path.resolve()
    while (root.parent / "__init__.py").is_file():
        root = root.parent
    if str(root.parent) not in sys.path:
        sys.path.insert(0, str(root.parent))
    name = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
    module = importlib.import_module(name) if all(map(str.isidentifier, name.split("."))) else None
    if module and Path(module.__file__ or "").resolve() == path:
        return module
    alias = f"hilaws_file_{abs(hash(path))}"  # its name is taken, as by a file called types.py
    return sys.modules.get(alias) or _execute(alias, path)


def load(source: str) -> list[Subject]:
    """The subject that `source` names, or the subjects, if it names a list."""
    where, colon, name = source.rpartition(":")
    if source == CONTROL.name:
        return [CONTROL]
    if not colon:
        if found := [subject for subject in bundled() if subject.name == source]:
            return found
        names = ", ".join(subject.name for subject in bundled())
        raise SetupError(f"{source}: a subject is module:NAME, file.py:NAME or one of {names}")
    settings = project.pyproject()
    root = settings.parent if settings else project.root()
    sys.path += sorted({os.getcwd(), str(root or os.getcwd())} - set(sys.path))
    try:
        module = (
            import_file(Path(where)) if where.endswith(".py") else importlib.import_module(where)
        )
        defines = hasattr(module, name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit and pytest.skip raise no Exception
        raise SetupError(f"{source}: {import_problem(error)}") from error
    if not defines:
        defined = ", ".join(k for k, v in vars(module).items() if isinstance(v, Subject))
        raise SetupError(f"{source}: there is no {name} in it; its subjects: {defined or 'none'}")
    if not (found := _subjects(getattr(module, name))):
        raise SetupError(f"{source}: not a hilaws.Subject, or a list of them")
    return found


def load_all(sources: Sequence[str]) -> dict[Subject, str]:
    """Each subject of these sources, or else of the bundled ones, with its source."""
    sources = sources or [subject.name for subject in bundled()]
    return {subject: source for source in sources for subject in load(source)}


def load_for_case(source: str, case: Path) -> list[Subject]:
    return [subject for found in origins.sources_for(source, case) for subject in load(found)]


def import_problem(error: BaseException) -> str:
    cause = str(error) if isinstance(error, SetupError) else f"{type(error).__name__}: {error}"
    if not isinstance(error, Exception):
        cause = f"its import ended early, so nothing can be checked: {cause}"
    lines = [line for package, line in crashes.lines_of(error) if package not in _LOADING]
    return f"{cause} (at {lines[-1]})" if lines else cause


def _subjects(value: object) -> list[Subject]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    subjects = [x for x in values if isinstance(x, Subject)]
    return subjects if len(subjects) == len(values) else []


def source_of(subject: Subject, namespaces: Sequence[dict[str, Any]] = ()) -> str:
    """A source for `load` that gives `subject`, from the first module that has it as a global."""
    if subject is CONTROL:
        return subject.name
    for namespace in [*namespaces, subject.namespace]:
        if namespace.get("__name__", "").startswith(_BUNDLED):
            return subject.name
        for name, value in namespace.items():
            if "__file__" in namespace and subject in _subjects(value):
                return f"{os.path.relpath(namespace['__file__'])}:{name}"
    return ""
