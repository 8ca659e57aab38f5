"""Variants that several families share."""

from collections.abc import Sequence

import msgspec

from hilaws.declare.law import Mode, V, Variant
from hilaws.declare.resolving import ResolvedOp


def all_of(op: ResolvedOp, *modes: str) -> list[int]:
    """Every array that can be differentiated in all `modes`."""
    return [i for group in op.movable(*modes) for i in group]


def in_mode_of(op: ResolvedOp, mode: Mode, variants: Sequence[V]) -> list[V]:
    """The `variants` as derivatives of every array, if the op has such a derivative."""
    wrt = all_of(op, mode)
    return [msgspec.structs.replace(x, mode=mode, wrt=wrt) for x in variants if wrt]


def grads(op: ResolvedOp) -> list[Variant]:
    return in_mode_of(op, "grad", [Variant()])


def both_modes(op: ResolvedOp, batch: int = 0) -> list[Variant]:
    plain = [Variant(batch=batch)]
    return in_mode_of(op, "grad", plain) + in_mode_of(op, "jvp", plain)


def grads_and_a_jvp(op: ResolvedOp, variants: Sequence[V]) -> list[V]:
    return in_mode_of(op, "grad", variants) + in_mode_of(op, "jvp", variants[:1])


def layouts(op: ResolvedOp, kinds: str = "split across shard") -> list[Variant]:
    """Each shardable dimension on a 1-D mesh, and the first ones on a 2-D mesh."""
    if not (dims := op.shardable(*kinds.split())):
        return []
    grid = {"i": 2, "j": 4}
    both = {dims[0]: ["i"], dims[-1]: ["j"]} if dims[1:] else {dims[0]: ["i", "j"]}
    return [
        Variant(mesh=grid, sharded=both),
        *(Variant(mesh={"i": 4}, sharded={dim: ["i"]}) for dim in dims),
        Variant(mesh=grid, sharded={dims[0]: ["j"]}),
    ]
