"""Variants that several families share."""

from collections.abc import Sequence

import msgspec

from hilaws.declare import shapes
from hilaws.declare.law import Mode, V, Variant
from hilaws.declare.resolving import ResolvedOp

WITH_LONG_AXES = ("distinct", "square", "ones", "large", "thin", "long")
MAX_VARIANTS = 48
MAX_DEVICES = 8


def a_few(variants: Sequence[V]) -> list[V]:
    """All of them, unless an op has so many operands that they must be sampled."""
    count = min(len(variants), MAX_VARIANTS)
    return [variants[i * len(variants) // count] for i in range(count)]


def unless_given(op: ResolvedOp) -> list[Variant]:
    """For a law that takes a declaration."""
    return [] if op.subject.given else [Variant()]


def is_swept(op: ResolvedOp) -> bool:
    """Whether generated programs cover the op, so that a law needn't repeat them."""
    return bool(op.subject.make) and not op.lacks("model")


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
    if op.subject.given:
        return _each_axis(op) if "shard" in kinds.split() else []
    if not (dims := op.shardable(*kinds.split())):
        return []
    grid = {"i": 2, "j": 4}
    both = {dims[0]: ["i"], dims[-1]: ["j"]} if dims[1:] else {dims[0]: ["i", "j"]}
    return [
        Variant(mesh=grid, sharded=both),
        *(Variant(mesh={"i": 4}, sharded={dim: ["i"]}) for dim in dims),
        Variant(mesh=grid, sharded={dims[0]: ["j"]}),
    ]


def _each_axis(op: ResolvedOp) -> list[Variant]:
    """For a given call: the axes of one size in all operands together, then in each alone."""
    assert op.subject.given
    arrays = [[i for i in x.indices if i not in op.handles] for x in op.operands]
    groups = [[i for own in arrays for i in own], *([] if op.subject.given.alike else arrays)]
    found: dict[tuple[str, ...], int] = {}
    for group in groups:
        sizes = {i: [side.factor for side in op.sides[i]] for i in group}
        for size in dict.fromkeys(n for shape in sizes.values() for n in shape if n):
            pieces = next((n for n in range(2, MAX_DEVICES + 1) if size % n == 0), None)
            axes = {i: [a for a, n in enumerate(shape) if n == size] for i, shape in sizes.items()}
            # Where an array has several axes of this size, each gets its turn.
            for turn in range(max(map(len, axes.values())) if pieces else 0):
                places = (shapes.place(i, own[turn % len(own)]) for i, own in axes.items() if own)
                found[tuple(places)] = pieces or 1
    return a_few(
        [Variant(mesh={"i": n}, sharded={x: ["i"] for x in places}) for places, n in found.items()]
    )
