"""The control: a hi type that is right, with the documented hooks and nothing more.

A Box holds one array, and a spare one so that it lowers to more than one. JAX takes other
paths for a type with attributes such as `shape`, or with hi tangents or residuals, so a
`Style` can give it those. It can also go without hooks, to show which ones a program needs.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from hilaws import _jax

ARRAY_ATTRIBUTES = ("shape", "ndim", "size", "dtype", "weak_type", "sharding", "mat", "vma")


@dataclass(frozen=True)
class Style:
    attributes: tuple[str, ...] = ()  # of the type, out of ARRAY_ATTRIBUTES
    value_attributes: tuple[str, ...] = ()
    hi_tangents: bool = False
    hi_residuals: bool = False
    without: tuple[str, ...] = ()  # hooks that it leaves to JAX's base classes


def _drop_hooks(instance: Any, base: type, style: Style) -> None:
    for hook in style.without:
        if hasattr(base, hook):
            vars(instance)[hook] = partial(getattr(base, hook), instance)


@dataclass(frozen=True, eq=False)
class Box:
    array: jax.Array
    spare: jax.Array
    style: Style

    def __getattr__(self, name: str) -> Any:
        if name not in ARRAY_ATTRIBUTES or name not in self.style.value_attributes:
            raise AttributeError(f"'Box' object has no attribute {name!r}")
        return getattr(self.array, name)


@dataclass(frozen=True)
class BoxSpec(_jax.MappingSpec):
    axis: int


@dataclass(frozen=True)
class BoxP(_jax.HiPspec):
    spec: Any
    hi_tangents: bool = False

    def to_lo(self) -> tuple[Any, Any]:
        return self.spec, self.spec

    def from_lo(self, lo_specs: Any) -> "BoxP":
        return replace(self, spec=lo_specs[0])

    def to_tangent_spec(self) -> Any:
        return self if self.hi_tangents else self.spec

    def to_ct_spec(self) -> Any:
        return self.to_tangent_spec()


@dataclass(frozen=True, repr=False)
class BoxTy(_jax.HiType):
    inner: Any
    style: Style

    def __post_init__(self) -> None:
        _drop_hooks(self, _jax.HiType, self.style)

    def __getattr__(self, name: str) -> Any:
        if name not in ARRAY_ATTRIBUTES or name not in self.style.attributes:
            raise AttributeError(f"'BoxTy' object has no attribute {name!r}")
        return getattr(self.inner, name)

    def str_short(self, short_dtypes: bool = False, mesh_axis_types: bool = False) -> str:
        return f"box({self.inner.str_short(short_dtypes=True)})"

    def __repr__(self) -> str:
        return self.str_short()

    def holding(self, inner: Any) -> "BoxTy":
        return BoxTy(inner, self.style)

    def lo_ty(self) -> list[Any]:
        return [self.inner, self.inner.update(dtype=np.dtype("int8"), weak_type=False)]

    def lower_val(self, value: Box) -> list[jax.Array]:
        return [value.array, value.spare]

    def raise_val(self, *parts: jax.Array) -> Box:
        return Box(parts[0], parts[1], self.style)

    def to_tangent_aval(self) -> Any:
        tangent = self.inner.to_tangent_aval()
        return self.holding(tangent) if self.style.hi_tangents else tangent

    def vspace_zero(self) -> Any:
        if not self.style.hi_tangents:  # only a tangent type has to have one
            return super().vspace_zero()
        return box(_jax.zeros(self.inner), self.style)

    def vspace_add(self, x: Any, y: Any) -> Any:
        return box(unbox(x) + unbox(y), self.style)

    def dec_rank(self, size: int | None, spec: Any) -> "BoxTy":
        return self.holding(_jax.dec_rank(size, spec.axis, self.inner)) if spec else self

    def inc_rank(self, size: int | None, spec: Any) -> "BoxTy":
        return self.holding(_jax.inc_rank(size, spec.axis, self.inner)) if spec else self

    def leading_axis_spec(self) -> BoxSpec:
        return BoxSpec(0)

    def shard(self, mesh: Any, manual_axes: Any, check_vma: bool, spec: Any) -> "BoxTy":
        return self.holding(_jax.shard(mesh, manual_axes, check_vma, spec.spec, self.inner))

    def unshard(self, mesh: Any, check_vma: bool, spec: Any) -> "BoxTy":
        return self.holding(_jax.unshard(mesh, check_vma, spec.spec, self.inner))

    def nospec(self, mesh: Any, check_vma: bool, all_names: Any) -> BoxP:
        return BoxP(self.inner.nospec(mesh, check_vma, all_names), self.style.hi_tangents)


_jax.register_hitype(Box, lambda value: BoxTy(jax.typeof(value.array), value.style))


def box(x: Any, style: Style = Style()) -> Any:
    return Pack(jax.typeof(x), BoxTy(jax.typeof(x), style), style)(x)


def unbox(value: Any) -> Any:
    ty = jax.typeof(value)
    return Unpack(ty, ty.inner, ty.style)(value)


class _Identity(_jax.HiPrim):
    """Packing and unpacking are linear, and each is the other's transpose."""

    def __init__(self, operand: Any, result: Any, style: Style) -> None:
        self.in_avals, self.out_aval, self.params = (operand,), result, {"style": style}
        super().__init__()
        _drop_hooks(self, _jax.HiPrim, style)

    def _move(self, tangent: Any, onto: Any, kept: Any = ()) -> Any:
        """`tangent` as a tangent of the type `onto`."""
        if isinstance(tangent, _jax.Zero):
            return _jax.Zero(onto.to_tangent_aval())
        dense = unbox(tangent) if isinstance(jax.typeof(tangent), BoxTy) else tangent
        for value in kept if dense.dtype != jax.dtypes.float0 else ():
            dense = dense * (1 + 0 * unbox(value))
        return box(dense, self.style) if isinstance(onto.to_tangent_aval(), BoxTy) else dense

    def vjp_fwd(self, nonzero: Any, x: Any) -> tuple[Any, Any]:
        keep = self.style.hi_residuals and isinstance(self, Unpack)
        return self(x), (x,) * keep

    def vjp_bwd_retval(self, kept: Any, cotangent: Any) -> tuple[Any]:
        return (self._move(cotangent, self.in_avals[0], kept),)

    def lin(self, nonzero: Any, x: Any) -> tuple[Any, Any, bool]:
        return *_Identity.vjp_fwd(self, nonzero, x), any(nonzero)

    def linearized(self, kept: Any, tangent: Any) -> Any:
        return self._move(tangent, self.out_aval, kept)

    def jvp(self, primals: Any, tangents: Any) -> tuple[Any, Any]:
        result, kept = _Identity.vjp_fwd(self, None, *primals)
        return result, self._move(tangents[0], self.out_aval, kept)

    def transpose(self, cotangent: Any, accumulator: Any) -> None:
        accumulator.accum(self._move(cotangent, self.in_avals[0]))


class Pack(_Identity):
    def expand(self, x: jax.Array) -> Box:
        return Box(x, jax.lax.full_like(x, 0, "int8"), self.style)

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[Any, BoxSpec | None]:
        return box(args[0], self.style), None if dims[0] is None else BoxSpec(dims[0])


class Unpack(_Identity):
    def expand(self, value: Box) -> jax.Array:
        return value.array

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[Any, int | None]:
        return unbox(args[0]), dims[0] and dims[0].axis
