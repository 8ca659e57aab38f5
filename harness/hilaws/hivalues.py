"""Looking into hi values and types without trusting their own equality."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from hilaws import _jax, claims
from hilaws.errors import Mismatch


def is_hi(value: Any) -> bool:
    return isinstance(jax.typeof(value), _jax.HiType)


def hi_leaves(tree: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if is_hi(leaf)]


def is_inexact(x: Any) -> bool:
    return jax.numpy.issubdtype(x.dtype, np.inexact)


def mesh_axes(spec: Any, rank: int) -> list[tuple[str, ...]]:
    """For each axis of an array, the mesh axes that `spec` puts on it."""
    entries = [*spec, *[None] * (rank - len(spec))]
    return [tuple(jax.tree.leaves(entry)) for entry in entries]


def describe(aval: Any) -> str:
    """An array's dtype, shape, sharding and varying axes, alike on every release."""
    axes = mesh_axes(aval.sharding.spec, len(aval.shape))
    sides = [f"{n}@{'*'.join(on)}" if on else str(n) for n, on in zip(aval.shape, axes)]
    varying = ",".join(sorted(_jax.varying(aval)))
    return f"{aval.dtype}[{','.join(sides)}]" + (f"{{{varying}}}" if varying else "")


def lo_types(ty: Any) -> list[str]:
    return [describe(aval) for aval in ty.lo_ty()]


def fields(value: Any, path: str = "value") -> Iterator[tuple[str, Any]]:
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


def expect(actual: Any, expected: Any, what: str) -> None:
    """Fail unless the two are the same. Arrays must have the same dtype, shape and values."""
    claims.note_assertion()
    if isinstance(expected, jax.Array | np.ndarray):
        actual, expected = np.asarray(actual), np.asarray(expected)
        same = (actual.dtype, actual.shape) == (expected.dtype, expected.shape) and bool(
            np.all((actual == expected) | ((actual != actual) & (expected != expected)))
        )
    else:
        same = bool(actual == expected)
    if not same:
        raise Mismatch(f"wrong {what}", actual, expected)


def expect_same_fields(actual: Any, expected: Any, what: str) -> None:
    """Fail unless two concrete values, or pytrees of them, agree in every field."""
    expect(type(actual), type(expected), f"class {what}")
    found = dict(fields(actual))
    for path, field in fields(expected):
        expect(found.get(path, "nothing"), field, f"{path} {what}")
