"""A program as data, which is the variant of a case, and the graph that its nodes make."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import jax
import msgspec

from hilaws._jax import Type
from hilaws.declare.operands import Dense, Hi, Key, Static
from hilaws.declare.resolving import at_each_rank, resolve, resolve_at
from hilaws.declare.subject import Op, Subject
from hilaws.execute.calls import Call, call_of
from hilaws.execute.graphs import Graph, Wire, graph_of
from hilaws.execute.hivalues import lo_types
from hilaws.generate import sizing
from hilaws.generate.cases import MAX_SIZE, Case
from hilaws.generate.draws import FIXED, Draw

# How the hi values meet a transformation: they go in and come out, only go in, are closed
# over, or are made inside it.
Role = Literal["through", "argument", "closure", "inside"]
Checking = Literal["", "checks", "leaks", "nans", "x64"]
MAX_DEPTH = 4
MAX_NODES = 8
FLAGS: dict[Checking, str] = {
    "checks": "jax_enable_checks",
    "leaks": "jax_check_tracer_leaks",
    "nans": "jax_debug_nans",
    "x64": "jax_enable_x64",
}


@dataclass(frozen=True)
class Node:
    op: str
    sizes: tuple[tuple[str, int], ...]
    choices: tuple[int, ...] = ()
    wires: tuple[Wire, ...] = ()
    kept: bool = True  # whether the program's result depends on it directly


@dataclass(frozen=True)
class Spec:
    stack: tuple[tuple[str, Role], ...]  # outermost first
    nodes: tuple[Node, ...]
    checking: Checking = ""

    @staticmethod
    def of(case: Case) -> "Spec":
        return msgspec.convert(case.variant, Spec)

    def put_in(self, case: Case) -> Case:
        return replace(case, variant=msgspec.json.decode(msgspec.json.encode(self)), values={})

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.stack)

    def printed(self, eager: bool) -> str:
        """Such as `jit(vmap[inside](matmul_q(dequantize)))`. Unwired calls follow a semicolon."""
        calls: list[str] = []
        for node in self.nodes:
            given = ", ".join(calls[wire.node] for wire in node.wires)
            calls.append(node.op.rstrip("-") + (f"({given})" if given else ""))
        used = {wire.node for node in self.nodes for wire in node.wires}
        text = "; ".join(call for i, call in enumerate(calls) if i not in used)
        for name, role in reversed(self.stack):
            text = f"{name}({text})" if role == "through" else f"{name}[{role}]({text})"
        text = text if eager else f"jit({text})"
        return f"{text} with {FLAGS[self.checking]}" if self.checking else text


@lru_cache(maxsize=64)
def ops_of(subject: Subject) -> dict[str, Op]:
    """The subject's ops by name, the simplest first: its view, whether it lists that or not."""
    if not (subject.make and subject.view):
        return {op.name: op for op in subject.ops}
    made = [
        x.shape
        for x in subject.maker(Hi()).operands
        if isinstance(x, Dense) and not isinstance(x, Key)
    ]
    name = getattr(subject.view, "__name__", "")
    name = name if name.isidentifier() and all(op.name != name for op in subject.ops) else "view-"
    view = subject.op_of(subject.view) or Op(subject.view, Hi(*made), model=lambda x: x, name=name)
    return {op.name: op for op in [view, *subject.ops]}


def node_for(
    subject: Subject, op: Op, draw: Draw, shape: str, rank: int, choose: Callable[[int], int]
) -> Node | None:
    """A call of `op` with valid sizes of the kind `shape`, if there is one."""
    for resolved in sorted(at_each_rank(subject, op), key=lambda x: x.rank != rank):
        choices = tuple(choose(len(static.choices)) for static in resolved.statics)
        row = sizing.Row(resolved, choices, shape)
        if (sizes := sizing.sizes_for(row, draw)) is not None:
            return Node(op.name, tuple(sizes.items()), choices)
    return None


@lru_cache(maxsize=64)
def single_nodes(subject: Subject, shape: str = "distinct") -> list[Node]:
    """A node for each op that takes a hi value, the view first."""
    ops = [op for op in ops_of(subject).values() if resolve(subject, op, 1).takes_hi]
    nodes = (node_for(subject, op, FIXED, shape, 1, lambda n: 0) for op in ops)
    return list(filter(None, nodes))


def call_at(subject: Subject, node: Node) -> Call:
    op = resolve_at(subject, ops_of(subject)[node.op], dict(node.sizes))
    return call_of(op, node.sizes, node.choices)


def graph_at(subject: Subject, nodes: Sequence[Node]) -> Graph:
    calls = tuple(call_at(subject, node) for node in nodes)
    return graph_of(calls, tuple(x.wires for x in nodes), tuple(x.kept for x in nodes))


def possible_wires(subject: Subject, earlier: Sequence[Node], node: Node) -> Iterator[Wire]:
    """Each way to give `node` an operand or a result of an earlier one."""
    call = call_at(subject, node)
    for operand, (i, other) in itertools.product(range(len(call.op.operands)), enumerate(earlier)):
        offered = jax.tree.leaves(call_at(subject, other).types)
        yield from (
            Wire(operand, i, j) for j, ty in enumerate(offered) if _takes(call, operand, ty)
        )


@lru_cache(maxsize=1024)
def chained(subject: Subject, first: str, second: str) -> tuple[Node, ...]:
    """The graph in which `second` takes a hi result of `first` wherever it can, if there is one."""
    ops = ops_of(subject)
    for ranks in ((1, 1), (0, 0), (1, 0), (0, 1), (2, 1), (1, 2)):
        a, b = (
            node_for(subject, ops[x], FIXED, "square", n, lambda _: 0)
            for x, n in zip((first, second), ranks)
        )
        if a and b:
            operands, hi = len(call_at(subject, a).op.operands), call_at(subject, b).made
            wires = [
                x
                for x in possible_wires(subject, [a], b)
                if x.value >= operands and x.operand in hi
            ]
            if wires:
                each = {wire.operand: wire for wire in wires}
                return replace(a, kept=False), replace(b, wires=tuple(each.values()))
    return ()


def _takes(call: Call, operand: int, ty: Type) -> bool:
    """Whether any value of type `ty` is valid as this operand: it has no bounds of its own."""
    spec = [x for x in call.op.declared.operands if not isinstance(x, Static)][operand]
    own = [x for x in spec.arrays if isinstance(x, Dense)] if isinstance(spec, Hi) else [spec]
    wanted = call.types[0][operand]
    same = type(ty) is type(wanted) and lo_types(ty) == lo_types(wanted) and ty == wanted
    return all(x.is_free for x in own) and same and ty.str_short() == wanted.str_short()


def node_fits(subject: Subject, earlier: Sequence[Node], node: Node) -> bool:
    """Whether a node that may come from a file is one that the subject allows."""
    op, sizes = ops_of(subject).get(node.op), dict(node.sizes)
    if op is None or not all(0 < size <= MAX_SIZE for size in sizes.values()):
        return False
    resolved = resolve_at(subject, op, sizes)
    if list(sizes) != resolved.dims or not resolved.takes(sizes, node.choices):
        return False
    return not node.wires or set(node.wires) <= set(possible_wires(subject, earlier, node))
