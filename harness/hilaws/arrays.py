"""Arrays of any dtype, JAX's and NumPy's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

Arrays: TypeAlias = Sequence[jax.Array]
Stack: TypeAlias = np.ndarray[Any, Any]  # one array for each example, along the first axis
Value: TypeAlias = object  # an array or a hi value
Pytree: TypeAlias = Any  # Python's types can't say more of one
Function: TypeAlias = Callable[..., Pytree]


class Typed(Protocol):
    @property
    def dtype(self) -> DTypeLike: ...


T = TypeVar("T", bound=Typed)


def is_inexact(x: Typed) -> bool:
    return jnp.issubdtype(x.dtype, np.inexact)


def floats(leaves: Iterable[T]) -> list[T]:
    return [x for x in leaves if is_inexact(x)]


def widen(x: Stack) -> Stack:
    """Floats as float64, for models and comparisons. NumPy's other dtypes stay as they are."""
    x = np.asarray(x)
    if x.dtype.kind in "biu":
        return x
    if jnp.issubdtype(x.dtype, np.integer):  # such as int4, which NumPy can't compute in
        return x.astype(np.int64)
    if x.dtype == jax.dtypes.float0:
        return np.zeros(x.shape)
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def per_example(reduce: Callable[..., object], x: Stack, **options: float) -> Stack:
    """Reduce each example to one number, keeping the rank."""
    return np.asarray(reduce(x, axis=tuple(range(1, x.ndim)), keepdims=True, **options))


def along(rows: Stack, like: Stack) -> Stack:
    """One number for each example, shaped to broadcast against `like`."""
    return rows.reshape(-1, *[1] * (like.ndim - 1))
