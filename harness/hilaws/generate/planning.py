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
from dataclasses import replace
from random import Random

from hilaws.declare import shapes
from hilaws.declare.law import EFFORTS, Law, Variant, to_data
from hilaws.declare.resolving import Choices, ResolvedOp
from hilaws.errors import SetupError
from hilaws.generate.cases import Case, Profile
from hilaws.generate.draws import Draw, draws
from hilaws.generate.sizing import Row, sizes_for

MAX_COMBINATIONS = 64
MAX_SHARDED_EXAMPLES = 16
# A given call has one shape, and its values stay near one point, so fewer cases cover it.
GIVEN_SHAPES = ("distinct", "square", "ones", "long")
GIVEN_EXAMPLES = 16
GIVEN_ELEMENTS = 2**20  # over all of a case's examples


def _features(row: Row, effort: int) -> set[object]:
    """What a row covers. A size-1 axis hides too much to count for a variant."""
    # A variant is the same at every rank, if it exists there.
    variant, statics = json.dumps(row.variant), set(enumerate(row.choices))
    full = row.shape in ("distinct", "square")
    if row.shape == "long":
        return {("long", row.dim), *(("long", s, row.dim * (effort > 2)) for s in statics)}
    if row.op.units:  # a light plan takes one way to broadcast, and a thorough one pairs
        covered = (row.op.units if effort else "broadcast", variant if effort >= 2 else "")
        return {covered} if full and (row.first or effort >= 2) else set()
    found: set[object] = {"any"}
    if full:
        found |= {variant, row.shape, *statics}
    if effort >= 1 and row.first:
        found.add((row.shape, row.dim if row.shape == "empty" else ""))
        if full:
            found |= {("rank", row.op.rank), *(("first", s) for s in statics)}
    if effort >= 2:
        if full:
            found |= {(variant, x) for x in (row.shape, *statics)}
            found |= set(itertools.combinations(sorted(statics), 2))
        if row.first:
            found |= {(row.shape, x) for x in (row.dim, *statics)}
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
                bounds = [array.high for array in op.arrays]  # at 0, no index would be valid
                dims = [dim for dim in row.dims if shape != "empty" or dim not in bounds]
                yield from (replace(row, dim=dim) for dim in reversed(dims))


def _cover(rows: list[Row], effort: int, draw: Draw) -> Iterator[tuple[Row, dict[str, int]]]:
    """Greedy set cover. Ties go to the earlier row, so laws meet on the same signatures."""
    left = [(row, _features(row, effort)) for row in rows]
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
    rows = list(_rows(law, ranks, contracted))
    effort = max(0, EFFORTS.index(law.effort) + profile.effort)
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
