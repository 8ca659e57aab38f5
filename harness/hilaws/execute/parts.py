"""A `make` and a `view` for any hi type, from nothing but its own lowering.

A value's parts say nothing of its tangent: a quantized array's levels have none. So both
functions carry a second list of arrays, the *handles*. These are zeros that no value depends on,
but their tangents are the parts of the value's tangent. That lets a program on arrays feed and
read the derivative rules of a type that it knows nothing about.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hilaws import _jax
from hilaws._jax import ShapedArray
from hilaws.arrays import Arrays, Pytree, Value, floats
from hilaws.errors import tried
from hilaws.execute.hivalues import describe, is_hi, is_hi_type

_MARK = 7919  # a size by which to find the axis that a MappingSpec stands for


def part_types(ty: Any) -> list[ShapedArray]:
    """Without those of dtype float0, which hold nothing."""
    return [x for x in ty.lo_ty() if x.dtype != jax.dtypes.float0]


def handle_types(ty: Any) -> list[ShapedArray]:
    """There are none if the type has no tangents, or cotangents that are laid out otherwise."""
    kinds = [tried(lambda: floats(ty.to_tangent_aval().lo_ty())) or []]
    kinds += [tried(lambda: floats(ty.to_ct_aval().lo_ty())) or kinds[0]]
    tangent, cotangent = ([(x.shape, x.dtype) for x in kind] for kind in kinds)
    return kinds[0] if tangent == cotangent else []


def lowered(value: Value) -> list[jax.Array]:
    ty = jax.typeof(value)
    return [x for x in ty.lower_val(value) if jax.typeof(x).dtype != jax.dtypes.float0]


def raised(ty: Any, parts: Arrays) -> Value:
    rest = iter(parts)
    empty = jax.dtypes.float0
    return ty.raise_val(
        *(np.zeros(x.shape, empty) if x.dtype == empty else next(rest) for x in ty.lo_ty())
    )


def blank(ty: Any) -> Value:
    """The value whose parts are zeros, or None if the type refuses those."""
    return tried(lambda: ty.raise_val(*(np.zeros(x.shape, x.dtype) for x in ty.lo_ty())))


def resized(ty: Any) -> list[Any]:
    """The types of values like `ty`'s, with the axes of one size doubled."""

    def doubled(size: int) -> Any:
        shapes = [([2 * n if n == size else n for n in x.shape], x.dtype) for x in ty.lo_ty()]
        parts = [np.zeros(*form) for form in shapes]
        kin = jax.typeof(ty.raise_val(*parts))
        return kin if [x.shape for x in kin.lo_ty()] == [x.shape for x in parts] else None

    sizes = dict.fromkeys(n for x in ty.lo_ty() for n in x.shape)
    return [kin for size in sizes if (kin := tried(partial(doubled, size))) is not None]


def from_parts(like: Any, handles: Arrays, parts: Arrays) -> Value:
    """A value of the type `like`, or of its kin if the parts are stacked or sharded."""
    ty = jax.typeof(raised(like, parts))
    if any(not jax.typeof(x).sharding.mesh.empty for x in parts):
        given = [describe(jax.typeof(x)) for x in parts]
        if given != list(map(describe, part_types(ty))):
            raise ValueError(f"{ty.str_short()} can't have the parts {', '.join(given)}")
    return FromParts(ty, len(handles), [jax.typeof(x) for x in [*handles, *parts]])(
        *handles, *parts
    )


def parts_of(value: Value) -> tuple[Arrays, Arrays]:
    """The handles and the parts."""
    handles, parts = _taken_apart(value)
    # Or a use of the parts alone would hand the value's rules a cotangent, and a symbolic one.
    return handles, jax.lax.stop_gradient(parts)


def _taken_apart(value: Value) -> tuple[Arrays, Arrays]:
    """`parts_of`, in a form that JAX can transpose."""
    ty = jax.typeof(value)
    arrays, count = ToParts(ty)(value), len(handle_types(ty))
    return list(arrays[:count]), list(arrays[count:])


def _fitted(x: Any, ty: ShapedArray) -> jax.Array:
    if isinstance(x, _jax.Zero):
        return _jax.zeros(ty)
    same = ty.sharding.mesh.empty or jax.typeof(x).sharding.spec == ty.sharding.spec
    return x if same else jax.reshard(x, ty.sharding)


def joined(ty: Any, arrays: Sequence[Any]) -> Pytree:
    """The tangent of the type `ty` whose floats are `arrays`. This is linear in them."""
    if all(isinstance(x, _jax.Zero) for x in arrays):
        return _jax.Zero(ty)
    arrays = [_fitted(x, part) for x, part in zip(arrays, floats(ty.lo_ty()), strict=True)]
    if not is_hi_type(ty):
        return arrays[0]
    rest = iter(arrays)
    parts = [next(rest) if floats([x]) else _jax.zeros(x) for x in part_types(ty)]
    return from_parts(ty, arrays, parts)


def split(tangent: Pytree, types: Sequence[ShapedArray]) -> list[Pytree]:
    """The reverse of `joined`, as arrays of these types."""
    if isinstance(tangent, _jax.Zero) or not types:
        return list(map(_jax.Zero, types))
    arrays = [tangent]
    if is_hi(tangent):
        handles, parts = _taken_apart(tangent)
        arrays = [x + handle for x, handle in zip(floats(parts), handles, strict=True)]
    return [_fitted(x, ty) for x, ty in zip(arrays, types, strict=True)]


class _Linear(_jax.HiPrim):
    """Derivatives from `lin`, `linearized` and `vjp_bwd_retval`, with no residuals."""

    def jvp(self, primals: Pytree, tangents: Pytree) -> tuple[Pytree, Pytree]:
        return self(*primals), self.linearized((), *tangents)

    def vjp_fwd(self, nonzero: Sequence[bool], *operands: Value) -> tuple[Pytree, tuple[()]]:
        return self(*operands), ()

    def transpose(self, cotangent: Pytree, *operands: Pytree) -> None:
        for operand, share in zip(operands, self.vjp_bwd_retval((), cotangent)):
            if not isinstance(share, _jax.Zero):
                operand.accum(share)


class FromParts(_Linear):
    def __init__(self, ty: Any, count: int, operands: Sequence[ShapedArray]) -> None:
        self.in_avals, self.out_aval, self.params = tuple(operands), ty, {"ty": ty, "count": count}
        super().__init__()

    def expand(self, *arrays: jax.Array) -> Value:
        return raised(self.ty, arrays[self.count :])

    def lin(self, nonzero: Sequence[bool], *arrays: jax.Array) -> tuple[Value, tuple[()], bool]:
        return self(*arrays), (), any(nonzero[: self.count])

    def linearized(self, residuals: tuple[()], *tangents: Pytree) -> Pytree:
        return joined(self.ty.to_tangent_aval(), tangents[: self.count])

    def vjp_bwd_retval(self, residuals: tuple[()], cotangent: Pytree) -> tuple[Pytree, ...]:
        types = [x.to_ct_aval() for x in self.in_avals]
        return *split(cotangent, types[: self.count]), *map(_jax.Zero, types[self.count :])

    def batch(self, axis: Any, arrays: Arrays, dims: Sequence[int | None]) -> tuple[Value, object]:
        if all(dim is None for dim in dims):
            return self(*arrays), None
        spec = self.ty.leading_axis_spec()
        stacks = [
            jax.lax.broadcast(x, (axis.size,)) if dim is None else jnp.moveaxis(x, dim, 0)
            for x, dim in zip(arrays, dims)
        ]
        stacked = self.ty.inc_rank(axis.size, spec)
        return from_parts(stacked, stacks[: self.count], stacks[self.count :]), spec


class ToParts(_Linear):
    def __init__(self, ty: Any) -> None:
        self.in_avals, self.out_aval = (ty,), (*handle_types(ty), *part_types(ty))
        self.params = {"ty": ty, "count": len(handle_types(ty))}
        super().__init__()

    def expand(self, value: Value) -> tuple[jax.Array, ...]:
        return *map(_jax.zeros, self.out_aval[: self.count]), *lowered(value)

    def lin(self, nonzero: Sequence[bool], value: Value) -> tuple[Pytree, tuple[()], bool]:
        return self(value), (), any(nonzero)

    def linearized(self, residuals: tuple[()], tangent: Pytree) -> tuple[Pytree, ...]:
        """Older releases take no symbolic zero for one of several results."""
        types = [x.to_tangent_aval() for x in self.out_aval]
        tangents = [*split(tangent, types[: self.count]), *map(_jax.Zero, types[self.count :])]
        return tuple(map(_fitted, tangents, types))

    def vjp_bwd_retval(self, residuals: tuple[()], cotangents: Pytree) -> tuple[Pytree]:
        return (joined(self.ty.to_ct_aval(), cotangents[: self.count]),)

    def batch(self, axis: object, values: Pytree, specs: Pytree) -> tuple[Pytree, Pytree]:
        (value,), (spec,) = values, specs
        marked = self.ty if spec is None else self.ty.inc_rank(_MARK, spec)
        shapes = [x.shape for x in ToParts(marked).out_aval]
        dims = tuple(shape.index(_MARK) if _MARK in shape else None for shape in shapes)
        return ToParts(jax.typeof(value))(value), dims
