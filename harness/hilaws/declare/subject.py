"""What a user declares: a hi type, its ops, and what it claims to support."""

import inspect
import math
import re
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from hilaws.arrays import Function, Stack
from hilaws.declare.law import FEATURES, Law, collector
from hilaws.declare.operands import Dense, Hi, Key, Ref, Static
from hilaws.errors import SetupError

MAX_OPERANDS = 64


def _name(name: object, what: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise SetupError(
            f"{what} needs a name of at most 80 letters, digits, '_', '.' and '-', not {name!r}"
        )
    return name


def _features(names: Collection[str]) -> frozenset[str]:
    names = names.split() if isinstance(names, str) else names
    if unknown := [name for name in names if name not in FEATURES]:
        raise SetupError(f"unsupported names {unknown}, but the choices are {', '.join(FEATURES)}")
    return frozenset(names).union(*(FEATURES[name] for name in names))


def _require(value: object, kind: Any, what: str) -> None:
    if not isinstance(value, kind):
        raise SetupError(f"{what}, but got {value!r}")


@dataclass(frozen=True)
class Tolerance:
    """How far an element may be from the right one, relative to the terms that make it.

    Where `rtol` or `grad_rtol` is None, it follows from the dtypes of the operands.

    `compare(actual, expected)`, on NumPy arrays, replaces the test of values (not of
    derivatives), for results such as angles that have more than one right form.
    `grad_noise` is for a backward pass that rounds: the root mean square of its errors, relative
    to that of the gradient. Such gradients must also be unbiased.
    """

    rtol: float | None = None
    atol: float = 0.0
    grad_rtol: float | None = None
    compare: Callable[[Stack, Stack], object] | None = None
    grad_noise: float = 0.0

    def __post_init__(self) -> None:
        for name in ("rtol", "atol", "grad_rtol", "grad_noise"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise SetupError(f"Tolerance needs a finite {name} of 0 or more, not {value!r}")


class Op:
    """A function on arrays and hi values, perhaps with a float64 NumPy model over their views.

    A `straight_through` op rounds its result, and its derivative is the model's.
    `error` takes the model's arguments and bounds that rounding. If it is `unbiased`, its
    mean over keys is the model. `where` takes dimensions and static parameters by name, and
    says whether they are valid.
    """

    def __init__(
        self,
        fn: Function,
        *operands: Dense | Hi | Static,
        model: Function | None = None,
        name: str | None = None,
        straight_through: bool = False,
        error: Function | None = None,
        unbiased: bool = False,
        where: Function | None = None,
        unsupported: Collection[str] = (),
        tolerance: Tolerance | None = None,
        **statics: Static,
    ) -> None:
        _require(fn, Callable, "an Op starts with its function")
        self.name = _name(name or getattr(fn, "__name__", None), f"Op({fn!r}, name=...)")
        for operand in operands:
            _require(operand, Dense | Hi | Static, f"{self.name} takes Dense, Hi and Static")
        for key, value in statics.items():
            _require(value, Static, f"{self.name} has no option {key!r}, so it must be a Static")
        if not 0 < sum(not isinstance(x, Static) for x in operands) <= MAX_OPERANDS:
            raise SetupError(f"{self.name} needs 1 to {MAX_OPERANDS} Dense or Hi operands")
        for option, hook in (("model", model), ("error", error), ("where", where)):
            if hook is not None:
                _require(hook, Callable, f"{option}= of {self.name} must be a function")
        if model is None and (straight_through or error):
            raise SetupError(
                f"{self.name} says how it rounds, so it needs model= for what it rounds"
            )
        if unbiased and not (straight_through and any(isinstance(x, Key) for x in operands)):
            raise SetupError(
                f"{self.name} is unbiased, so it needs a Key and straight_through=True"
            )
        _require(tolerance, Tolerance | None, "tolerance must be a hilaws.Tolerance")
        self.fn, self.operands, self.statics, self.where = fn, operands, statics, where
        self.model = model
        self.straight_through, self.error, self.unbiased = straight_through, error, unbiased
        self.unsupported, self.tolerance = _features(unsupported), tolerance


class Refusal(Op):
    """A call that must raise. Dimensions with different names get different sizes."""

    def __init__(
        self,
        name: str,
        fn: Function,
        *operands: Dense | Hi | Static,
        raises: type[Exception] | tuple[type[Exception], ...] = (TypeError, ValueError),
        match: str = "",
        where: Function | None = None,
        **statics: Static,
    ) -> None:
        super().__init__(fn, *operands, name=name, where=where, **statics)  # type: ignore[arg-type]
        self.raises, self.match = raises, match


class Golden(Op):
    """A program whose jaxprs are kept as text. Its shapes are literal: `"8@i 3"`."""

    def __init__(
        self,
        name: str,
        fn: Function,
        *operands: Dense | Hi | Static,
        mesh: dict[str, int] | None = None,
    ) -> None:
        super().__init__(fn, *operands, name=name)
        self.mesh = mesh or {}


@dataclass(frozen=True)
class Mapping:
    """How vmap and scan map the type.

    `spec` is a MappingSpec, or a function that makes one from `axis`, and from `ty` (the
    type of one example) if it names that. `axes` are the axes of `make`'s arrays that
    can carry the batch.
    """

    spec: object
    axes: Collection[int] = (0,)


@dataclass(frozen=True)
class Partitioning:
    """Which dimensions may be sharded, by the names that the ops give them.

    Ops work piece by piece along `split`, with no communication. Along `across` they do
    their own collectives, in shard_map too. `shard` may be sharded, but not in shard_map.
    `spec` makes a HiPspec from the PartitionSpec of the view (a pytree, if the view is one),
    and from `ty` if it names that.
    """

    spec: Function | None = None
    split: str = ""
    shard: str = ""
    across: str = ""


@dataclass(frozen=True, eq=False)
class Given:
    """What is known of a subject that was made from one call. Such a subject claims nothing."""

    signature: str  # the arguments' types, and the static ones themselves
    hi_values: Sequence[object] = ()  # among the arguments
    variations: Sequence[Function] = ()  # the op, with other numbers for its static arguments
    alike: bool = False  # the op may count on its caller to shard all operands in the same way
    saved: dict[str, Any] = field(default_factory=dict)  # how a replay finds the call again

    def is_the_call_of(self, saved: dict[str, Any]) -> bool:
        return all(saved.get(key) == self.saved[key] for key in ("name", "signature"))


@dataclass(frozen=True, eq=False)
class Subject:
    """Ops under test. For a hi type, `make` builds a value and `view` reads one as dense arrays."""

    name: str
    _: KW_ONLY
    ops: Sequence[Op]
    make: Function | None = None
    view: Function | None = None
    invariants: Sequence[Function] = ()
    refusals: Sequence[Refusal] = ()
    mapping: Mapping | None = None
    partitioning: Partitioning | None = None
    symbolic: str = ""
    unsupported: Collection[str] = ()
    tolerance: Tolerance = Tolerance()
    goldens: Sequence[Golden] = ()
    golden_dir: Path | str | None = None
    ledger: Path | str | None = None
    given: Given | None = field(default=None, repr=False)
    laws: list[Law] = field(default_factory=list, repr=False)
    namespace: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        _name(self.name, "a Subject")
        object.__setattr__(self, "unsupported", _features(self.unsupported))
        _require(self.view, Callable | None, "view must be a function")
        _require(self.mapping, Mapping | None, "mapping must be a hilaws.Mapping")
        _require(self.partitioning, Partitioning | None, "partitioning must be a Partitioning")
        _require(self.tolerance, Tolerance, "tolerance must be a hilaws.Tolerance")
        kinds: list[Any] = [Op, Refusal, Golden, Callable]
        for group, kind in zip(("ops", "refusals", "goldens", "invariants"), kinds):
            _require(getattr(self, group), list | tuple, f"{group} must be a list")
            for item in getattr(self, group):
                _require(item, kind, f"each of the {group} must be a {kind.__name__}")
        for ops in (self.ops, self.refusals, self.goldens):
            names = [op.name for op in ops]
            if twice := {name for name in names if names.count(name) > 1}:
                raise SetupError(f"{self.name} uses the name {twice.pop()!r} twice: pass name=")
            for op in ops:
                for operand in op.operands:
                    if isinstance(operand, Hi):
                        self._check_hi(op, operand)
        if not self.ops:
            raise SetupError(f"{self.name} needs at least one op")
        if self.make:
            self.maker(Hi())
        named = self.partitioning or Partitioning()
        self._check_dimensions(f"{named.split} {named.shard} {named.across}", "Partitioning")
        self._check_dimensions(self.symbolic, "symbolic=")
        # Paths are relative to the declaring file, so no verdict depends on the working directory.
        stack = (frame.f_globals for frame, _ in traceback.walk_stack(inspect.currentframe()))
        home = next(g for g in stack if g.get("__name__") not in (__name__, "dataclasses"))
        object.__setattr__(self, "namespace", home)
        for option in ("golden_dir", "ledger"):
            if (path := getattr(self, option)) is not None:
                folder = Path(home.get("__file__", "")).parent
                object.__setattr__(self, option, (folder / path).resolve())
        if self.goldens and self.golden_dir is None:
            raise SetupError(f"{self.name} has goldens, so it needs golden_dir=")

    def _check_dimensions(self, names: str, option: str) -> None:
        arrays = [a for op in self.ops for x in op.operands for a in getattr(x, "arrays", [x])]
        patterns = " ".join(a if isinstance(a, str) else getattr(a, "shape", "") for a in arrays)
        for name in names.split():
            if name not in re.split(r"[\s*#]+", patterns):
                raise SetupError(f"no op has a dimension {name!r} for {option} to name")

    def _check_hi(self, op: Op, operand: Hi) -> None:
        maker = self.maker(operand)
        wanted = sum(isinstance(x, Dense) and not isinstance(x, Key) for x in maker.operands)
        if any(isinstance(x, Hi | Ref) for x in maker.operands):
            raise SetupError(f"{maker.name} makes hi values, so it cannot take one, or a Ref")
        if len(operand.arrays) != wanted:
            raise SetupError(
                f"a Hi of {op.name} has {len(operand.arrays)} shapes, "
                f"but needs one for each of the {wanted} arrays that {maker.name} takes"
            )

    def maker(self, operand: Hi) -> Op:
        """The Op that builds `operand`."""
        make = operand.make or self.make
        if make is None:
            raise SetupError(f"{self.name} needs make=, to build hi values")
        op = make if isinstance(make, Op) else self.op_of(make)
        if op is None:
            raise SetupError(f"{self.name} makes values with {make!r}, so list it in ops")
        return op

    def op_of(self, fn: Function | None) -> Op | None:
        return next((op for op in self.ops if op.fn == fn), None)

    def tolerance_of(self, op: Op) -> Tolerance:
        return op.tolerance or self.tolerance

    def law(self, family: str, **options: object) -> Callable[[Function], Function]:
        """A decorator that adds a law of this type alone. `Law` has the options."""
        return collector(family, self.laws)(own=True, **options)
