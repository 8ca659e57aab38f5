"""The control: a hi type that is right, with the documented hooks and nothing more.

A Box holds one array, and a spare one so that it lowers to more than one. JAX takes other
paths for a type with attributes such as `shape`, or with hi tangents or residuals, so a
`Style` can give it those. It can also go without hooks, to show which ones a program needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from hilaws import _jax
from hilaws._jax import ShapedArray
from hilaws.arrays import Pytree

ARRAY_ATTRIBUTES = ("shape", "ndim", "size", "dtype", "weak_type", "sharding", "mat", "vma")


@dataclass(frozen=True)
class Style:
    attributes: tuple[str, ...] = ()  # of the type, out of ARRAY_ATTRIBUTES
    value_attributes: tuple[str, ...] = ()
    hi_tangents: bool = False
    hi_residuals: bool = False
    without: tuple[str, ...] = ()  # hooks that it leaves to JAX's base classes


def _drop_hooks(instance: object, base: type, style: Style) -> None:
    for hook in style.without:
        if hasattr(base, hook):
            vars(instance)[hook] = partial(getattr(base, hook), instance)


@dataclass(frozen=True, eq=False)
class Box:
    array: jax.Array
    spare: jax.Array
    style: Style

    def __getattr__(self, name: str) -> object:
        if name not in ARRAY_ATTRIBUTES or name not in self.style.value_attributes:
            raise AttributeError(f"'Box' object has no attribute {name!r}")
        return getattr(self.array, name)


@dataclass(frozen=True)
class BoxSpec(_jax.MappingSpec):
    axis: int


@dataclass(frozen=True)
class BoxP(_jax.HiPspec):
    spec: Pytree
    hi_tangents: bool = False

    def to_lo(self) -> tuple[Pytree, Pytree]:
        return self.spec, self.spec

    def from_lo(self, lo_specs: Pytree) -> "BoxP":
        return replace(self, spec=lo_specs[0])

    def to_tangent_spec(self) -> Pytree:
        return self if self.hi_tangents else self.spec

    def to_ct_spec(self) -> Pytree:
        return self.to_tangent_spec()


@dataclass(frozen=True, repr=False)
class BoxTy(_jax.HiType):
    inner: ShapedArray
    style: Style

    def __post_init__(self) -> None:
        _drop_hooks(self, _jax.HiType, self.style)

    def __getattr__(self, name: str) -> object:
        if name not in ARRAY_ATTRIBUTES or name not in self.style.attributes:
            raise AttributeError(f"'BoxTy' object has no attribute {name!r}")
        return getattr(self.inner, name)

    def str_short(self, short_dtypes: bool = False, mesh_axis_types: bool = False) -> str:
        return f"box({self.inner.str_short(short_dtypes=True)})"

    def __repr__(self) -> str:
        return self.str_short()

    def holding(self, inner: ShapedArray) -> "BoxTy":
        return BoxTy(inner, self.style)

    def lo_ty(self) -> list[Pytree]:
        return [self.inner, self.inner.update(dtype=np.dtype("int8"), weak_type=False)]

    def lower_val(self, value: Box) -> list[jax.Array]:
        return [value.array, value.spare]

    def raise_val(self, *parts: jax.Array) -> Box:
        return Box(parts[0], parts[1], self.style)

    def to_tangent_aval(self) -> Pytree:
        tangent = self.inner.to_tangent_aval()
        return self.holding(tangent) if self.style.hi_tangents else tangent

    def vspace_zero(self) -> Pytree:
        if not self.style.hi_tangents:  # only a tangent type has to have one
            return super().vspace_zero()
        return box(_jax.zeros(self.inner), self.style)

    def vspace_add(self, x: Pytree, y: Pytree) -> Pytree:
        return box(unbox(x) + unbox(y), self.style)

    def dec_rank(self, size: int | None, spec: Pytree) -> "BoxTy":
        return self.holding(_jax.dec_rank(size, spec.axis, self.inner)) if spec else self

    def inc_rank(self, size: int | None, spec: Pytree) -> "BoxTy":
        return self.holding(_jax.inc_rank(size, spec.axis, self.inner)) if spec else self

    def leading_axis_spec(self) -> BoxSpec:
        return BoxSpec(0)

    def shard(self, mesh: object, manual_axes: object, check_vma: bool, spec: Pytree) -> "BoxTy":
        return self.holding(_jax.shard(mesh, manual_axes, check_vma, spec.spec, self.inner))

    def unshard(self, mesh: object, check_vma: bool, spec: Pytree) -> "BoxTy":
        return self.holding(_jax.unshard(mesh, check_vma, spec.spec, self.inner))

    def reshard(self, spec: Pytree) -> "BoxTy":
        return self.holding(_jax.reshard(self.inner, spec.spec))

    def nospec(self, mesh: object, check_vma: bool, all_names: object) -> BoxP:
        return BoxP(self.inner.nospec(mesh, check_vma, all_names), self.style.hi_tangents)


_jax.register_hitype(Box, lambda value: BoxTy(jax.typeof(value.array), value.style))


def box(x: Pytree, style: Style = Style()) -> Pytree:
    return Pack(jax.typeof(x), BoxTy(jax.typeof(x), style), style)(x)


def unbox(value: Pytree) -> Pytree:
    ty = jax.typeof(value)
    return Unpack(ty, ty.inner, ty.style)(value)


class _Identity(_jax.HiPrim):
    """Packing and unpacking are linear, and each is the other's transpose."""

    def __init__(self, operand: Pytree, result: Pytree, style: Style) -> None:
        self.in_avals, self.out_aval, self.params = (operand,), result, {"style": style}
        super().__init__()
        _drop_hooks(self, _jax.HiPrim, style)

    def _move(self, tangent: Pytree, onto: Pytree, kept: Pytree = ()) -> Pytree:
        """`tangent` as a tangent of the type `onto`."""
        if isinstance(tangent, _jax.Zero):
            return _jax.Zero(onto.to_tangent_aval())
        dense = unbox(tangent) if isinstance(jax.typeof(tangent), BoxTy) else tangent
        for value in kept if dense.dtype != jax.dtypes.float0 else ():
            dense = dense * (1 + 0 * unbox(value))
        return box(dense, self.style) if isinstance(onto.to_tangent_aval(), BoxTy) else dense

    def vjp_fwd(self, nonzero: Sequence[bool], x: Pytree) -> tuple[Pytree, Pytree]:
        keep = self.style.hi_residuals and isinstance(self, Unpack)
        return self(x), (x,) * keep

    def vjp_bwd_retval(self, kept: Pytree, cotangent: Pytree) -> tuple[Pytree]:
        return (self._move(cotangent, self.in_avals[0], kept),)

    def lin(self, nonzero: Sequence[bool], x: Pytree) -> tuple[Pytree, Pytree, bool]:
        return *_Identity.vjp_fwd(self, nonzero, x), any(nonzero)

    def linearized(self, kept: Pytree, tangent: Pytree) -> Pytree:
        return self._move(tangent, self.out_aval, kept)

    def jvp(self, primals: Pytree, tangents: Pytree) -> tuple[Pytree, Pytree]:
        result, kept = _Identity.vjp_fwd(self, [True], *primals)
        return result, self._move(tangents[0], self.out_aval, kept)

    def transpose(self, cotangent: Pytree, accumulator: Pytree) -> None:
        accumulator.accum(self._move(cotangent, self.in_avals[0]))


class Pack(_Identity):
    def expand(self, x: jax.Array) -> Box:
        return Box(x, jax.lax.full_like(x, 0, "int8"), self.style)

    def batch(self, axis: object, args: Pytree, dims: Pytree) -> tuple[Pytree, BoxSpec | None]:
        return box(args[0], self.style), None if dims[0] is None else BoxSpec(dims[0])


class Unpack(_Identity):
    def expand(self, value: Box) -> jax.Array:
        return value.array

    def batch(self, axis: object, args: Pytree, dims: Pytree) -> tuple[Pytree, int | None]:
        return unbox(args[0]), dims[0] and dims[0].axis
