"""Finding code in source files, and the names that it binds and reads."""

import ast
import copy
import dis
import linecache
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

Function = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)


class Unwritable(Exception):
    """The program refers to something that has no source form."""


@lru_cache(maxsize=64)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def statements(filename: str) -> list[ast.stmt]:
    if not (lines := linecache.getlines(filename)):
        raise Unwritable(f"there is no source for {filename}")
    return _parsed("".join(lines)).body


@lru_cache(maxsize=1024)
def definition(code: CodeType) -> Function:
    """The `def` or lambda that `code` was compiled from."""
    spans: list[Any] = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if c or d]
    found = []
    for node in (n for top in statements(code.co_filename) for n in ast.walk(top)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(x.lineno for x in node.decorator_list)]) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            # A lambda's code lies inside it, and isn't just the making of that lambda.
            if all(start <= a and b <= end for a, b in spans) and set(spans) != {(start, end)}:
                found.append(node)
    if not found or code.co_name != "<lambda>":
        raise Unwritable(f"{code.co_name} was not found in {code.co_filename} as it is now")
    return found[-1]


def bare(node: Any) -> Any:
    """A copy without the annotations of functions, which would pull in what they name."""
    node = copy.deepcopy(node)
    for inner in ast.walk(node):
        if isinstance(inner, ast.arg):
            inner.annotation = None
        elif isinstance(inner, ast.FunctionDef):
            inner.returns = None
            for local in ast.walk(inner):
                if isinstance(local, ast.AnnAssign):
                    local.annotation = ast.Name("object", ast.Load())
    if isinstance(node, ast.AnnAssign) and node.value:
        node = ast.copy_location(ast.Assign([node.target], node.value), node)
    return ast.fix_missing_locations(node)


@lru_cache(maxsize=4096)
def bound(statement: ast.stmt) -> list[str]:
    """The names that a top-level statement binds."""
    return list(_bound(statement))


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def free(node: ast.stmt) -> list[str]:
    """The global names that a statement uses."""

    def used(code: CodeType) -> Iterator[str]:
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME"):
                yield step.argval
            elif isinstance(step.argval, CodeType):
                yield from used(step.argval)

    return list(dict.fromkeys(used(compile(ast.Module([node], []), "<script>", "exec"))))


def identifiers(node: ast.AST) -> set[str]:
    """The names that are bound anywhere inside `node`."""
    inner = [n for n in ast.walk(node) if n is not node]
    stores = {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    defined = {n.name for n in inner if isinstance(n, ast.FunctionDef)}
    return stores | defined | {n.arg for n in inner if isinstance(n, ast.arg)}


class Rewrite(ast.NodeTransformer):
    """Replaces each dotted name by what `resolve(parts)` gives: a name, and the parts left."""

    def __init__(self, resolve: Callable[[list[str]], tuple[str, list[str]]]) -> None:
        self.resolve = resolve

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._dotted(node, [node.id])

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        parts: list[str] = []
        base: ast.expr = node
        while isinstance(base, ast.Attribute):
            parts.insert(0, base.attr)
            base = base.value
        if not isinstance(base, ast.Name):
            return self.generic_visit(node)
        return self._dotted(node, [base.id, *parts])

    def visit_Global(self, node: ast.Global) -> ast.Global:
        return ast.Global([self.resolve([name])[0] for name in node.names])

    def _dotted(self, node: Any, parts: list[str]) -> ast.expr:
        name, rest = self.resolve(parts)
        new: Any = ast.Name(name, ast.Load())
        for attribute in rest:
            new = ast.Attribute(new, attribute, ast.Load())
        new.ctx = node.ctx
        return new
