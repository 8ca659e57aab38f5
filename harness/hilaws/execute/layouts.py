"""Where a sharded dimension ends up in a call's views, and what the devices say to each other.

An axis of a view belongs to a dimension if it shrinks with it. That takes only the shapes
of unsharded traces, so none of the type's sharding rules has a say.
"""

import re
from functools import partial

import jax
from jax.sharding import PartitionSpec

from hilaws import _jax
from hilaws._jax import ShapedArray, Type
from hilaws.arrays import Pytree
from hilaws.declare.law import Variant
from hilaws.declare.operands import asked_for
from hilaws.declare.subject import Subject
from hilaws.execute.calls import Call, call_of, partition_spec
from hilaws.execute.hivalues import is_hi_type


def view_specs(call: Call, form: Variant) -> tuple[list[Pytree], Pytree]:
    """A PartitionSpec for each array in the views of the operands, and of the result."""
    sharded, sizes = form.sharded, dict(call.sizes)
    parts = (sizes | {dim: sizes[dim] // form.pieces(dim)} for dim in sharded)
    shards = [call_of(call.op, tuple(part.items()), call.choices) for part in parts]

    def spec(whole: ShapedArray, *pieces: ShapedArray) -> PartitionSpec:
        shrunk = [(piece.shape, on) for piece, on in zip(pieces, sharded.values(), strict=True)]
        axes = enumerate(whole.shape)
        return partition_spec([[a for s, on in shrunk if s[i] != n for a in on] for i, n in axes])

    views = [x.traced(lambda arrays, x=x: x.view(x.applied(arrays))) for x in [call, *shards]]
    return jax.tree.map(spec, *views)


def array_specs(call: Call, form: Variant) -> tuple[tuple[Pytree, ...], Pytree]:
    """`in_specs` and `out_specs` for `call.plain`, which takes and returns arrays."""
    return (call.specs(form.sharded),), jax.tree.leaves(view_specs(call, form)[1])


def hi_spec(subject: Subject, ty: Type, of_view: Pytree) -> object:
    """The shard_map spec for a value of this type, from the PartitionSpecs of its view."""
    if not is_hi_type(ty):
        return of_view
    assert subject.partitioning and subject.partitioning.spec
    make = subject.partitioning.spec
    return make(of_view, **asked_for(make, {"ty": ty}, 1))


def shard_map_specs(call: Call, form: Variant) -> tuple[tuple[Pytree, ...], Pytree]:
    """`in_specs` for the operands, and `out_specs` for the result."""
    spec = partial(hi_spec, call.op.subject)
    operands, result = jax.tree.map(spec, call.types, view_specs(call, form))
    return tuple(operands), result


_IN_HLO = re.compile(
    r"\s(all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)(?:-start)?\("
)
_IN_JAXPR = re.compile(r"psum|pmax|pmin|all_gather|all_to_all|reduce_scatter|ppermute")


def compiled_collectives(compiled: jax.stages.Compiled) -> list[str]:
    """The kinds of collective that XLA left in a program. How many is XLA's own business."""
    return sorted(set(_IN_HLO.findall(compiled.as_text() or "")))


def explicit_collectives(jaxpr: _jax.Jaxpr) -> list[str]:
    """The collectives that a jaxpr asks for, in order."""
    found = (_IN_JAXPR.match(equation.primitive.name) for equation in _jax.equations(jaxpr))
    return [match[0] for match in found if match]
