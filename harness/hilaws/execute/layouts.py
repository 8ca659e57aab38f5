"""Where a sharded dimension ends up in a call's views, and the specs that say so.

An axis of a view belongs to a dimension if it shrinks with it. That takes only the shapes
of unsharded traces, so none of the type's sharding rules has a say.
"""

import jax
from jax.sharding import PartitionSpec

from hilaws._jax import ShapedArray, Type
from hilaws.arrays import Arrays, Pytree
from hilaws.declare.operands import asked_for
from hilaws.declare.variants import Variant
from hilaws.execute.calls import Call, call_of, partition_spec
from hilaws.execute.hivalues import is_hi_type


def _views(call: Call) -> Pytree:
    def views(arrays: Arrays) -> Pytree:
        operands = call.operands(arrays)
        return call.view((operands, call.apply(*operands)))

    return call.traced(views)


def view_specs(call: Call, form: Variant) -> tuple[list[Pytree], Pytree]:
    """A PartitionSpec for each array in the views of the operands, and of the result."""
    sharded, sizes = form.sharded, dict(call.sizes)
    parts = (sizes | {dim: sizes[dim] // form.pieces(dim)} for dim in sharded)
    shards = [call_of(call.op, tuple(part.items()), call.choices) for part in parts]

    def spec(whole: ShapedArray, *pieces: ShapedArray) -> PartitionSpec:
        shrunk = [(piece.shape, on) for piece, on in zip(pieces, sharded.values(), strict=True)]
        axes = enumerate(whole.shape)
        return partition_spec([[a for s, on in shrunk if s[i] != n for a in on] for i, n in axes])

    operands, result = jax.tree.map(spec, _views(call), *map(_views, shards))
    return operands, result


def array_specs(call: Call, form: Variant) -> tuple[tuple[Pytree, ...], Pytree]:
    """`in_specs` and `out_specs` for `call.plain`, which takes and returns arrays."""
    return (call.specs(form.sharded),), jax.tree.leaves(view_specs(call, form)[1])


def shard_map_specs(call: Call, form: Variant) -> tuple[tuple[Pytree, ...], Pytree]:
    """`in_specs` for the operands, and `out_specs` for the result."""
    partitioning = call.op.subject.partitioning
    assert partitioning and partitioning.spec
    make = partitioning.spec

    def spec(ty: Type, of_view: Pytree) -> object:
        if not is_hi_type(ty):
            return of_view
        return make(of_view, **asked_for(make, {"ty": ty}, 1))

    operands, result = jax.tree.map(spec, call.types, view_specs(call, form))
    return tuple(operands), result
