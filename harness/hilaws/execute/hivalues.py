"""Looking into hi values and types without trusting their own equality."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import PartitionSpec

from hilaws import _jax
from hilaws._jax import ShapedArray, Type
from hilaws.arrays import Pytree, Value


def is_hi_type(ty: object) -> bool:
    return isinstance(ty, _jax.HiType)


def is_hi(value: Value) -> bool:
    return is_hi_type(jax.typeof(value))


def hi_leaves(tree: Pytree) -> list[Value]:
    return [leaf for leaf in jax.tree.leaves(tree) if is_hi(leaf)]


def defines(ty: object, hook: str) -> bool:
    """Whether a hi type has its own `hook`, and doesn't leave it to JAX's base class."""
    return getattr(type(ty), hook, None) is not getattr(_jax.HiType, hook, None)


def mesh_axes(spec: PartitionSpec, rank: int) -> list[tuple[str, ...]]:
    """For each axis of an array, the mesh axes that `spec` puts on it."""
    entries = [*spec, *[None] * (rank - len(spec))]
    return [tuple(jax.tree.leaves(entry)) for entry in entries]


def describe(aval: ShapedArray) -> str:
    """An array's dtype, shape, sharding and varying axes, alike on every release."""
    axes = mesh_axes(aval.sharding.spec, len(aval.shape))
    sides = [f"{n}@{'*'.join(on)}" if on else str(n) for n, on in zip(aval.shape, axes)]
    varying = ",".join(sorted(_jax.varying(aval)))
    return f"{aval.dtype}[{','.join(sides)}]" + (f"{{{varying}}}" if varying else "")


def lo_types(ty: Type) -> list[str]:
    return [describe(aval) for aval in ty.lo_ty()]


def fields(value: object, path: str = "value") -> Iterator[tuple[str, object]]:
    """The arrays and static fields of a concrete value, each with the way to reach it."""
    if isinstance(value, tuple | list | dict):
        yield f"len({path})", len(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from fields(item, f"{path}[{key!r}]")
    elif isinstance(value, jax.Array | np.ndarray | np.generic):
        yield path, np.asarray(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield f"type({path})", type(value)
        for field in dataclasses.fields(value):
            yield from fields(getattr(value, field.name), f"{path}.{field.name}")
    elif _jax.is_hi_class(type(value)):
        yield f"type({path})", type(value)
        for name in getattr(value, "__dict__", None) or getattr(value, "__slots__", ()):
            yield from fields(getattr(value, name), f"{path}.{name}")
    else:
        yield path, value


class Relower(_jax.HiPrim):
    """Only an `expand` sees the value behind a tracer, so this takes a primitive."""

    def __init__(self, ty: Type) -> None:
        self.in_avals, self.out_aval, self.params = (ty,), ty, {"ty": ty}
        super().__init__()

    def expand(self, value: Value) -> Value:
        return self.ty.raise_val(*self.ty.lower_val(value))


def relowered(value: Value) -> Value:
    return Relower(jax.typeof(value))(value) if is_hi(value) else value
