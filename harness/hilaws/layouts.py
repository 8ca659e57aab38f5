"""Where a sharded dimension ends up in a call's views, and the specs that say so.

An axis of a view belongs to a dimension if it shrinks with it. That takes only the shapes
of unsharded traces, so none of the type's sharding rules has a say.
"""

from typing import Any

import jax

from hilaws import _jax
from hilaws.calls import Call, partition_spec
from hilaws.operands import asked_for
from hilaws.trial import Trial


def _views(call: Call) -> Any:
    def views(arrays: Any) -> Any:
        operands = call.operands(arrays)
        return call.view((operands, call.apply(*operands)))

    return call.traced(views)


def view_specs(t: Trial) -> tuple[list[Any], Any]:
    """A PartitionSpec for each array in the views of the operands, and of the result."""
    sharded, sizes = t.variant["sharded"], t.case.sizes
    shards = [t.sibling(sizes=sizes | {d: sizes[d] // t.case.pieces(d)}).call for d in sharded]

    def spec(whole: Any, *pieces: Any) -> Any:
        shrunk = [(piece.shape, on) for piece, on in zip(pieces, sharded.values(), strict=True)]
        axes = enumerate(whole.shape)
        return partition_spec([[a for s, on in shrunk if s[i] != n for a in on] for i, n in axes])

    operands, result = jax.tree.map(spec, _views(t.call), *map(_views, shards))
    return operands, result


def shard_map_specs(t: Trial) -> tuple[tuple[Any, ...], Any]:
    """`in_specs` for the operands, and `out_specs` for the result."""
    partitioning = t.outline.subject.partitioning
    assert partitioning and partitioning.spec
    make = partitioning.spec

    def spec(ty: Any, of_view: Any) -> Any:
        if not isinstance(ty, _jax.HiType):
            return of_view
        return make(of_view, **asked_for(make, {"ty": ty}, 1))

    operands, result = jax.tree.map(spec, t.call.types, view_specs(t))
    return tuple(operands), result
