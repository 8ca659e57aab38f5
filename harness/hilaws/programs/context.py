"""What a transformation may need to know about the program that it is part of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
from jax.sharding import PartitionSpec

from hilaws._jax import Type
from hilaws.arrays import Arrays, Pytree, Stack, Value, floats
from hilaws.declare.operands import asked_for
from hilaws.execute.derivatives import wide
from hilaws.execute.graphs import Graph
from hilaws.execute.hivalues import is_hi_type
from hilaws.execute.mapping import spec_for

MESH = {"i": 2}


@dataclass(frozen=True)
class Context:
    """`dense` holds the graph's arrays, then a tangent for each, then the score's weights."""

    role: str
    count: int  # of the graph's arrays
    wrt: Sequence[int]
    enter: Callable[[Arrays], list[Value]]  # from `dense` to the state
    total: Callable[[list[Value]], jax.Array]  # the sum of a state's views
    mapping_specs: list[object]  # for a stack of states
    replicated_specs: list[object]  # that give every device the whole state
    array_specs: list[PartitionSpec]  # for the arrays and their tangents
    decoys: list[Stack]  # the arrays of another example


def context(
    graph: Graph, role: str, wrt: Sequence[int], needs: Sequence[str], decoys: list[Stack]
) -> Context:
    def total(state: list[Value]) -> Pytree:
        views = floats(jax.tree.leaves(graph.view(state)))
        return sum(wide(x).real.sum().astype("float32") for x in views)

    mapping = [spec_for(graph.calls[0], ty, 0) for ty in graph.state_types if "vmap" in needs]
    replicated = _replicated(graph) if "shard_map" in needs else []
    arrays = _sharded(graph) * 2 if "sharding" in needs else []
    return Context(
        role, len(graph.arrays), wrt, graph.enter, total, mapping, replicated, arrays, decoys
    )


def _replicated(graph: Graph) -> list[object]:
    partitioning = graph.subject.partitioning
    assert partitioning and partitioning.spec
    make = partitioning.spec

    def spec(ty: Type, view: Pytree) -> object:
        if not is_hi_type(ty):
            return jax.P()
        whole = jax.tree.map(lambda x: jax.P(*[None] * x.ndim), view)
        return make(whole, **asked_for(make, {"ty": ty}, 1))

    return list(map(spec, graph.state_types, graph.view_types))


def _sharded(graph: Graph) -> list[PartitionSpec]:
    """Split one dimension of a lone call. In a chain, the next op might refuse it."""
    call, *others = graph.calls
    for dim in [] if others else call.op.shardable("split"):
        half = {**call.sizes, dim: call.sizes[dim] // 2}
        if call.sizes[dim] % 2 == 0 and call.op.admits(half, call.choices):
            return call.specs({dim: ["i"]})
    return [jax.P()] * len(graph.arrays)
