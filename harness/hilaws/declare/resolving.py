"""An op with its hi operands traced back to their makers. Laws pick variants from it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from hilaws.arrays import Function
from hilaws.declare import shapes
from hilaws.declare.law import FEATURES
from hilaws.declare.operands import Dense, Hi, Key, Ref, Static, asked_for
from hilaws.declare.subject import Op, Partitioning, Subject
from hilaws.errors import SetupError

Choices = tuple[int, ...]
_DERIVATIVES = FEATURES["autodiff"] | {"autodiff"}


@dataclass(frozen=True)
class Operand:
    """A Dense or Hi operand, with the drawn arrays that it is built from."""

    arrays: tuple[Dense, ...]
    span: slice  # where those are among all of the op's arrays
    maker: Op | None = None
    statics: tuple[tuple[str, Static], ...] = ()

    @property
    def indices(self) -> range:
        return range(self.span.start, self.span.stop)

    @property
    def is_mappable(self) -> bool:
        return all(getattr(array, "mappable", True) for array in self.arrays)


@lru_cache(maxsize=4096)
def resolve(subject: Subject, op: Op, rank: int, units: tuple[str, ...] = ()) -> "ResolvedOp":
    return ResolvedOp(subject, op, rank, units)


def resolve_at(subject: Subject, op: Op, sizes: shapes.Sizes) -> "ResolvedOp":
    units = tuple(sorted(filter(shapes.is_unit, sizes)))
    return resolve(subject, op, shapes.rank_of(sizes), units)


def at_each_rank(subject: Subject, op: Op) -> list["ResolvedOp"]:
    """The op at each rank that its `...` may take, the most telling first. Then its broadcasts."""
    whole = resolve(subject, op, 1, ())
    ranks = (1, 0, 2) if "...0" in whole.dims else (0,)
    found = [resolve(subject, op, rank, ()) for rank in ranks]
    # Each axis alone, all of one array's, and one in each array.
    each = [
        [shapes.unit(name, i) for name in shapes.broadcasting(pattern)]
        for i, pattern in enumerate(whole.patterns)
    ]
    crossed = [own[i % len(own)] for i, own in enumerate(filter(None, each))]
    for units in filter(None, [*([one] for own in each for one in own), *each, crossed]):
        broadcast = resolve(subject, op, ranks[0], tuple(sorted(units)))
        if broadcast not in found and set(broadcast.dims) >= set(found[0].dims):
            found.append(broadcast)
    return found


@dataclass(frozen=True)
class ResolvedOp:
    subject: Subject
    declared: Op
    rank: int  # of `...`
    units: tuple[str, ...] = ()  # the axes that are broadcast

    @property
    def patterns(self) -> list[str]:
        """Of each array, as they were written."""
        specs = [x for x in self.declared.operands if not isinstance(x, Static)]
        return [array.shape for spec in specs for array in self._arrays_of(spec)]

    def _arrays_of(self, spec: Dense | Hi) -> list[Dense]:
        if isinstance(spec, Dense):
            return [spec]
        given = iter(spec.arrays)
        pairs = [
            (x, x if isinstance(x, Key) else next(given)) for x in _dense(self.subject.maker(spec))
        ]
        return [own if isinstance(own, Dense) else base.shaped(own) for base, own in pairs]

    @cached_property
    def operands(self) -> list[Operand]:
        found: list[Operand] = []
        for spec in self.declared.operands:
            if isinstance(spec, Static):
                continue
            start = found[-1].span.stop if found else 0
            arrays = tuple(
                x.shaped(shapes.settled(x.shape, i, self.units)) if "#" in x.shape else x
                for i, x in enumerate(self._arrays_of(spec), start)
            )
            maker = self.subject.maker(spec) if isinstance(spec, Hi) else None
            statics = maker.statics | spec.statics if maker and isinstance(spec, Hi) else {}
            found.append(
                Operand(arrays, slice(start, start + len(arrays)), maker, tuple(statics.items()))
            )
        return found

    @cached_property
    def arrays(self) -> list[Dense]:
        return [array for operand in self.operands for array in operand.arrays]

    @cached_property
    def sides(self) -> list[tuple[shapes.Side, ...]]:
        return [shapes.sides(array.shape, self.rank) for array in self.arrays]

    @cached_property
    def dims(self) -> list[str]:
        """Those of the arrays, after any that only a static parameter has."""
        own = [side.name for sides in self.sides for side in sides if side.name]
        makers = [array for x in self.operands if x.maker for array in _dense(x.maker)]
        matched = {side.name for array in makers for side in shapes.sides(array.shape, 0)}
        of_the_op = [
            x
            for x in [*self.declared.operands, *self.declared.statics.values()]
            if isinstance(x, Static)
        ]
        others = [d for x in self.statics for d in x.dims if x in of_the_op or d not in matched]
        return list(dict.fromkeys([*(dim for dim in others if dim not in own), *own]))

    @cached_property
    def refs(self) -> list[int]:
        """Which of the operands are refs."""
        return [i for i, x in enumerate(self.operands) if isinstance(x.arrays[0], Ref)]

    @cached_property
    def statics(self) -> dict[Static, list[str]]:
        """Each static parameter, in the order of a case's choices, with its names."""
        found: dict[Static, list[str]] = {}
        for op, keywords in [(self.declared, self.declared.statics.items())] + [
            (operand.maker, operand.statics) for operand in self.operands if operand.maker
        ]:
            for name, static in [*((None, s) for s in op.operands), *keywords]:
                if isinstance(static, Static):
                    found.setdefault(static, []).extend(filter(None, [static.name, name]))
        return found

    @cached_property
    def takes_hi(self) -> bool:
        return any(operand.maker for operand in self.operands)

    @property
    def x64(self) -> bool:
        """Whether an array has a dtype that JAX has only with `jax_enable_x64`."""
        return any(x.dtype.name.endswith(("t64", "128")) for x in self.arrays)

    @cached_property
    def on_arrays(self) -> bool:
        """Whether the declaration has no hi value going in or coming out."""
        his = [x for op in self.subject.ops for x in op.operands if isinstance(x, Hi)]
        makers = [self.subject.maker(x) for x in his + [Hi()] * bool(self.subject.make)]
        return not self.takes_hi and all(self.declared.fn != maker.fn for maker in makers)

    def _absent(self, feature: str) -> str:
        """What the declaration would need to claim `feature`, if it doesn't have that."""
        subject, partitioning = self.subject, self.subject.partitioning
        makers = [x.maker for x in self.operands if x.maker]
        view = subject.view is None and not self.on_arrays and "view="
        plain_split = partitioning and self.on_arrays and not subject.make
        spec = not (plain_split or (partitioning and partitioning.spec))
        absent = {
            "vmap": subject.mapping is None and "mapping=",
            "scan": subject.mapping is None and "mapping=",
            "sharding": partitioning is None and "partitioning=",
            "shard_map": (spec and "Partitioning(spec=...)") or view,
            "model": (any(op.model is None for op in [self.declared, *makers]) and "model=")
            or view,
            "conditions": not subject.invariants and "invariants=",
        }
        return absent.get(feature) or ""

    def tries(self, feature: str) -> bool:
        """Whether `feature` is checked though nothing claims it, so that the op may go without."""
        if self.subject.given:
            return feature in FEATURES
        if self.refs and feature in _DERIVATIVES:
            return True
        return feature in FEATURES and self.on_arrays and bool(self._absent(feature))

    def lacks(self, *features: str, trying: bool = True) -> str | None:
        """Why the op can't be checked for one of `features`, if it can't."""
        subject = self.subject
        view = subject.op_of(subject.view)
        unsupported = {
            *subject.unsupported,
            *self.declared.unsupported,
            *(view.unsupported if view else ()),
        }
        for operand in self.operands:  # `movable` sees to a maker's derivatives
            unsupported |= operand.maker.unsupported - _DERIVATIVES if operand.maker else set()
        for feature in features:
            if feature in unsupported:
                return f"{feature} is declared unsupported"
            if (absent := self._absent(feature)) and not (trying and self.tries(feature)):
                return f"{'the call' if subject.given else 'the declaration'} has no {absent}"
        return None

    def movable(self, *modes: str) -> list[list[int]]:
        """For each operand that can be differentiated in all `modes`, its float arrays."""
        groups = [
            [i for i in operand.indices if self.arrays[i].is_movable]
            for operand in self.operands
            if not (operand.maker and operand.maker.unsupported & set(modes))
        ]
        return [] if self.lacks(*modes) else [group for group in groups if group]

    @property
    def handles(self) -> list[int]:
        """The arrays that carry the tangents of given hi values. Moving one moves no value."""
        return [i for i, x in enumerate(self.arrays) if getattr(x, "role", "") == "handle"]

    def named(
        self, choices: Choices, sizes: shapes.Sizes, for_model: bool = False
    ) -> dict[str, object]:
        """The chosen static parameters, by name. The op's own win over its operands'."""
        values: dict[str, object] = {}
        for (static, names), choice in zip(self.statics.items(), choices, strict=True):
            for name in names:
                if set(static.dims) <= sizes.keys():  # a maker's may go by names of its own
                    values.setdefault(name, static.value(choice, sizes, for_model))
        return values

    def named_for(
        self, operand: Operand, choices: Choices, sizes: shapes.Sizes, for_model: bool = False
    ) -> dict[str, object]:
        """Those of the chosen static parameters that one operand's maker takes, by name."""
        assert operand.maker
        chosen, keywords = dict(zip(self.statics, choices, strict=True)), dict(operand.statics)
        own = [x for x in [*operand.maker.operands, *keywords.values()] if isinstance(x, Static)]
        statics = {x.name: x for x in own if x.name} | keywords
        return {key: x.value(chosen[x], sizes, for_model) for key, x in statics.items()}

    def made_with(self, operand: Operand, sizes: shapes.Sizes) -> dict[str, int] | None:
        """The sizes of a hi operand in its maker's own names, if they fit its patterns."""
        assert operand.maker
        wanted = [shapes.fill(array.shape, sizes) for array in operand.arrays]
        return shapes.match([array.shape for array in _dense(operand.maker)], wanted)

    def shardable(self, *kinds: str) -> list[str]:
        """The dimensions that these fields of the Partitioning name, unless twice in an array."""
        partitioning = self.subject.partitioning or Partitioning()
        if self.tries("sharding"):
            partitioning = Partitioning(shard=" ".join(["...", *self.dims]))
        names = " ".join(getattr(partitioning, kind) for kind in kinds).split()
        uses = [[side.name for side in sides] for sides in self.sides]
        named = [d for d in self.dims if ("..." if d.startswith("...") else d) in names]
        return [dim for dim in named if all(used.count(dim) < 2 for used in uses)]

    def takes(self, sizes: shapes.Sizes, choices: Choices) -> bool:
        """`admits`, for choices that come from a file."""
        counts = [len(static.choices) for static in self.statics]
        valid = len(choices) == len(counts) and all(c in range(n) for c, n in zip(choices, counts))
        return valid and self.admits(sizes, choices)

    def admits(self, sizes: shapes.Sizes, choices: Choices) -> bool:
        """Whether the op, and the maker of each of its operands, take this signature."""
        if any(sizes.get(dim) != 1 for dim in self.units):
            return False
        conditions = [(self.declared.where, self.named(choices, sizes) | dict(sizes))]
        for operand in self.operands:
            if operand.maker:
                if (own := self.made_with(operand, sizes)) is None:
                    return False
                statics = self.named_for(operand, choices, {**sizes, **own})
                conditions.append((operand.maker.where, statics | own))
        return all(_holds(where, names, self.declared) for where, names in conditions if where)


def _dense(maker: Op) -> list[Dense]:
    return [operand for operand in maker.operands if isinstance(operand, Dense)]


def _holds(where: Function, names: dict[str, object], op: Op) -> bool:
    try:
        return bool(where(**asked_for(where, names)))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        offered = ", ".join(name for name in names if name.isidentifier())
        raise SetupError(
            f"a where= that {op.name} depends on raised {error!r}; it can ask for: {offered}"
        ) from error
