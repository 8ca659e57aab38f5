"""Valid sizes of each kind of shape, for an op and its `where`."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from random import Random

from hilaws.declare import shapes
from hilaws.declare.law import Data, Variant
from hilaws.declare.resolving import Choices, ResolvedOp
from hilaws.generate.draws import Draw

MAX_ELEMENTS = 2**16
SEARCH = 300
# Past the tiles of kernels and the range of a byte, and odd, so that every tile leaves a tail.
LONG, LONG_CONTRACTION = 256, 1024
BESIDE_A_LONG_AXIS = (3, 5, 2)
MAX_LONG_ELEMENTS = 2**18


@dataclass(frozen=True)
class Row:
    """A case before it has sizes."""

    op: ResolvedOp
    choices: Choices
    shape: str
    variant: Data = field(default_factory=dict)
    form: Variant = field(default_factory=Variant)  # what the harness acts on in it
    first: bool = True  # a law lists its fullest variant first
    dim: str = ""  # the one that a `thin`, `large`, `long` or `empty` shape is about
    contracted: bool = False  # whether the op's result lacks that one

    @property
    def dims(self) -> list[str]:
        return self.op.dims + shapes.batch(self.form.batch)


def sizes_for(row: Row, draw: Draw) -> dict[str, int] | None:
    """Valid sizes of the row's kind: the drawn ones, or multiples of them."""
    dims = row.dims
    if row.shape == "long":
        return _long_sizes(row, draw)
    if row.op.subject.given:
        return _batch_sizes(row)
    if len(dims) > 4:  # keep the arrays small
        draw = replace(draw, distinct=tuple(sorted(draw.distinct)), side=2)
    # From the last axis to the first, so that ops, ranks and batches meet on the same shapes.
    outwards = [*reversed(row.op.dims), *dims[len(row.op.dims) :]]
    distinct = dict(zip(outwards, itertools.cycle(draw.distinct)))
    base = {
        "square": dict.fromkeys(dims, draw.side),
        "ones": dict.fromkeys(dims, 1),
    }.get(row.shape, {dim: distinct[dim] for dim in dims})
    if row.dim:
        base[row.dim] = {"thin": 1, "large": draw.large, "empty": 0}[row.shape]
    for local in itertools.islice(_candidates(base, _hints(row), row.shape == "square"), SEARCH):
        local = local | dict.fromkeys(row.op.units, 1)
        sizes = {dim: size * row.form.pieces(dim) for dim, size in local.items()}
        if all(row.op.admits(x, row.choices) for x in (local, sizes)) and (
            _elements(row, sizes) <= MAX_ELEMENTS or row.shape == "ones" or not dims
        ):
            return sizes
    return None


def _hints(row: Row) -> list[int]:
    """Numbers that valid sizes may have to be multiples of."""
    statics = [s.choices[i] for s, i in zip(row.op.statics, row.choices)]
    makers = [a for x in row.op.operands if x.maker for a in x.maker.operands]
    literal = [s.factor for a in makers for s in shapes.sides(getattr(a, "shape", ""), 0)]
    return sorted({2, *(n for n in statics + literal if type(n) is int and 1 < n <= 256)})


def _elements(row: Row, sizes: shapes.Sizes) -> int:
    return max(math.prod(shapes.fill(array.shape, sizes)) for array in row.op.arrays)


def _long_sizes(row: Row, draw: Draw) -> dict[str, int] | None:
    """Odd multiples of what the op insists on: one axis just past its limit, or all past 64."""
    factors = dict.fromkeys(row.dims, 1)
    factors |= {side.name: side.factor for sides in row.op.sides for side in sides if side.name}
    small = dict(zip(reversed(row.op.dims), itertools.cycle(BESIDE_A_LONG_AXIS)))
    least = (LONG_CONTRACTION if row.contracted else LONG) if row.dim else LONG // 4

    def size(dim: str, step: int) -> int:
        if row.dim not in ("", dim):
            return small[dim] * step
        offset = draw.large % 8 + row.dims.index(dim)  # so that long axes differ too
        return (((least + 2 * offset) // (step * factors[dim]) + 1) | 1) * step

    steps = [1, *_hints(row), 4, 8, 16, 32, 64, 128]
    tries = [{dim: step} for step in steps for dim in reversed(row.dims)]
    for stepped in [*tries, *(dict.fromkeys(row.dims, step) for step in steps)]:
        sizes = {dim: size(dim, stepped.get(dim, 1)) for dim in row.dims}
        if row.op.admits(sizes, row.choices):
            batch = math.prod(sizes[dim] for dim in shapes.batch(row.form.batch))
            return sizes if batch * _elements(row, sizes) <= MAX_LONG_ELEMENTS else None
    return None


def _batch_sizes(row: Row) -> dict[str, int]:
    """For a given call: unlike the size of any of its axes, or like that of the last one."""
    taken = [side.factor for sides in row.op.sides for side in reversed(sides)]
    sizes = {
        "distinct": [n for n in range(2, 8) if n not in taken] + [2, 3],
        "square": [next((n for n in taken if 1 < n <= 8), 2)] * 2,
        "ones": [1, 1],
    }[row.shape]
    pieces = {dim: row.form.pieces(dim) for dim in row.dims}
    return {dim: n if n > 1 else size for (dim, n), size in zip(pieces.items(), sizes)}


def _candidates(base: dict[str, int], hints: list[int], square: bool) -> Iterator[dict[str, int]]:
    yield base
    for factor in hints:
        if not square:
            yield from (base | {dim: size * factor} for dim, size in reversed(base.items()))
        yield {dim: size * factor for dim, size in base.items()}
    rng = Random(repr(base))
    while base:
        pool = [*range(2, 10), *hints, *(2 * n for n in hints), 16, 32]
        side = rng.choice(pool)
        yield {
            d: n if n == 0 else side if square else rng.choice([n, *pool]) for d, n in base.items()
        }
