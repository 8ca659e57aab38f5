"""Finding code in source files, and the names that it binds and reads."""

import ast
import copy
import dis
import linecache
import re
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType
from typing import TypeVar

Node = TypeVar("Node", bound=ast.AST)


class Unwritable(Exception):
    """The program refers to something that has no source form."""


@lru_cache(maxsize=64)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def _statements(filename: str) -> list[ast.stmt]:
    if not (lines := linecache.getlines(filename)):
        raise Unwritable(f"there is no source for {filename}")
    return _parsed("".join(lines)).body


@lru_cache(maxsize=1024)
def _definition(code: CodeType) -> ast.FunctionDef | ast.Lambda:
    """The `def` or lambda that `code` was compiled from."""
    spans = [((a or 0, c or 0), (b or 0, d or 0)) for a, b, c, d in code.co_positions() if c or d]
    found = []
    for node in (n for top in _statements(code.co_filename) for n in ast.walk(top)):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(x.lineno for x in node.decorator_list)]) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            start = node.lineno, node.col_offset
            end = node.end_lineno or 0, node.end_col_offset or 0
            # A lambda's code lies inside it, and isn't just the making of that lambda.
            if all(start <= a and b <= end for a, b in spans) and set(spans) != {(start, end)}:
                found.append(node)
    if not found or code.co_name != "<lambda>":
        raise Unwritable(f"{code.co_name} was not found in {code.co_filename} as it is now")
    return found[-1]


def function(code: CodeType) -> ast.FunctionDef:
    """A new `def` for `code`, without decorators or defaults."""
    found, node = bare(_definition(code)), ast.parse("def function(): pass").body[0]
    assert isinstance(node, ast.FunctionDef)
    node.args = found.args
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    node.body = found.body if isinstance(found, ast.FunctionDef) else [ast.Return(found.body)]
    return node


def defining(name: str, filename: str) -> list[ast.stmt]:
    """A file's `class` or `def` of this name, then lines like `register(name)` or `name.x = 1`."""
    amends = re.compile(rf"{name}\.|[\w.]*register\w*\({name}[,)]")
    found: list[ast.stmt] = []
    for node in _statements(filename):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            found = [node]
        elif isinstance(node, ast.Expr | ast.Assign) and found and amends.match(ast.unparse(node)):
            found.append(node)
    return found


def bare(node: Node) -> Node:
    """A copy whose annotations don't pull in what they name, unless dataclasses read them."""
    node = copy.deepcopy(node)
    for inner in ast.walk(node):
        if isinstance(inner, ast.arg):
            inner.annotation = None
        elif isinstance(inner, ast.FunctionDef):
            inner.returns = None
        elif isinstance(inner, ast.AnnAssign):
            text = ast.unparse(inner.annotation)
            if not re.search("ClassVar|InitVar|KW_ONLY", text):
                inner.annotation = ast.Constant(text)
    return node


def free(
    text: str, uses: tuple[str, ...] = ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME")
) -> list[str]:
    """The global names that some source uses."""

    def used(code: CodeType) -> Iterator[str]:
        for step in dis.get_instructions(code):
            if step.opname in uses:
                yield step.argval
            elif isinstance(step.argval, CodeType):
                yield from used(step.argval)

    with warnings.catch_warnings(action="ignore"):  # `axis is None` may have become `1 is None`
        return list(dict.fromkeys(used(compile(text, "<script>", "exec"))))


def in_order(definitions: list[str]) -> list[str]:
    """Each definition after those that it reads at once, outside the bodies of functions."""
    waiting, done = dict.fromkeys(definitions), []
    binds = r"^(?:def |class |(?=\w+ = ))(\w+)"
    by_name = {name: x for x in definitions for name in re.findall(binds, x, re.MULTILINE)}

    def place(text: str) -> None:
        if text in waiting:
            del waiting[text]
            for name in free(text, ("LOAD_NAME",)):
                place(by_name.get(name, ""))
            done.append(text)

    for text in definitions:
        place(text)
    return done


def identifiers(node: ast.AST) -> set[str]:
    """The names that are bound anywhere inside `node`."""
    inner = [n for n in ast.walk(node) if n is not node]
    stores = {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    defined = {n.name for n in inner if isinstance(n, ast.FunctionDef)}
    return stores | defined | {n.arg for n in inner if isinstance(n, ast.arg)}


class Rewrite(ast.NodeTransformer):
    """Replaces the parts of each dotted name by what `resolve` gives for them."""

    def __init__(self, resolve: Callable[[list[str]], list[str]]) -> None:
        self.resolve = resolve

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self.resolve([node.id])[0])

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        parts = ast.unparse(node).split(".")
        if not all(map(str.isidentifier, parts)):
            return self.generic_visit(node)
        name, *rest = self.resolve(parts)
        return ast.Name(".".join([name if name.isidentifier() or not rest else f"({name})", *rest]))

    def visit_Global(self, node: ast.Global) -> ast.Global:
        return ast.Global([self.resolve([name])[0] for name in node.names])
