"""Imports a copy of a type with a fault in it. Its classes are new, so JAX shares no cache.

Overrides are written into the copy's source, not patched in afterwards. That way a subject
declared in the same file gets them, and so does a failure's script, which is made from source.
"""

import ast
import importlib
import re
import sys
import uuid
from pathlib import Path

from .declaring import QARRAY

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "hitypes": "impl/hitypes",
    "properties": "properties",
    "tests.faults": "tests/faults",
    "tests.oddtypes": "tests/oddtypes",
}

# Each keeps the name of what it replaces: jaxprs print a kernel's, and blame reads a hook's.
METHOD = """
_right_{name} = getattr({owner}, {name!r}, None)
def {name}(*args, **kwargs):
    return _wrong_{name}(_right_{name}, *args, **kwargs)
{owner}.{name} = {name}
"""
FUNCTION = """
_right_{name} = getattr({name}, "__wrapped__", {name})
{decorators}
def {name}(*args, **kwargs):
    return _wrong_{name}(_right_{name}, *args, **kwargs)
"""


def seeded(fault, folder):
    """The fault's subject, from a copy of the sources in `folder`. For None, a right QArray."""
    module, name = (fault.target if fault else QARRAY).subject.split(":")
    return getattr(_imported(module, fault, folder), name)


def given_test(name, fault, folder):
    """One of the `@given` tests of QArray's invariants, on a copy with the fault."""
    return getattr(_imported("properties.test_invariants", fault, folder), name)


def _imported(module, fault, folder):
    suffix = f"_{uuid.uuid4().hex[:8]}"

    def renamed(dotted):
        package, dot, rest = dotted.partition(".")
        return package + suffix + dot + rest

    for package, source in PACKAGES.items():
        files = (ROOT / source).rglob("*.*")
        for path in (path for path in files if path.suffix in (".py", ".toml", ".json")):
            copy = folder.joinpath(*renamed(package).split("."), path.relative_to(ROOT / source))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(re.sub(r"\bhitypes\b", renamed("hitypes"), path.read_text()))
    (folder / "golden_jaxprs").symlink_to(ROOT / "golden_jaxprs")
    # Empty, so that a copy imports only the file of faults that it needs.
    (folder / renamed("tests") / "faults" / "__init__.py").write_text("")
    (folder / renamed("tests") / "__init__.py").write_text("")
    if fault:
        path = folder.joinpath(*renamed(fault.target.module).split(".")).with_suffix(".py")
        text = path.read_text()
        for place, override in fault.overrides.items():
            text = _overridden(text, place, renamed(override.__module__), override.__name__)
        path.write_text(text)
    sys.path.insert(0, str(folder))
    try:
        if module == "properties.subjects":  # the suites add laws of their own
            for suite in sorted((ROOT / "properties").glob("test_*.py")):
                importlib.import_module(renamed(f"properties.{suite.stem}"))
        return importlib.import_module(renamed(module))
    finally:
        sys.path.remove(str(folder))


def _overridden(text, place, module, override):
    """A module's source, in which `place` is redefined straight after its definition."""
    owner, _, name = place.rpartition(".")
    definitions = {bound: node for node in ast.parse(text).body for bound in _binds(node)}
    if (node := definitions.get(owner or name)) is None:
        raise LookupError(f"{override} overrides {place}, which its type no longer has")
    if owner:
        assert name not in definitions, f"the override of {place} would hide the module's {name}"
        lines = METHOD.format(owner=owner, name=name)
    else:
        decorators = [f"@{ast.unparse(x)}" for x in getattr(node, "decorator_list", [])]
        lines = FUNCTION.format(name=name, decorators="\n".join(decorators))
    source = text.splitlines()
    source.insert(node.end_lineno, lines)
    # Last, because the override's own module imports from this one.
    return "\n".join([*source, f"from {module} import {override} as _wrong_{name}\n"])


def _binds(node):
    if isinstance(node, ast.ImportFrom):
        return [alias.asname or alias.name for alias in node.names]
    return [node.name] if isinstance(node, ast.ClassDef | ast.FunctionDef) else []
