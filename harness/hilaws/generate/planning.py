"""Choosing the few cases that cover a check.

Compiling costs a thousand times what another set of values does, and a random sample of
signatures would miss the one batch axis that a rule gets wrong. So a plan is a covering:
each variant, static parameter and kind of shape, and for some laws each pair of them.
Hypothesis draws the sizes and edge values within it.
"""

import hashlib
import itertools
import json
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from random import Random

from hilaws.declare import shapes
from hilaws.declare.law import EFFORTS, Data, Law, Variant, to_data
from hilaws.declare.resolving import Choices, ResolvedOp
from hilaws.errors import SetupError
from hilaws.generate.cases import Case, Profile
from hilaws.generate.draws import Draw, draws

MAX_COMBINATIONS = 64
MAX_ELEMENTS = 2**16
MAX_SHARDED_EXAMPLES = 16
SEARCH = 300
# Past the tiles of kernels and the range of a byte, and odd, so that every tile leaves a tail.
LONG, LONG_CONTRACTION = 256, 1024
BESIDE_A_LONG_AXIS = (3, 5, 2)
MAX_LONG_ELEMENTS = 2**18
# A given call has one shape, and its values stay near one point, so fewer cases cover it.
GIVEN_SHAPES = ("distinct", "square", "ones", "long")
GIVEN_EXAMPLES = 16
GIVEN_ELEMENTS = 2**20  # over all of a case's examples


@dataclass(frozen=True)
class Row:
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

    def features(self, effort: int) -> set[object]:
        """What this row covers. A size-1 axis hides too much to count for a variant."""
        # A variant is the same at every rank, if it exists there.
        variant, statics = json.dumps(self.variant), set(enumerate(self.choices))
        full = self.shape in ("distinct", "square")
        found: set[object] = {"any"}
        if self.shape == "long":
            return {("long", self.dim)}
        if self.op.units:  # a light plan takes one way to broadcast, and a thorough one pairs
            ways = self.op.units if effort else "broadcast"
            return (
                {(ways, variant if effort >= 2 else "")}
                if full and (self.first or effort >= 2)
                else set()
            )
        if full:
            found |= {variant, self.shape, *statics}
        if effort >= 1 and self.first:
            found.add((self.shape, self.dim if self.shape == "empty" else ""))
            if full:
                found |= {("rank", self.op.rank), *(("first", s) for s in statics)}
        if effort >= 2:
            if full:
                found |= {(variant, x) for x in (self.shape, *statics)}
                found |= set(itertools.combinations(sorted(statics), 2))
            if self.first:
                found |= {(self.shape, x) for x in (self.dim, *statics)}
        return found


def choices_for(op: ResolvedOp) -> list[Choices]:
    counts = [len(static.choices) for static in op.statics]
    if math.prod(counts) <= MAX_COMBINATIONS:
        return list(itertools.product(*map(range, counts)))
    rng = Random(0)
    each = [tuple(i % n for n in counts) for i in range(max(counts))]
    return each + [tuple(map(rng.randrange, counts)) for _ in range(MAX_COMBINATIONS)]


def _rows(law: Law, ranks: list[ResolvedOp], contracted: Collection[str]) -> Iterator[Row]:
    for op in ranks:
        kinds = [x for x in law.shapes if x in GIVEN_SHAPES or not op.subject.given]
        variants = [(data, law.acted_on(data)) for data in map(to_data, law.variants(op))]
        for shape, variant, choices in itertools.product(kinds, variants, choices_for(op)):
            row = Row(op, choices, shape, *variant, first=variant is variants[0])
            if shape in ("distinct", "square", "ones"):
                yield row
            elif shape == "long":
                # A law with a batch is about that axis. "" stands for all axes at once.
                dims = shapes.batch(row.form.batch) or [*op.dims, *[""] * (len(op.dims) in (2, 3))]
                if row.first and op is ranks[0]:
                    yield from (replace(row, dim=dim, contracted=dim in contracted) for dim in dims)
            elif row.first and (shape != "empty" or not op.lacks("empty")):
                bounds = [
                    array.high for array in op.arrays if shape == "empty"
                ]  # no index is valid
                yield from (
                    replace(row, dim=dim) for dim in reversed(row.dims) if dim not in bounds
                )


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
    """Odd multiples of what the op insists on: one axis just past its limit, or all past 32."""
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


def _cover(rows: list[Row], effort: int, draw: Draw) -> Iterator[tuple[Row, dict[str, int]]]:
    """Greedy set cover. Ties go to the earlier row, so laws meet on the same signatures."""
    left = [(row, row.features(effort)) for row in rows]
    while left := [(row, features) for row, features in left if features]:
        row, gained = left.pop(max(range(len(left)), key=lambda i: len(left[i][1])))
        if (sizes := sizes_for(row, draw)) is not None:
            yield row, sizes
            left = [(other, features - gained) for other, features in left]


def seed_for(seed: int, check_id: str, key: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}/{check_id}/{key}".encode()).digest()[:6])


def _examples(profile: Profile, form: Variant) -> int:
    if form.mesh:  # a call on several devices costs fifty on one
        return min(profile.examples // 4, MAX_SHARDED_EXAMPLES)
    return profile.examples // 4 if form.batch else profile.examples


def _for_a_given_call(law: Law, op: ResolvedOp, profile: Profile) -> tuple[Law, Profile]:
    elements = sum(math.prod(side.factor for side in sides) for sides in op.sides)
    examples = min(profile.examples * GIVEN_EXAMPLES // 64, GIVEN_ELEMENTS // max(elements, 1))
    law = replace(
        law,
        effort="standard" if law.foundation else "light",
        shapes=law.shapes if law.foundation else law.shapes[:1],
        eager=law.eager and (law.foundation or law.own),
    )
    return law, replace(profile, examples=max(examples, 4))


def plan(
    check: str,
    law: Law,
    ranks: list[ResolvedOp],
    profile: Profile,
    seed: int,
    contracted: Collection[str] = (),
) -> list[Case]:
    if ranks[0].subject.given:
        law, profile = _for_a_given_call(law, ranks[0], profile)
    rows, effort = (
        list(_rows(law, ranks, contracted)),
        max(0, EFFORTS.index(law.effort) + profile.effort),
    )
    cases: dict[str, Case] = {}
    for draw in draws(f"{seed}/{ranks[0].subject.name}", profile.rounds):
        for row, sizes in _cover(rows, effort, draw):
            key = json.dumps([sizes, row.choices, row.variant])
            examples = _examples(profile, row.form) * (2 if law.values == "edges" else 1)
            if row.shape == "long":
                examples = max(examples // (8 if row.form.batch else 4), 2)
            own = seed_for(seed, check, key)
            case = Case(check, sizes, row.choices, row.variant, False, own, examples, draw.edges)
            cases.setdefault(key, case)
    if not cases:
        raise SetupError(
            f"{check}: found no valid shapes. Check the op's patterns and where= against "
            "those of make; a pattern such as '32*n' asks for multiples"
        )
    found = list(cases.values())
    return [*found, replace(found[0], eager=True)] if law.eager else found
