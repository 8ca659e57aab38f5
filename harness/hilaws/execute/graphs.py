"""Calls of a subject's ops, some of which feed others. One op alone is a graph of one call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from hilaws._jax import ShapedArray
from hilaws.arrays import Arrays, Pytree, Value, is_inexact
from hilaws.declare.operands import Dense
from hilaws.declare.shapes import Shape
from hilaws.declare.subject import Op
from hilaws.execute.calls import Call, call_of
from hilaws.execute.derivatives import bent


@dataclass(frozen=True)
class Wire:
    """An operand that is a leaf of an earlier call's result, or one of its operands."""

    operand: int
    node: int
    value: int  # an index into that call's operands, followed by its result's leaves


class Origin(NamedTuple):
    """Where an operand comes from: the drawn arrays, the state, or the call with this number."""

    holder: Literal["dense", "state"] | int
    position: int


@dataclass(frozen=True)
class Made:
    """A hi operand that is made from drawn arrays."""

    call: Call
    operand: int
    maker: Op
    span: slice  # of the graph's arrays


class Graph:
    """Programs pass around `dense`, the drawn arrays, and `state`, the hi operands made of them."""

    def __init__(
        self, calls: Sequence[Call], wires: Sequence[Sequence[Wire]], kept: Sequence[bool]
    ):
        self.calls, self.kept = calls, kept  # kept: whether a result counts in the score
        self.subject, self.view = calls[0].op.subject, calls[0].view
        self.x64 = any(call.op.x64 for call in calls)
        self.arrays: list[Dense] = []
        self.shapes: list[Shape] = []
        self.state: list[Made] = []
        self.origins = [list(self._lay_out(call, own)) for call, own in zip(calls, wires)]
        self.makers = [(x.call.builders[x.operand][0], x.span) for x in self.state]
        self.steps = [(call.apply, list(map(tuple, x))) for call, x in zip(calls, self.origins)]
        self.memo: dict[object, Any] = {}  # what laws share, such as compiled plain programs

    def _lay_out(self, call: Call, wires: Sequence[Wire]) -> Iterator[Origin]:
        wired = {wire.operand: Origin(wire.node, wire.value) for wire in wires}
        for i, operand in enumerate(call.op.operands):
            if i in wired:
                yield wired[i]
                continue
            span = slice(len(self.arrays), len(self.arrays) + len(operand.arrays))
            self.arrays += call.bounded()[operand.span]
            self.shapes += call.shapes[operand.span]
            if operand.maker:
                yield Origin("state", len(self.state))
                self.state.append(Made(call, i, operand.maker, span))
            else:
                yield Origin("dense", span.start)

    def lacks(self, *features: str) -> str | None:
        return next(filter(None, (call.op.lacks(*features) for call in self.calls)), None)

    def enter(self, dense: Arrays) -> list[Value]:
        return [build(*dense[span]) for build, span in self.makers]

    def run(self, dense: Arrays, state: Sequence[Value]) -> list[Pytree]:
        """Each call's result."""
        values: dict[object, Pytree] = {"dense": dense, "state": state}
        results = []
        for node, (apply, origins) in enumerate(self.steps):
            operands = [values[holder][position] for holder, position in origins]
            results.append(apply(*operands))
            values[node] = [*operands, *jax.tree.leaves(results[-1])]
        return results

    def observed(self, arrays: Arrays) -> Pytree:
        """The views of the state, and of each call's result."""
        state = self.enter(arrays)
        return self.view((state, self.run(arrays, state)))

    @cached_property
    def _order(self) -> list[int]:
        """The leaves of the kept results that count in the score: the floats, then the rest."""
        types = [ty for call, on in zip(self.calls, self.kept) if on for ty in call.result_leaves]
        return sorted(range(len(types)), key=lambda i: not is_inexact(types[i]))

    def scored(self, results: Sequence[Pytree]) -> list[Pytree]:
        """Those leaves, out of something in the form of each call's view."""
        leaves = jax.tree.leaves([result for result, on in zip(results, self.kept) if on])
        return [leaves[i] for i in self._order]

    @property
    def scored_types(self) -> list[ShapedArray]:
        return self.scored([call.result_view for call in self.calls])

    def score(self, dense: Arrays, state: Sequence[Value]) -> jax.Array:
        """One number that depends on every kept result. The weights come last in `dense`."""
        results = zip(self.run(dense, state), self.kept)
        leaves = self.scored([self.view(result) if on else None for result, on in results])
        return jnp.asarray(bent(leaves, dense[len(dense) - len(leaves) :]), "float32")


@lru_cache(maxsize=256)
def graph_of(
    calls: tuple[Call, ...], wires: tuple[tuple[Wire, ...], ...], kept: tuple[bool, ...]
) -> Graph:
    return Graph(calls, wires, kept)


def alone(call: Call) -> Graph:
    return graph_of((call,), ((),), (True,))


def forget_programs() -> None:
    """Call this when the type's code may have changed since the last check."""
    call_of.cache_clear()
    graph_of.cache_clear()
