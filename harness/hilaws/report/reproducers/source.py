"""Collecting the definitions that a script needs, under names that don't clash.

A function is copied from its file, and each name that it uses is written from the value that
it has now. What a law read from its `Trial` becomes a constant.
"""

import ast
import builtins
import itertools
import keyword
import re
import sys
from collections.abc import Container
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import jax
from jax.custom_batching import custom_vmap

from hilaws.declare.law import Variant
from hilaws.declare.resolving import ResolvedOp
from hilaws.declare.subject import Op, Subject
from hilaws.execute.calls import Call
from hilaws.execute.graphs import Graph
from hilaws.generate.cases import Case
from hilaws.laws.base_trial import BaseTrial
from hilaws.report.reproducers import literals, modules, syntax
from hilaws.report.reproducers.syntax import Unwritable

Namespace = dict[str, object]
_HARNESS = (BaseTrial, Variant, Call, Case, ResolvedOp, Subject, Op, Graph)
_PUBLIC = ("jax.experimental.hijax", "jax.numpy", "jax.lax", "jax.nn", "jax", "numpy")
# How to make each, the method that adds its rules, where it keeps them, and that method's options.
_RULES: dict[type, tuple[str, str, list[str], list[str]]] = {
    jax.custom_jvp: ("jax.custom_jvp", "defjvp", ["jvp"], ["symbolic_zeros"]),
    jax.custom_vjp: (
        "jax.custom_vjp",
        "defvjp",
        ["fwd", "bwd"],
        ["symbolic_zeros", "optimize_remat"],
    ),
    custom_vmap: ("jax.custom_batching.custom_vmap", "def_vmap", ["vmap_rule"], []),
}


class Source:
    def __init__(self, reserved: set[str], importing: Subject | None) -> None:
        """Given a subject, import the user's code where possible. Otherwise copy it."""
        self.importing = importing is not None
        self.declared = modules.declared(importing) if importing else {}
        self.roots: list[Path] = []
        self.taken = {*reserved, *keyword.kwlist, *vars(builtins)}
        self.imports = {"import jax": "jax", "import numpy as np": "np"}  # and what each binds
        self.imports |= {"import os": "os", "import sys": "sys"}
        self.names: dict[object, tuple[str, object]] = {}  # holding a value keeps its id unique
        self.definitions: list[ast.stmt] = []

    def imported(self, module: str, attribute: str = "", hint: str = "") -> str:
        plain = f"from {module} import {attribute}" if attribute else f"import {module}"
        for line, name in self.imports.items():
            if line.split(" as ")[0] == plain:
                return name
        if not modules.is_library(sys.modules[module]):
            self.roots += filter(None, [modules.root(sys.modules[module])])
        name = self._fresh(hint or attribute or module.rpartition(".")[2])
        self.imports[plain if name == (attribute or module) else f"{plain} as {name}"] = name
        return name

    def expression(self, value: object, hint: str = "value") -> str:
        """Source that evaluates to `value`."""
        if isinstance(value, ModuleType):
            if not self._can_import(value):
                raise Unwritable(f"it uses the module {value.__name__} as a value")
            return self.imported(value.__name__, hint=hint)
        if id(value) in self.names:
            return self.names[id(value)][0]
        if text := literals.plain(value, self) or self._by_import(value):
            return text
        if isinstance(value, MethodType) and isinstance(value.__self__, _HARNESS):
            assert isinstance(value.__func__, FunctionType)
            return self._function(value.__func__, hint, value.__self__)
        if isinstance(value, FunctionType) and not self._is_a_library_s(value):
            return self._function(value, hint)
        if isinstance(value, _HARNESS):
            raise Unwritable(f"it passes a {type(value).__name__} around")
        return (
            self._with_rules(value, hint)
            or self._statement(value)
            or literals.constructed(value, self)
        )

    def named(self, value: object, hint: str, avoid: Container[str] = ()) -> str:
        """A name for `value` that none of the local names in `avoid` hides."""
        text = self.expression(value, hint)
        if (text.isidentifier() and text not in avoid) or type(value) in (int, str):
            return text
        name = self._assigned(text, hint, avoid)
        self.names[id(value)] = name, value
        return name

    def _fresh(self, hint: str, avoid: Container[str] = ()) -> str:
        stem = re.sub(r"\W", "", hint) or "value"
        names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        name = next(x for x in names if x not in self.taken and x not in avoid)
        self.taken.add(name)
        return name

    def _assigned(self, text: str, hint: str, avoid: Container[str] = ()) -> str:
        name = self._fresh(hint, avoid)
        self.definitions += ast.parse(f"{name} = {text}").body
        return name

    def _can_import(self, module: ModuleType) -> bool:
        return modules.is_library(module) or (self.importing and bool(modules.root(module)))

    def _is_a_library_s(self, f: FunctionType) -> bool:
        module = sys.modules.get(f.__globals__.get("__name__", ""))
        return module is not None and modules.is_library(module)

    def _by_import(self, value: object, name: str = "") -> str | None:
        name = name or str(getattr(value, "__name__", ""))
        for module in filter(None, map(sys.modules.get, [*_PUBLIC, modules.home(value)])):
            if name in vars(module) and vars(module)[name] is value and self._can_import(module):
                return name if module is builtins else self.imported(module.__name__, name)
        if id(value) in self.declared:
            module, name, path = self.declared[id(value)]
            return self.imported(module.__name__, name) + path
        return None

    def _global(self, namespace: Namespace, name: str, local: Container[str]) -> str:
        value, module = namespace[name], sys.modules.get(str(namespace.get("__name__")))
        key = id(namespace), name
        if key not in self.names:
            if isinstance(value, ModuleType):
                text = self.expression(value, name)
            elif module and self._can_import(module):
                text = self.imported(module.__name__, name)
            elif value is None or type(value) in (bool, int, str):  # a function may rebind it
                text = self._assigned(repr(value), name)
            else:
                text = self._by_import(value, name) or self.named(value, name)
            self.names[key] = text, namespace
        text = self.names[key][0]
        return self._assigned(text, name, local) if text in local else text

    def _with_rules(self, f: Any, hint: str) -> str | None:
        """A custom_jvp, custom_vjp or custom_vmap function, whose rules may call it."""
        if type(f) not in _RULES:
            return None
        maker, method, rules, options = _RULES[type(f)]
        name = self._fresh(getattr(f, "__name__", hint))
        self.names[id(f)] = name, f
        if type(f) is custom_vmap:
            self.imports["import jax.custom_batching"] = "jax"
        static = f", {f.nondiff_argnums!r}" if getattr(f, "nondiff_argnums", ()) else ""
        lines = [f"{name} = {maker}({self.expression(f.fun)}{static})"]
        if all(given := [getattr(f, rule) for rule in rules]):
            chosen = [f"{option}=True" for option in options if getattr(f, option)]
            lines.append(f"{name}.{method}({', '.join([*map(self.expression, given), *chosen])})")
        self.definitions += ast.parse("\n".join(lines)).body
        return name

    def _statement(self, value: object) -> str | None:
        """Copy a module's class or decorated function, and the lines that register or amend it."""
        module, original = sys.modules.get(modules.home(value)), getattr(value, "__name__", "")
        if module is None or vars(module).get(original) is not value:
            return None
        if not (found := syntax.defining(original, vars(module).get("__file__", ""))):
            return None
        name = self._fresh(original)
        self.names[id(value)] = name, value
        for node in map(syntax.bare, found):
            self._rewrite(node, vars(module), {})
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                node.name = name
            self.definitions.append(node)
        return name

    def _function(self, f: FunctionType, hint: str, owner: object = None) -> str:
        """Write a closure as a top-level function, with what it closed over as globals."""
        key = id(f) if owner is None else (id(f), id(owner))
        if key in self.names:
            return self.names[key][0]
        node = syntax.function(f.__code__)
        stem = f.__name__ if f.__name__.isidentifier() else hint
        node.name = self._fresh(stem, syntax.identifiers(node))
        self.names[key] = node.name, (f, owner)
        cells = {n: c.cell_contents for n, c in zip(f.__code__.co_freevars, f.__closure__ or ())}
        if owner is not None:
            cells[node.args.args.pop(0).arg] = owner
        self._rewrite(node, f.__globals__, cells)
        node.args.defaults = [ast.Name(self.expression(x)) for x in f.__defaults__ or ()]
        given = {k: ast.Name(self.expression(x)) for k, x in (f.__kwdefaults__ or {}).items()}
        node.args.kw_defaults = [given.get(x.arg) for x in node.args.kwonlyargs]
        self.definitions.append(node)
        return node.name

    def _rewrite(self, node: ast.stmt, namespace: Namespace, cells: Namespace) -> None:
        free = syntax.free(ast.unparse(node))
        local = syntax.identifiers(node) - set(free)

        def resolve(parts: list[str]) -> list[str]:
            name, *rest = parts
            scope = cells if name in cells else namespace
            if name not in free or name not in scope or name.startswith("__"):
                return parts
            value = scope[name]
            is_global = scope is namespace
            # Read through the harness's objects, and through modules that won't be imported.
            while rest and (
                isinstance(value, _HARNESS)
                or (isinstance(value, ModuleType) and not self._can_import(value))
            ):
                name, *rest = rest
                is_global = isinstance(value, ModuleType) and name in vars(value)
                scope, value = vars(value), getattr(value, name)
            if is_global:
                return [self._global(scope, name, local), *rest]
            return [self.named(value, name, local), *rest]

        syntax.Rewrite(resolve).visit(node)
