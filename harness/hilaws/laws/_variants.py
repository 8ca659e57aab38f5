"""Variants that several families share."""

from hilaws.outline import Outline
from hilaws.registry import Variants


def all_of(op: Outline, *modes: str) -> list[int]:
    """Every array that can be differentiated in all `modes`."""
    return [i for group in op.movable(*modes) for i in group]


def in_modes(op: Outline, *modes: str, **common: object) -> Variants:
    """A variant for each mode, out of `value`, `grad` and `jvp`, that the op supports."""
    wrt = {mode: [] if mode == "value" else all_of(op, mode) for mode in modes}
    return [{"mode": m, "wrt": on, **common} for m, on in wrt.items() if on or m == "value"]


def layouts(op: Outline, kinds: str = "split across shard") -> Variants:
    """Each shardable dimension on a 1-D mesh, and the first ones on a 2-D mesh."""
    if not (dims := op.shardable(*kinds.split())):
        return []
    grid = {"i": 2, "j": 4}
    both = {dims[0]: ["i"], dims[-1]: ["j"]} if dims[1:] else {dims[0]: ["i", "j"]}
    return [
        {"mesh": grid, "sharded": both},
        *({"mesh": {"i": 4}, "sharded": {dim: ["i"]}} for dim in dims),
        {"mesh": grid, "sharded": {dims[0]: ["j"]}},
    ]
