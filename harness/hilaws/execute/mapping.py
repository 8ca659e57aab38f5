"""Putting a call's operands on batch axes, and the vmap of a call."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from hilaws._jax import Type
from hilaws.arrays import Arrays, Function, Value
from hilaws.declare.operands import asked_for
from hilaws.execute.calls import Call
from hilaws.execute.hivalues import is_hi_type

Axes = Sequence[int | None]  # for each operand


def spec_for(call: Call, ty: Type, axis: int | None) -> object:
    """The `in_axes` or `out_axes` entry that maps `axis`, for examples of type `ty`."""
    mapping = call.op.subject.mapping
    if axis is None or mapping is None or not is_hi_type(ty):
        return axis
    if not callable(mapping.spec):
        return mapping.spec
    return mapping.spec(axis, **asked_for(mapping.spec, {"ty": ty}, 1))


def stacker(call: Call, axes: Axes) -> tuple[Callable[[Arrays], list[Value]], tuple[object, ...]]:
    """A function from arrays with a leading batch axis to operands, and their `in_axes`.

    An operand whose axis is None is the first example.
    """
    specs = tuple(spec_for(call, ty, axis) for ty, axis in zip(call.types[0], axes, strict=True))
    plan = [(*builder, axis, spec) for builder, axis, spec in zip(call.builders, axes, specs)]

    def stack(arrays: Arrays) -> list[Value]:
        operands = []
        for build, span, axis, spec in plan:
            if axis is None:
                operands.append(build(*[first(x) for x in arrays[span]]))
            else:
                moved = [jnp.moveaxis(x, 0, axis) for x in arrays[span]]
                operands.append(jax.vmap(build, axis, spec, axis_size=len(arrays[0]))(*moved))
        return operands

    return stack, specs


def first(x: jax.Array) -> jax.Array:
    """`x[0]`, also where the first axis is sharded."""
    sharding = jax.typeof(x).sharding
    if sharding.spec[0]:
        x = jax.reshard(x, jax.P(None, *tuple(sharding.spec)[1:]))
    return x[0]


def mapped(call: Call, axes: Axes, f: Function | None = None, **names: Any) -> Function:
    """The program that maps `f`, by default the op and its view, over `axes`."""
    stack, specs = stacker(call, axes)
    each = f or call.viewed
    return lambda arrays: jax.vmap(each, specs, axis_size=len(arrays[0]), **names)(*stack(arrays))


def varies(axes: Axes) -> list[list[bool]]:
    return [[axis is not None] for axis in axes]


def per_device(call: Call, axes: Axes, f: Function) -> Function:
    """The program that loops `f` over each device's share of a batch, which is sharded on `i`."""
    apart = [axis is not None for axis, x in zip(axes, call.op.operands) for _ in x.arrays]
    in_specs = ([jax.P("i") if on else jax.P() for on in apart],)

    def share(arrays: Arrays) -> Arrays:
        steps = range(len(arrays[apart.index(True)]))
        results = [f([x[i] if on else x for x, on in zip(arrays, apart)]) for i in steps]
        return [jnp.stack(column) for column in zip(*results)]

    def program(arrays: Arrays) -> Arrays:
        shared = [x if on else first(x) for x, on in zip(arrays, apart)]
        return jax.shard_map(share, in_specs=in_specs, out_specs=jax.P("i"))(shared)

    return program
