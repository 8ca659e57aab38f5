"""What a transformation may need to know about the program that it is part of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax

from hilaws import _jax
from hilaws.calls import Arrays
from hilaws.derivatives import floats, wide
from hilaws.mapping import spec_for
from hilaws.operands import asked_for
from hilaws.programs.graphs import Graph

MESH = {"i": 2}


@dataclass(frozen=True)
class Context:
    """`dense` holds the graph's arrays, then a tangent for each, then the score's weights."""

    role: str
    count: int  # of the graph's arrays
    wrt: list[int]
    enter: Any  # dense -> state
    total: Any  # state -> the sum of its views
    mapping_specs: Any  # for a stack of states
    replicated_specs: Any  # that give every device the whole state
    array_specs: Any  # for the arrays and their tangents
    decoys: Any  # the arrays of another example


def context(
    graph: Graph, role: str, wrt: list[int], needs: Sequence[str], decoys: Arrays
) -> Context:
    def total(state: Any) -> Any:
        views = floats(jax.tree.leaves(graph.view(state)))
        return sum(wide(x).real.sum().astype("float32") for x in views)

    mapping = [spec_for(graph.calls[0], ty, 0) for ty in graph.state_types if "vmap" in needs]
    replicated = _replicated(graph) if "shard_map" in needs else []
    arrays = _sharded(graph) * 2 if "sharding" in needs else []
    return Context(
        role, len(graph.arrays), wrt, graph.enter, total, mapping, replicated, arrays, decoys
    )


def _replicated(graph: Graph) -> list[Any]:
    partitioning: Any = graph.subject.partitioning

    def spec(ty: Any, view: Any) -> Any:
        if not isinstance(ty, _jax.HiType):
            return jax.P()
        whole = jax.tree.map(lambda x: jax.P(*[None] * x.ndim), view)
        return partitioning.spec(whole, **asked_for(partitioning.spec, {"ty": ty}, 1))

    return list(map(spec, graph.state_types, graph.view_types))


def _sharded(graph: Graph) -> list[Any]:
    """Split one dimension of a lone call. In a chain, the next op might refuse it."""
    call, *others = graph.calls
    for dim in [] if others else call.outline.shardable("split"):
        half = {**call.sizes, dim: call.sizes[dim] // 2}
        if call.sizes[dim] % 2 == 0 and call.outline.admits(half, call.choices):
            return call.specs({dim: ["i"]})
    return [jax.P()] * len(graph.arrays)
