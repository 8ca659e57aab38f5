"""How a declaration describes an op's arguments."""

import inspect
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from hilaws.arrays import Function, Stack, is_inexact
from hilaws.declare import shapes
from hilaws.errors import SetupError

_PYTHON_DTYPES: dict[type, type] = {float: np.float32, int: np.int32, complex: np.complex64}


@dataclass(frozen=True, eq=False)
class Dense:
    """A plain array.

    `low` and `high` bound its values. For integers `high` is exclusive, and may be the
    name of a dimension. `prepare` maps each drawn NumPy array to a valid one.
    """

    shape: str
    dtype: Any = np.float32
    _: KW_ONLY
    low: float | None = None
    high: float | str | None = None
    prepare: Function | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.shape, str):
            raise SetupError(f"a shape is a string such as 'm n', not {self.shape!r}")
        shapes.sides(self.shape, 0)
        dtype = (
            _PYTHON_DTYPES.get(self.dtype, self.dtype) if type(self.dtype) is type else self.dtype
        )
        if str(dtype).startswith("key<"):
            raise SetupError("a PRNG key is declared as hilaws.Key(), not as a Dense")
        object.__setattr__(self, "dtype", np.dtype(dtype))
        if isinstance(self.high, int | float) and self.low is not None and self.low > self.high:
            raise SetupError(f"Dense({self.shape!r}) has low={self.low} above high={self.high}")

    def shaped(self, shape: str) -> "Dense":
        """Arrays of this kind, in another shape."""
        return replace(self, shape=shape)

    @property
    def is_free(self) -> bool:
        """Whether any floats will do."""
        return is_inexact(self) and (self.low, self.high, self.prepare) == (None, None, None)

    @property
    def is_movable(self) -> bool:
        """Whether derivatives are taken with respect to it."""
        return is_inexact(self)


@dataclass(frozen=True, eq=False)
class Ref(Dense):
    """A mutable array that starts with these contents. Its last contents count as a result."""

    @property
    def is_free(self) -> bool:
        return False


@dataclass(frozen=True, eq=False, kw_only=True)
class Key(Dense):
    """A PRNG key. Laws and models see its two words, and the op a typed key."""

    shape: str = "2"
    dtype: Any = np.uint32
    high: float | str | None = 2**32


@dataclass(frozen=True, eq=False, kw_only=True)
class Example(Dense):
    """An array that is given, and not described. It may meet conditions that nobody stated.

    A `mask` is never differentiated. Nor is a `part` of a hi argument, whose tangent comes in
    through its `handle`s.
    """

    values: Stack  # the array itself, and then its neighbours
    role: Literal["array", "mask", "part", "handle"] = "array"
    mappable: bool = True  # False for a hi argument whose type has no leading axis
    along: Function | None = None  # makes a direction into one that keeps the array's structure

    @staticmethod
    def of(values: Stack, **options: Any) -> "Example":
        return Example(" ".join(map(str, values.shape[1:])), values.dtype, values=values, **options)

    def surround(self, values: Stack, along: Function | None, is_mask: bool) -> None:
        """Add the neighbours, which can be found only by calling the op that takes this."""
        vars(self).update(values=values, along=along, role="mask" if is_mask else self.role)

    @property
    def is_free(self) -> bool:
        return False

    @property
    def is_movable(self) -> bool:
        return super().is_movable and self.role in ("array", "handle")


class Static:
    """A static parameter that takes each of `choices` in turn.

    One Static object has one value in a case, wherever it appears. `model` gives the
    model's counterpart of each choice, such as `np.sin` for `jnp.sin`. Models and
    `where` can ask for the value by its keyword, or by `name`.
    """

    def __init__(
        self, *choices: object, model: Sequence[object] | None = None, name: str | None = None
    ) -> None:
        if not choices:
            raise SetupError("Static needs at least one choice")
        if model is not None and len(model) != len(choices):
            raise SetupError(f"Static has {len(choices)} choices, but {len(model)} for the model")
        self.choices, self.model, self.name = choices, tuple(model or choices), name
        self.dims: list[str] = []

    def value(self, choice: int, sizes: shapes.Sizes, for_model: bool = False) -> object:
        return (self.model if for_model else self.choices)[choice]


class Sized(Static):
    """A static parameter that is made from sizes, such as `Sized(lambda m, n: (m, n))`.

    The function's parameters name dimensions. No array needs to have them.
    """

    def __init__(self, of: Function, *, name: str | None = None) -> None:
        if not callable(of):
            raise SetupError(f"Sized takes a function of some dimensions, not {of!r}")
        super().__init__(of, name=name)
        self.of, self.dims = of, list(inspect.signature(of).parameters)

    def value(self, choice: int, sizes: shapes.Sizes, for_model: bool = False) -> object:
        return self.of(**{dim: sizes[dim] for dim in self.dims})


class Hi:
    """A hi value: the result of the subject's `make` on arrays of these shapes, and its keys.

    Dtypes, bounds and static parameters come from the Op that declares `make`. A Dense
    in place of a shape, a keyword, or another Op as `make` overrides them.
    """

    def __init__(self, *arrays: str | Dense, make: Any = None, **statics: object) -> None:
        for array in arrays:
            if not isinstance(array, Dense):
                Dense(array)
        self.arrays, self.make = arrays, make
        self.statics = {k: v if isinstance(v, Static) else Static(v) for k, v in statics.items()}


@lru_cache(maxsize=1024)
def _keywords(f: Function, positional: int) -> frozenset[str] | None:
    if isinstance(f, np.ufunc) or inspect.isbuiltin(f):
        return frozenset()
    parameters = list(inspect.signature(f).parameters.values())
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return None
    taken = [p for p in parameters if p.kind < p.VAR_POSITIONAL][:positional]
    return frozenset(p.name for p in parameters if p not in taken and p.kind != p.VAR_POSITIONAL)


def asked_for(f: Function, offered: dict[str, object], positional: int = 0) -> dict[str, object]:
    """Those of the `offered` keywords that `f` names after its positional arguments."""
    if not offered:
        return {}
    names = _keywords(f, positional)
    return {k: v for k, v in offered.items() if names is None or k in names}
