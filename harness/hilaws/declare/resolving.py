"""An op with its hi operands traced back to their makers. Laws pick variants from it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from hilaws.arrays import Function
from hilaws.declare import shapes
from hilaws.declare.law import FEATURES
from hilaws.declare.operands import Dense, Hi, Static, asked_for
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
def resolve(subject: Subject, op: Op, rank: int) -> "ResolvedOp":
    return ResolvedOp(subject, op, rank)


def at_each_rank(subject: Subject, op: Op) -> list["ResolvedOp"]:
    """The op at each rank that its `...` may take, the most telling first."""
    ranks = (1, 0, 2) if "...0" in resolve(subject, op, 1).dims else (0,)
    return [resolve(subject, op, rank) for rank in ranks]


@dataclass(frozen=True)
class ResolvedOp:
    subject: Subject
    declared: Op
    rank: int  # of `...`

    @cached_property
    def operands(self) -> list[Operand]:
        found: list[Operand] = []
        for spec in self.declared.operands:
            start = found[-1].span.stop if found else 0
            if isinstance(spec, Dense):
                found.append(Operand((spec,), slice(start, start + 1)))
            elif isinstance(spec, Hi):
                maker = self.subject.maker(spec)
                arrays = tuple(
                    own if isinstance(own, Dense) else base.shaped(own)
                    for own, base in zip(spec.arrays, _dense(maker), strict=True)
                )
                statics = tuple((maker.statics | spec.statics).items())
                found.append(Operand(arrays, slice(start, start + len(arrays)), maker, statics))
        return found

    @cached_property
    def arrays(self) -> list[Dense]:
        return [array for operand in self.operands for array in operand.arrays]

    @cached_property
    def sides(self) -> list[tuple[shapes.Side, ...]]:
        return [shapes.sides(array.shape, self.rank) for array in self.arrays]

    @cached_property
    def dims(self) -> list[str]:
        return list(dict.fromkeys(s.name for sides in self.sides for s in sides if s.name))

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

    def named(self, choices: Choices, for_model: bool = False) -> dict[str, object]:
        """The chosen static parameters, by name. The op's own win over its operands'."""
        values: dict[str, object] = {}
        for (static, names), choice in zip(self.statics.items(), choices, strict=True):
            for name in names:
                values.setdefault(name, (static.model if for_model else static.choices)[choice])
        return values

    def named_for(
        self, maker: Op, keywords: dict[str, Static], choices: Choices, for_model: bool = False
    ) -> dict[str, object]:
        """Those of the chosen static parameters that one operand's maker takes, by name."""
        chosen = dict(zip(self.statics, choices, strict=True))
        own = [x for x in [*maker.operands, *keywords.values()] if isinstance(x, Static)]
        statics = {x.name: x for x in own if x.name} | keywords
        return {k: (x.model if for_model else x.choices)[chosen[x]] for k, x in statics.items()}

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
        conditions = [(self.declared.where, self.named(choices) | dict(sizes))]
        for operand in self.operands:
            if operand.maker:
                if (own := self.made_with(operand, sizes)) is None:
                    return False
                statics = self.named_for(operand.maker, dict(operand.statics), choices)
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
