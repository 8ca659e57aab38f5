"""Collecting the definitions that a script needs, under names that don't clash."""

import ast
import builtins
import importlib
import keyword
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from hilaws.calls import Call
from hilaws.cases import Case
from hilaws.outline import Outline
from hilaws.programs.graphs import Graph
from hilaws.scripts import literals, syntax
from hilaws.scripts.syntax import Unwritable
from hilaws.subject import Op, Subject
from hilaws.trial import Trial

Namespace = dict[str, Any]
_HARNESS = (Trial, Call, Case, Outline, Subject, Op, Graph)
_OURS = ("hilaws", "hilaws_bundled", "hitypes")


def is_library(module: Any) -> bool:
    """Whether a script can import `module`: it is installed, and doesn't need hilaws."""
    if module.__name__.partition(".")[0] == "jax":  # whatever hilaws has put into it for the run
        return True
    file = Path(getattr(module, "__file__", None) or sysconfig.get_path("stdlib"))
    installed = "site-packages" in file.parts or file.is_relative_to(sysconfig.get_path("stdlib"))
    names = [module.__name__, *map(_home, list(vars(module).values()))]
    return installed and not any(name.partition(".")[0] in _OURS for name in names)


def _home(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return name if isinstance(name, str) else ""


def _declares(value: Any) -> bool:
    """Whether `value` is for declaring subjects, which a script has no use for."""
    declaring = ("hilaws", "hilaws.subject", "hilaws.operands", "hilaws.api")
    return _home(value) in declaring or isinstance(value, Subject)


class Source:
    def __init__(self, reserved: set[str]) -> None:
        self.taken = {*reserved, *keyword.kwlist}
        self.imports: dict[str, str] = {}  # statement: the name that it binds
        self.globals: dict[tuple[int, str], str] = {}
        self.namespaces: dict[int, Namespace] = {}
        self.copied: dict[tuple[int, int], str] = {}  # by namespace and line
        self.objects: dict[Any, tuple[str, Any]] = {}
        self.definitions: list[str] = []

    def text(self) -> str:
        while self._copy_side_effects():
            pass
        # A module follows those that it imports in sys.modules.
        order = {id(vars(m)): i for i, m in enumerate(list(sys.modules.values())) if m}
        copied = sorted(self.copied, key=lambda key: (order.get(key[0], len(order)), key[1]))
        imports = "\n".join(sorted(self.imports, key=lambda line: (line[0] == "f", line)))
        return "\n\n\n".join([imports, *(self.copied[key] for key in copied), *self.definitions])

    def fresh(self, hint: str, avoid: Any = ()) -> str:
        stem = re.sub(r"\W", "", hint) or "value"
        names = (stem if n == 1 else f"{stem}_{n}" for n in range(1, 10_000))
        name = next(
            n for n in names if n not in self.taken and n not in avoid and n not in vars(builtins)
        )
        self.taken.add(name)
        return name

    def imported(self, module: str, attribute: str = "", hint: str = "") -> str:
        plain = f"from {module} import {attribute}" if attribute else f"import {module}"
        for line, name in self.imports.items():
            if line.split(" as ")[0] == plain:
                return name
        name = self.fresh(hint or attribute or module.rpartition(".")[2])
        self.imports[plain + ("" if name == (attribute or module) else f" as {name}")] = name
        return name

    def expression(self, value: Any, hint: str = "value") -> str:
        """Source that evaluates to `value`."""
        if isinstance(value, ModuleType):
            if not is_library(value):
                raise Unwritable(f"it uses the module {value.__name__} as a value")
            return self.imported(value.__name__, hint=hint)
        if (text := literals.plain(value, self)) is not None:
            return text
        if (name := self._by_name(value)) is not None:
            return name
        owner = getattr(value, "__self__", None)
        if isinstance(owner, _HARNESS):
            return self._function(value.__func__, hint, owner)
        if isinstance(value, FunctionType):
            return self._function(value, hint)
        if isinstance(value, _HARNESS):
            raise Unwritable(f"it passes a {type(value).__name__} around")
        return literals.constructed(value, self)

    def named(self, value: Any, hint: str, avoid: Any = ()) -> str:
        """A name for `value` that none of the local names in `avoid` hides."""
        if id(value) in self.objects and self.objects[id(value)][0] not in avoid:
            return self.objects[id(value)][0]
        text = self.expression(value, hint)
        if (text.isidentifier() and text not in avoid) or isinstance(value, int | str):
            return text
        name = self.fresh(hint, avoid)
        self.objects[id(value)] = name, value
        self.definitions.append(f"{name} = {text}")
        return name

    def _by_name(self, value: Any) -> str | None:
        """The name of a value that some module has as a global."""
        name = getattr(value, "__name__", "")
        public = ["jax.experimental.hijax", "jax.numpy", "jax.lax", "jax.nn", "jax", "numpy"]
        for module in filter(None, map(sys.modules.get, [*public, _home(value)])):
            if isinstance(name, str) and vars(module).get(name) is value:
                if module is builtins:
                    return name
                if is_library(module):
                    return self.imported(module.__name__, name)
                return self._global(vars(module), name)
        return None

    def _global(self, namespace: Namespace, name: str) -> str:
        """Copy the statements that bind a module's global."""
        key = id(namespace), name
        if key in self.globals:
            return self.globals[key]
        binders = [s for s in syntax.statements(namespace["__file__"]) if name in syntax.bound(s)]
        if not binders or isinstance(binders[-1], ast.Import | ast.ImportFrom):
            self.globals[key] = self._import(namespace, name, binders[-1] if binders else None)
            return self.globals[key]
        for statement in binders:
            for other in syntax.bound(statement):
                if (id(namespace), other) not in self.globals:
                    self.globals[id(namespace), other] = self.fresh(other)
        for statement in binders:
            self._copy(namespace, statement)
        return self.globals[key]

    def _import(self, namespace: Namespace, name: str, statement: Any) -> str:
        if not isinstance(statement, ast.ImportFrom):
            return self.named(namespace[name], name)
        path = "." * statement.level + (statement.module or "")
        module = importlib.import_module(path, namespace.get("__package__"))
        original = next(x.name for x in statement.names if (x.asname or x.name) == name)
        if is_library(module):
            return self.imported(module.__name__, original, name)
        if module.__name__ == "hilaws":
            return self.named(namespace[name], name)
        return self._global(vars(module), original)

    def _copy(self, namespace: Namespace, statement: ast.stmt) -> None:
        key = id(namespace), statement.lineno
        if key not in self.copied:
            self.copied[key], self.namespaces[id(namespace)] = "", namespace
            node = syntax.bare(statement)
            self._rewrite(node, namespace, {}, [*syntax.free(node), *syntax.bound(node)])
            for inner in [node] if hasattr(node, "name") else ast.walk(node):
                if isinstance(inner, ast.FunctionDef | ast.ClassDef):
                    inner.name = self.globals.get((id(namespace), inner.name), inner.name)
                elif isinstance(inner, ast.alias) and "." not in inner.name:
                    inner.asname = self.globals.get((id(namespace), inner.asname or inner.name))
            self.copied[key] = ast.unparse(node)

    def _copy_side_effects(self) -> bool:
        """Copy statements such as `register_hitype(...)` that act on what is copied already."""
        before = len(self.copied)
        for key, namespace in list(self.namespaces.items()):
            for statement in syntax.statements(namespace["__file__"]):
                if isinstance(statement, ast.Expr | ast.Assign | ast.For):
                    used = [name for name in syntax.free(statement) if name in namespace]
                    binds = isinstance(statement, ast.Assign) and any(syntax.bound(statement))
                    acts = any(
                        (key, name) in self.globals and not _is_shared(namespace[name])
                        for name in used
                    )
                    if acts and not binds and not any(_declares(namespace[n]) for n in used):
                        self._copy(namespace, statement)
        return len(self.copied) > before

    def _function(self, f: FunctionType, hint: str, owner: Any = None) -> str:
        """Write a closure as a top-level function, with what it closed over as globals."""
        key = id(f), id(owner)
        if key in self.objects:
            return self.objects[key][0]
        if is_library(sys.modules[f.__globals__["__name__"]]):
            raise Unwritable(f"it uses a function that {f.__globals__['__name__']} made")
        found = syntax.bare(syntax.definition(f.__code__))
        name = self.fresh(
            f.__name__ if f.__name__.isidentifier() else hint, syntax.identifiers(found)
        )
        self.objects[key] = name, f
        node: Any = ast.parse(f"def {name}(): pass").body[0]
        node.args = found.args
        node.body = found.body if isinstance(found, ast.FunctionDef) else [ast.Return(found.body)]
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        cells = {n: c.cell_contents for n, c in zip(f.__code__.co_freevars, f.__closure__ or ())}
        if owner is not None:
            cells[node.args.args.pop(0).arg] = owner
        self._rewrite(node, f.__globals__, cells, syntax.free(ast.fix_missing_locations(node)))
        parsed: Callable[[Any], ast.expr] = lambda x: ast.Name(self.expression(x))  # noqa: E731
        node.args.defaults = list(map(parsed, f.__defaults__ or ()))
        given = f.__kwdefaults__ or {}
        node.args.kw_defaults = [
            parsed(given[a.arg]) if a.arg in given else None for a in node.args.kwonlyargs
        ]
        self.definitions.append(ast.unparse(node))
        return name

    def _rewrite(self, node: Any, namespace: Namespace, cells: Namespace, free: list[str]) -> None:
        local = syntax.identifiers(node) - set(free)

        def resolve(parts: list[str]) -> tuple[str, list[str]]:
            name, *rest = parts
            scope: Namespace | None = None if name in cells else namespace
            if name not in free or name not in (scope or cells) or name.startswith("__"):
                return name, rest
            value = (scope or cells)[name]
            # Read through the harness's objects, and through modules that won't be imported.
            while rest and (
                isinstance(value, _HARNESS)
                or (isinstance(value, ModuleType) and not is_library(value))
            ):
                scope = (
                    vars(value)
                    if isinstance(value, ModuleType) and value.__name__ != "hilaws"
                    else None
                )
                name, *rest = rest
                value = getattr(value, name)
            text = self._global(scope, name) if scope else self.named(value, name, local)
            return self.named(value, name, local) if text in local else text, rest

        syntax.Rewrite(resolve).visit(node)


def _is_shared(value: Any) -> bool:
    """Whether `value` comes from a library, so that naming it says nothing about a statement."""
    module = sys.modules.get(_home(value))
    return module is not None and is_library(module) and hasattr(value, "__name__")
