"""How a declaration describes an op's arguments."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from hilaws import shapes
from hilaws.errors import SetupError

_PYTHON_DTYPES = {float: np.float32, int: np.int32, complex: np.complex64}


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
    prepare: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.shape, str):
            raise SetupError(f"a shape is a string such as 'm n', not {self.shape!r}")
        shapes.sides(self.shape, 0)
        dtype = (
            _PYTHON_DTYPES.get(self.dtype, self.dtype) if type(self.dtype) is type else self.dtype
        )
        object.__setattr__(self, "dtype", np.dtype(dtype))
        if isinstance(self.high, int | float) and self.low is not None and self.low > self.high:
            raise SetupError(f"Dense({self.shape!r}) has low={self.low} above high={self.high}")


class Static:
    """A static parameter that takes each of `choices` in turn.

    One Static object has one value in a case, wherever it appears. `model` gives the
    model's counterpart of each choice, such as `np.sin` for `jnp.sin`. Models and
    `where` can ask for the value by its keyword, or by `name`.
    """

    def __init__(
        self, *choices: Any, model: Sequence[Any] | None = None, name: str | None = None
    ) -> None:
        if not choices:
            raise SetupError("Static needs at least one choice")
        if model is not None and len(model) != len(choices):
            raise SetupError(f"Static has {len(choices)} choices, but {len(model)} for the model")
        self.choices, self.model, self.name = choices, tuple(model or choices), name


class Hi:
    """A hi value: the result of the subject's `make` on arrays of these shapes.

    Dtypes, bounds and static parameters come from the Op that declares `make`. A Dense
    in place of a shape, a keyword, or another Op as `make` overrides them.
    """

    def __init__(self, *arrays: str | Dense, make: Any = None, **statics: Any) -> None:
        for array in arrays:
            if not isinstance(array, Dense):
                Dense(array)
        self.arrays, self.make = arrays, make
        self.statics = {k: v if isinstance(v, Static) else Static(v) for k, v in statics.items()}


@lru_cache(maxsize=1024)
def _keywords(f: Callable[..., Any], positional: int) -> frozenset[str] | None:
    if isinstance(f, np.ufunc) or inspect.isbuiltin(f):
        return frozenset()
    parameters = list(inspect.signature(f).parameters.values())
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return None
    taken = [p for p in parameters if p.kind < p.VAR_POSITIONAL][:positional]
    return frozenset(p.name for p in parameters if p not in taken and p.kind != p.VAR_POSITIONAL)


def asked_for(
    f: Callable[..., Any], offered: dict[str, Any], positional: int = 0
) -> dict[str, Any]:
    """Those of the `offered` keywords that `f` names after its positional arguments."""
    if not offered:
        return {}
    names = _keywords(f, positional)
    return {k: v for k, v in offered.items() if names is None or k in names}
