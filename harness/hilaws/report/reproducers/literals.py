"""Source for data: numbers, containers, arrays, shardings and plain objects."""

import dataclasses
import enum
import math
import re
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from jax.tree_util import PyTreeDef

from hilaws._jax import ShapedArray, static_arguments
from hilaws.report.reproducers.syntax import Unwritable

MAX_ELEMENTS = 2**18
_JITTED = type(jax.jit(abs))


class Writer(Protocol):
    def expression(self, value: Any, hint: str = "value") -> str: ...

    def imported(self, module: str, attribute: str = "", hint: str = "") -> str: ...


def plain(value: Any, writer: Writer) -> str | None:
    """Source for `value` if it is data. Text goes through `repr`, so it stays text."""

    def items(values: Any) -> str:
        return ", ".join(map(writer.expression, values))

    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float({str(value)!r})"
    if kind is complex:
        return f"complex({items([value.real, value.imag])})"
    if value is None or value is ... or kind in (bool, int, float, str, bytes, range, slice):
        return repr(value)
    if kind is list:
        return f"[{items(value)}]"
    if kind is tuple:
        return f"({items(value)},)" if len(value) == 1 else f"({items(value)})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{items(sorted(value, key=repr))}])"
    if kind is dict:
        return "{" + ", ".join(f"{items([k])}: {items([v])}" for k, v in value.items()) + "}"
    if isinstance(value, np.dtype):
        return f"np.dtype({value.name!r})"
    if isinstance(value, ShapedArray):
        weak = ", weak_type=True" * value.weak_type
        return f"jax.core.ShapedArray({items([value.shape, value.dtype])}{weak})"
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        bits, impl = jax.random.key_data(value), str(jax.random.key_impl(value))
        return f"jax.random.wrap_key_data({items([bits])}, impl={impl!r})"
    if isinstance(value, PyTreeDef):
        return f"jax.tree.structure({items([value.unflatten([0] * value.num_leaves)])})"
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        if (x := np.asarray(value)).size > MAX_ELEMENTS:
            raise Unwritable(f"it holds an array of {x.size:,} elements")
        # The shortest decimals that give these float32s back.
        numbers = x.astype(str).astype(float) if x.dtype == np.float32 else x
        array = f"np.array({items([numbers.tolist()])}, {x.dtype.name!r})"
        if not x.size:
            array = f"np.zeros({x.shape}, {x.dtype.name!r})"
        if isinstance(value, jax.Array):
            return f"jax.numpy.asarray({array})"
        return f"{array}[()]" if isinstance(value, np.generic) else array
    if isinstance(value, PartitionSpec):
        return f"jax.P({items(value)})"
    if isinstance(value, NamedSharding):
        return f"jax.NamedSharding({items([value.mesh, value.spec])})"
    if isinstance(value, Mesh | AbstractMesh):
        types = f"(jax.sharding.AxisType.Explicit,) * {len(value.axis_names)}"
        mesh = f"jax.make_mesh({items([value.axis_sizes, value.axis_names])}, axis_types={types})"
        return f"{mesh}.abstract_mesh" if isinstance(value, AbstractMesh) else mesh
    return None


def constructed(value: Any, writer: Writer) -> str:
    """Source that builds an object which no module has a name for."""

    def call(f: str, *args: Any, **keywords: Any) -> str:
        named = [f"{key}={writer.expression(x, key)}" for key, x in keywords.items()]
        return f"{f}({', '.join([*map(writer.expression, args), *named])})"

    if isinstance(value, partial):
        return call(
            writer.imported("functools", "partial"), value.func, *value.args, **value.keywords
        )
    if isinstance(value, re.Pattern):
        return call(writer.imported("re") + ".compile", value.pattern, value.flags)
    if isinstance(value, _JITTED):
        return call("jax.jit", getattr(value, "__wrapped__"), **static_arguments(value))  # noqa: B009
    if isinstance(value, MethodType):
        return f"{writer.expression(value.__self__)}.{value.__name__}"
    if isinstance(value, type):
        raise Unwritable(f"the class {value.__qualname__} isn't at the top level of its module")
    if isinstance(value, FunctionType):
        raise Unwritable(f"it uses a function that {value.__globals__['__name__']} made")
    cls = writer.expression(type(value))
    if isinstance(value, enum.Enum):
        return f"{cls}.{value.name}"
    if isinstance(value, tuple):
        return call(cls, *value)
    if dataclasses.is_dataclass(value):
        given = [field.name for field in dataclasses.fields(value) if field.init]
        return call(cls, **{name: getattr(value, name) for name in given})
    if not hasattr(value, "__dict__") or callable(value):
        raise Unwritable(f"it uses a {type(value).__name__}")
    state = writer.expression(vars(value))
    return f"(lambda x: vars(x).update({state}) or x)(object.__new__({cls}))"
