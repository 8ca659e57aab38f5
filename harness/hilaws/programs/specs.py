"""A program as data. It is the variant of a case."""

from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from hilaws.execute.graphs import Wire
from hilaws.generate.cases import Case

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
