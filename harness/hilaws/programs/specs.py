"""A program as data. It is the variant of a case."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec

# How the hi values meet a transformation: they go in and come out, only go in, are closed
# over, or are made inside it.
Role = Literal["through", "argument", "closure", "inside"]
Checking = Literal["", "checks", "leaks", "nans", "x64"]
MAX_DEPTH = 4
MAX_NODES = 8


@dataclass(frozen=True)
class Wire:
    """An operand that is a leaf of an earlier node's result, or one of its operands."""

    operand: int
    node: int
    value: int  # an index into that node's operands, followed by its result's leaves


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

    def to_variant(self) -> dict[str, Any]:
        return dict(msgspec.json.decode(msgspec.json.encode(self)))

    @staticmethod
    def from_variant(variant: dict[str, Any]) -> "Spec":
        return msgspec.convert(variant, Spec)
