"""What a transformation may need to know about the program that it is part of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
from jax.sharding import PartitionSpec

from hilaws.arrays import Arrays, Function, Stack, Value
from hilaws.execute.graphs import Graph
from hilaws.execute.layouts import hi_spec
from hilaws.execute.mapping import spec_for

MESH = {"i": 2}


@dataclass(frozen=True)
class Context:
    """Only data and functions, so that a failure's script can hold a copy."""

    role: str
    count: int  # of the graph's arrays. After them come their tangents, then the score's weights.
    wrt: Sequence[int]
    enter: Callable[[Arrays], list[Value]]  # from all of those to the state
    view: Function  # of a state
    decoys: list[Stack]  # the arrays of another example
    mapping_specs: list[object]  # for a stack of states
    replicated_specs: list[object]  # that give every device the whole state
    array_specs: list[PartitionSpec]


def context(
    graph: Graph, role: str, wrt: Sequence[int], needs: Sequence[str], decoys: list[Stack]
) -> Context:
    mapping, replicated = [], []
    for x in graph.state:
        ty, view = x.call.types[0][x.operand], x.call.view_of_operand(x.operand)
        if "vmap" in needs:
            mapping.append(spec_for(x.call, ty, 0))
        if "shard_map" in needs:
            whole = jax.tree.map(lambda y: jax.P(*[None] * y.ndim), view)
            replicated.append(hi_spec(graph.subject, ty, whole))
    specs = mapping, replicated, _split(graph) if "sharding" in needs else []
    return Context(role, len(graph.arrays), wrt, graph.enter, graph.view, decoys, *specs)


def _split(graph: Graph) -> list[PartitionSpec]:
    """Split one dimension of a lone call. In a chain, the next op might refuse that."""
    call, *others = graph.calls
    for dim in [] if others else call.op.shardable("split"):
        half = {**call.sizes, dim: call.sizes[dim] // 2}
        if call.sizes[dim] % 2 == 0 and call.op.admits(half, call.choices):
            return call.specs({dim: ["i"]})
    return [jax.P()] * len(graph.arrays)
