"""Tup: any JAX values, hi ones included, as one value. Its tangent is a Tup of tangents."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import jax

from hitypes import _jax
from hitypes._jax import HiPspec, HiType, MappingSpec, check_split
from hitypes._primitive import Primitive, is_zero, typed

__all__ = ["Tup", "TupP", "TupSpec", "TupTy", "get", "pack", "unpack"]


@dataclass(frozen=True, eq=False)
class Tup:
    elements: tuple[Any, ...]


@dataclass(frozen=True)
class TupSpec(MappingSpec):
    """An axis, a MappingSpec or None for each element."""

    elements: tuple[Any, ...]


@dataclass(frozen=True)
class TupP(HiPspec):
    """A PartitionSpec or a HiPspec for each element."""

    elements: tuple[Any, ...]

    def to_lo(self) -> tuple[Any, ...]:
        return tuple(lo for spec in self.elements for lo in spec.to_lo())

    def from_lo(self, lo_specs: Sequence[Any]) -> "TupP":
        rest = iter(lo_specs)
        groups = [(spec, tuple(islice(rest, len(spec.to_lo())))) for spec in self.elements]
        return TupP(tuple(s.from_lo(lo) if isinstance(s, HiPspec) else lo[0] for s, lo in groups))

    def to_tangent_spec(self) -> "TupP":
        return TupP(tuple(spec.to_tangent_spec() for spec in self.elements))

    def to_ct_spec(self) -> "TupP":
        return TupP(tuple(spec.to_ct_spec() for spec in self.elements))


@dataclass(frozen=True, repr=False)
class TupTy(HiType):
    elements: tuple[Any, ...]

    def str_short(self, short_dtypes: bool = False, mesh_axis_types: bool = False) -> str:
        return f"tup({','.join(ty.str_short(short_dtypes=True) for ty in self.elements)})"

    def __repr__(self) -> str:
        return self.str_short()

    def lo_ty(self) -> list[Any]:
        return [lo for ty in self.elements for lo in ty.lo_ty()]

    def lower_val(self, value: Tup) -> list[Any]:
        return [lo for ty, x in zip(self.elements, value.elements) for lo in ty.lower_val(x)]

    def raise_val(self, *parts: Any) -> Tup:
        rest = iter(parts)
        return Tup(tuple(ty.raise_val(*islice(rest, len(ty.lo_ty()))) for ty in self.elements))

    def to_tangent_aval(self) -> "TupTy":
        return TupTy(tuple(ty.to_tangent_aval() for ty in self.elements))

    def to_ct_aval(self) -> "TupTy":
        return TupTy(tuple(ty.to_ct_aval() for ty in self.elements))

    def vspace_zero(self) -> Tup:
        return pack(*map(_jax.zeros, self.elements))

    def vspace_add(self, x: Tup, y: Tup) -> Tup:
        return pack(*map(_jax.add, unpack(x), unpack(y)))

    def dec_rank(self, size: int | None, spec: Any) -> "TupTy":
        return self if spec is None else self._each(spec, TupSpec, _jax.dec_rank, size)

    def inc_rank(self, size: int | None, spec: Any) -> "TupTy":
        return self if spec is None else self._each(spec, TupSpec, _jax.inc_rank, size)

    def leading_axis_spec(self) -> TupSpec:
        return TupSpec(tuple(ty.leading_axis_spec() for ty in self.elements))

    def reshard(self, spec: Any) -> "TupTy":
        def moved(own: Any, ty: Any) -> Any:
            return ty.reshard(own) if isinstance(ty, HiType) else _jax.reshard(ty, own)

        return self._each(spec, TupP, moved)

    def shard(self, mesh: Any, manual_axes: Any, check_vma: bool, spec: Any) -> "TupTy":
        return self._each(spec, TupP, _jax.shard, mesh, manual_axes, check_vma)

    def unshard(self, mesh: Any, check_vma: bool, spec: Any) -> "TupTy":
        whole = self._each(spec, TupP, _jax.unshard, mesh, check_vma)
        for part, own in zip(self.lo_ty(), spec.to_lo()):
            check_split(part, own, mesh, str(self))
        return whole

    def nospec(self, mesh: Any, check_vma: bool, all_names: Any) -> TupP:
        return TupP(tuple(ty.nospec(mesh, check_vma, all_names) for ty in self.elements))

    def _each(self, spec: Any, kind: Any, rule: Any, *settings: Any) -> "TupTy":
        if not isinstance(spec, kind) or len(spec.elements) != len(self.elements):
            raise TypeError(f"{self} needs a {kind.__name__} with an entry for each, not {spec!r}")
        return TupTy(tuple(rule(*settings, *pair) for pair in zip(spec.elements, self.elements)))


_jax.register_hitype(Tup, lambda value: TupTy(tuple(map(jax.typeof, value.elements))))


def pack(*elements: Any) -> Tup:
    return Pack(TupTy(tuple(map(jax.typeof, elements))), *elements)(*elements)


def unpack(t: Tup) -> tuple[Any, ...]:
    return Unpack(typed("unpack", t, TupTy).elements, t)(t)


def get(t: Tup, index: int) -> Any:
    return unpack(t)[index]


def _packed(tangents: Any) -> Tup:
    return pack(*(_jax.zeros(t.aval) if is_zero(t) else t for t in tangents))


class _Linear(Primitive):
    """A Tup of tangents goes through these primitives too, so JAX has to transpose them."""

    def transpose(self, cotangent: Any, *operands: Any) -> None:
        for operand, part in zip(operands, self.vjp_bwd_retval((), cotangent)):
            if isinstance(operand, _jax.GradAccum):
                operand.accum(part)


class Pack(_Linear):
    def expand(self, *elements: Any) -> Tup:
        return Tup(elements)

    def push(self, residuals: Any, *tangents: Any) -> Tup:
        return _packed(tangents)

    def pull(self, residuals: Any, cotangent: Tup) -> tuple[Any, ...]:
        return unpack(cotangent)

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[Tup, TupSpec | None]:
        return pack(*args), TupSpec(tuple(dims)) if any(d is not None for d in dims) else None


class Unpack(_Linear):
    def expand(self, t: Tup) -> tuple[Any, ...]:
        return t.elements

    def push(self, residuals: Any, *tangents: Any) -> tuple[Any, ...]:
        return unpack(*tangents)

    def pull(self, residuals: Any, cotangent: Any) -> tuple[Tup]:
        return (_packed(cotangent),)

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[Any, Any]:
        elements = unpack(*args)
        return elements, dims[0].elements if dims[0] else (None,) * len(elements)
