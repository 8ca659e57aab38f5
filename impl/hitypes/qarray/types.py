"""The value, its type, and the specs that vmap and shard_map take for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import PartitionSpec

from hitypes import _jax
from hitypes._dense import DenseLike, check_split, mesh_axes
from hitypes._jax import HiPspec, MappingSpec, ShapedArray


@dataclass(frozen=True, eq=False)
class QArray:
    """Stands for `qvalue * scale[..., None]`. Make one with `quantize`."""

    qvalue: jax.Array  # int8[*leading, n]
    scale: jax.Array  # float32[*leading]

    shape = property(lambda self: self.qvalue.shape)
    ndim = property(lambda self: self.qvalue.ndim)


@dataclass(frozen=True)
class QArraySpec(MappingSpec):
    """Maps the leading axis, in vmap's `in_axes` and `out_axes`."""


@dataclass(frozen=True)
class QArrayP(HiPspec):
    """Splits the leading axes as `spec` says, in shard_map's `in_specs` and `out_specs`."""

    spec: PartitionSpec

    def to_lo(self) -> tuple[PartitionSpec, PartitionSpec]:
        # A spec doesn't know the rank. The last axis is never split, so the same
        # entries fit the scales once the trailing Nones are gone.
        entries = list(self.spec)
        while entries and entries[-1] is None:
            entries.pop()
        return self.spec, PartitionSpec(*entries)

    def from_lo(self, lo_specs: Sequence[PartitionSpec]) -> "QArrayP":
        return QArrayP(lo_specs[0])

    def to_tangent_spec(self) -> Any:
        return self.spec

    def to_ct_spec(self) -> Any:
        return self.spec


@dataclass(frozen=True, repr=False)
class QArrayTy(DenseLike):
    """Wraps the type of the dequantized array, which has the sharding and varying axes."""

    dense: ShapedArray

    prefix = "q8"

    def __post_init__(self) -> None:
        if self.dense.ndim == 0:
            raise ValueError("a QArray needs an axis to quantize, but this one would have rank 0")

    def lo_ty(self) -> list[Any]:
        scale = _jax.dec_rank(self.shape[-1], self.ndim - 1, self.dense)
        return [self.dense.update(dtype=np.dtype("int8")), scale]

    def lower_val(self, value: QArray) -> list[jax.Array]:
        return [value.qvalue, value.scale]

    def raise_val(self, *parts: jax.Array) -> QArray:
        return QArray(*parts)

    def dec_rank(self, size: int | None, spec: Any) -> "QArrayTy":
        if spec is None:
            return self
        if not isinstance(spec, QArraySpec):
            raise TypeError(f"only the leading axis of {self} maps, by QArraySpec(), not {spec!r}")
        if self.ndim == 1:
            raise ValueError(f"cannot map the quantized axis of {self}: its levels share a scale")
        if size not in (None, self.shape[0]):
            raise ValueError(f"cannot map {size} examples over the leading axis of {self}")
        return QArrayTy(_jax.dec_rank(self.shape[0], 0, self.dense))

    def inc_rank(self, size: int | None, spec: Any) -> "QArrayTy":
        return self if spec is None else QArrayTy(_jax.inc_rank(size, 0, self.dense))

    def leading_axis_spec(self) -> QArraySpec:
        return QArraySpec()

    def shard(self, mesh: Any, manual_axes: Any, check_vma: bool, spec: Any) -> "QArrayTy":
        return QArrayTy(_jax.shard(mesh, manual_axes, check_vma, self._rows(spec), self.dense))

    def unshard(self, mesh: Any, check_vma: bool, spec: Any) -> "QArrayTy":
        rows = self._rows(spec)
        check_split(self.dense, rows, mesh, str(self))
        return QArrayTy(_jax.unshard(mesh, check_vma, rows, self.dense))

    def nospec(self, mesh: Any, check_vma: bool, all_names: Any) -> QArrayP:
        return QArrayP(self.dense.nospec(mesh, check_vma, all_names))

    def _rows(self, spec: Any) -> PartitionSpec:
        if not isinstance(spec, QArrayP):
            raise TypeError(f"shard_map takes QArrayP(P(...)) for {self}, not {spec!r}")
        if mesh_axes(tuple(spec.spec)[self.ndim - 1 :]):
            raise ValueError(
                f"shard_map cannot split the quantized axis of {self} as {spec.spec} asks: "
                "a row has one scale"
            )
        return spec.spec


def _typeof(value: QArray) -> QArrayTy:
    return QArrayTy(_jax.array_type(value.qvalue).update(dtype=np.dtype("float32")))


_jax.register_hitype(QArray, _typeof)
