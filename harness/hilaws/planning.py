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
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from hilaws import shapes
from hilaws.cases import Case
from hilaws.draws import Draw, draws
from hilaws.errors import SetupError
from hilaws.options import Profile
from hilaws.outline import Choices, Outline
from hilaws.registry import EFFORTS, Check

MAX_COMBINATIONS = 64
MAX_ELEMENTS = 2**16
MAX_SHARDED_EXAMPLES = 16
SEARCH = 300


@dataclass(frozen=True)
class Row:
    outline: Outline
    variant: dict[str, Any]
    first: bool  # a law lists its fullest variant first
    choices: Choices
    shape: str
    dim: str = ""  # the one that a `thin`, `large` or `empty` shape is about

    @property
    def dims(self) -> list[str]:
        return self.outline.dims + shapes.batch(self.variant.get("batch", 0))

    def features(self, effort: int) -> set[Any]:
        """What this row covers. A size-1 axis hides too much to count for a variant."""
        # A variant is the same at every rank, if it exists there.
        variant, statics = json.dumps(self.variant), set(enumerate(self.choices))
        full = self.shape in ("distinct", "square")
        found: set[Any] = {"any"}
        if full:
            found |= {variant, self.shape, *statics}
        if effort >= 1 and self.first:
            found.add((self.shape, self.dim if self.shape == "empty" else ""))
            if full:
                found |= {("rank", self.outline.rank), *(("first", s) for s in statics)}
        if effort >= 2:
            if full:
                found |= {(variant, x) for x in (self.shape, *statics)}
                found |= set(itertools.combinations(sorted(statics), 2))
            if self.first:
                found |= {(self.shape, x) for x in (self.dim, *statics)}
        return found


def _choices(outline: Outline) -> list[Choices]:
    counts = [len(static.choices) for static in outline.statics]
    if math.prod(counts) <= MAX_COMBINATIONS:
        return list(itertools.product(*map(range, counts)))
    rng = Random(0)
    each = [tuple(i % n for n in counts) for i in range(max(counts))]
    return each + [tuple(map(rng.randrange, counts)) for _ in range(MAX_COMBINATIONS)]


def _rows(check: Check, outlines: list[Outline]) -> Iterator[Row]:
    for outline in outlines:
        variants = check.law.variants(outline)
        for shape, variant, choices in itertools.product(
            check.law.shapes, variants, _choices(outline)
        ):
            row = Row(outline, variant, variant is variants[0], choices, shape)
            if shape in ("distinct", "square", "ones"):
                yield row
            elif row.first and (shape != "empty" or not outline.lacks("empty")):
                yield from (replace(row, dim=dim) for dim in reversed(row.dims))


def sizes_for(row: Row, draw: Draw) -> dict[str, int] | None:
    """Valid sizes of the row's kind: the drawn ones, or multiples of them."""
    dims = row.dims
    if len(dims) > 4:  # keep the arrays small
        draw = replace(draw, distinct=tuple(sorted(draw.distinct)), side=2)
    # From the last axis to the first, so that ops, ranks and batches meet on the same shapes.
    outwards = [*reversed(row.outline.dims), *dims[len(row.outline.dims) :]]
    distinct = dict(zip(outwards, itertools.cycle(draw.distinct)))
    base = {
        "square": dict.fromkeys(dims, draw.side),
        "ones": dict.fromkeys(dims, 1),
    }.get(row.shape, {dim: distinct[dim] for dim in dims})
    if row.dim:
        base[row.dim] = {"thin": 1, "large": draw.large, "empty": 0}[row.shape]
    statics = [s.choices[i] for s, i in zip(row.outline.statics, row.choices)]
    makers = [a for x in row.outline.operands if x.maker for a in x.maker.operands]
    literal = [s.factor for a in makers for s in shapes.sides(getattr(a, "shape", ""), 0)]
    hints = sorted({2, *(n for n in statics + literal if type(n) is int and 1 < n <= 256)})
    probe = Case("", {}, variant=row.variant)
    for local in itertools.islice(_candidates(base, hints, row.shape == "square"), SEARCH):
        sizes = {dim: size * probe.pieces(dim) for dim, size in local.items()}
        if all(row.outline.admits(x, row.choices) for x in (local, sizes)):
            biggest = max(math.prod(shapes.fill(a.shape, sizes)) for a in row.outline.arrays)
            if biggest <= MAX_ELEMENTS or row.shape == "ones" or not dims:
                return sizes
    return None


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


def _examples(profile: Profile, variant: dict[str, Any]) -> int:
    if variant.get("mesh"):  # a call on several devices costs fifty on one
        return min(profile.examples // 4, MAX_SHARDED_EXAMPLES)
    return profile.examples // 4 if variant.get("batch") else profile.examples


def plan(check: Check, outlines: list[Outline], profile: Profile, seed: int) -> list[Case]:
    law, rows = check.law, list(_rows(check, outlines))
    effort = max(0, EFFORTS.index(law.effort) + profile.effort)
    cases: dict[str, Case] = {}
    for draw in draws(f"{seed}/{check.subject.name}", profile.rounds):
        for row, sizes in _cover(rows, effort, draw):
            key = json.dumps([sizes, row.choices, row.variant])
            examples = _examples(profile, row.variant) * {"edges": 2}.get(law.values, 1)
            own_seed = seed_for(seed, check.id, key)
            case = Case(
                check.id, sizes, row.choices, row.variant, False, own_seed, examples, draw.edges
            )
            cases.setdefault(key, case)
    if not cases:
        raise SetupError(
            f"{check.id}: found no valid shapes. Check the op's patterns and where= against "
            "those of make; a pattern such as '32*n' asks for multiples"
        )
    found = list(cases.values())
    return found + [replace(found[0], eager=True)] * law.eager
