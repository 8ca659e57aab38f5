"""What a transformation may need to know about the program that it is part of."""

from dataclasses import dataclass
from typing import Any

import jax

from hilaws import _jax
from hilaws.derivatives import floats
from hilaws.mapping import spec_for
from hilaws.operands import asked_for
from hilaws.programs.graphs import Graph
from hilaws.programs.specs import Role

MESH = {"i": 2}


@dataclass(frozen=True)
class Context:
    """`dense` holds the graph's arrays, then a tangent for each, then the score's weights."""

    graph: Graph
    role: Role
    wrt: list[int]

    @property
    def count(self) -> int:
        return len(self.graph.arrays)

    @property
    def mapping_specs(self) -> list[Any]:
        """`in_axes` for a stack of states."""
        return [spec_for(self.graph.calls[0], ty, 0) for ty in self.graph.state_types]

    @property
    def replicated_specs(self) -> list[Any]:
        """`in_specs` that give every device the whole state."""
        partitioning: Any = self.graph.subject.partitioning

        def spec(ty: Any, view: Any) -> Any:
            if not isinstance(ty, _jax.HiType):
                return jax.P()
            whole = jax.tree.map(lambda x: jax.P(*[None] * x.ndim), view)
            return partitioning.spec(whole, **asked_for(partitioning.spec, {"ty": ty}, 1))

        return list(map(spec, self.graph.state_types, self.graph.view_types))

    @property
    def array_specs(self) -> list[Any]:
        """For the arrays and their tangents: sharded on one dimension, if there is one to split."""
        call, *others = self.graph.calls
        even = [dim for dim in call.outline.shardable() if call.sizes[dim] % 2 == 0]
        halves = [
            d
            for d in even
            if call.outline.admits({**call.sizes, d: call.sizes[d] // 2}, call.choices)
        ]
        if others or not halves:
            return [jax.P()] * (2 * self.count)
        return call.specs({halves[0]: ["i"]}) * 2

    def total(self, state: Any) -> Any:
        views = floats(jax.tree.leaves(self.graph.view(state)))
        return sum(x.real.sum().astype("float32") for x in views)
