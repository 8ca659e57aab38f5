"""What a transformation may need to know about the program that it is part of."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
from jax.sharding import PartitionSpec

from hilaws.arrays import Stack
from hilaws.execute.graphs import Graph
from hilaws.execute.layouts import hi_spec
from hilaws.execute.mapping import spec_for

MESH = {"i": 2}


@dataclass(frozen=True)
class Context:
    """`dense` holds the graph's arrays, then a tangent for each, then the score's weights."""

    graph: Graph
    role: str
    wrt: Sequence[int]
    decoys: list[Stack]  # the arrays of another example

    @property
    def count(self) -> int:
        return len(self.graph.arrays)

    @property
    def mapping_specs(self) -> list[object]:
        """For a stack of states."""
        return [spec_for(x.call, x.call.types[0][x.operand], 0) for x in self.graph.state]

    @property
    def replicated_specs(self) -> list[object]:
        """These give every device the whole state."""
        specs = []
        for x in self.graph.state:
            whole = jax.tree.map(
                lambda y: jax.P(*[None] * y.ndim), x.call.view_of_operand(x.operand)
            )
            specs.append(hi_spec(self.graph.subject, x.call.types[0][x.operand], whole))
        return specs

    @property
    def array_specs(self) -> list[PartitionSpec]:
        """These split one dimension of a lone call. In a chain, the next op might refuse that."""
        call, *others = self.graph.calls
        for dim in [] if others else call.op.shardable("split"):
            half = {**call.sizes, dim: call.sizes[dim] // 2}
            if call.sizes[dim] % 2 == 0 and call.op.admits(half, call.choices):
                return call.specs({dim: ["i"]})
        return [jax.P()] * self.count
