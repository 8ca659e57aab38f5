"""Rank1: a column and a row that stand for their outer product, with dense tangents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from hitypes import _jax
from hitypes._jax import HiPspec, HiType, MappingSpec, ShapedArray, check_split, mesh_axes, stacked
from hitypes._primitive import Primitive, is_zero, typed
from hitypes.qarray import check_matrices, contract, dense_operand

__all__ = [
    "Rank1",
    "Rank1P",
    "Rank1Spec",
    "Rank1Ty",
    "factors",
    "materialize",
    "matmul_r1",
    "outer",
]


@dataclass(frozen=True, eq=False)
class Rank1:
    column: jax.Array  # float32[*leading, m]
    row: jax.Array  # float32[*leading, n]


@dataclass(frozen=True)
class Rank1Spec(MappingSpec):
    """Maps the leading axis."""


def _product_spec(column: PartitionSpec, row: PartitionSpec) -> PartitionSpec:
    # As a residual of shard_map, both factors can lie along one mesh axis. The product can't.
    last = tuple(row)[-1]
    return PartitionSpec(*column, None if {*mesh_axes(column)} & {*mesh_axes([last])} else last)


@dataclass(frozen=True)
class Rank1P(HiPspec):
    """The specs of the two factors, each with an entry for every axis."""

    column: PartitionSpec
    row: PartitionSpec

    @classmethod
    def of(cls, spec: PartitionSpec) -> "Rank1P":
        """From the product's spec, which needs an entry for every axis too."""
        *leading, m, n = spec
        return cls(PartitionSpec(*leading, m), PartitionSpec(*leading, n))

    def to_lo(self) -> tuple[PartitionSpec, PartitionSpec]:
        return self.column, self.row

    def from_lo(self, lo_specs: Sequence[PartitionSpec]) -> "Rank1P":
        return Rank1P(*lo_specs)

    def to_tangent_spec(self) -> Any:
        return _product_spec(self.column, self.row)

    def to_ct_spec(self) -> Any:
        return self.to_tangent_spec()


def _product_type(column: ShapedArray, row: ShapedArray) -> ShapedArray:
    sharding = row.sharding if column.sharding.mesh.empty else column.sharding
    spec = _product_spec(column.sharding.spec, row.sharding.spec)
    shape = (*column.shape, row.shape[-1])
    product = column.update(shape=shape, sharding=sharding.update(spec=spec))
    return _jax.with_varying(product, _jax.varying(column) | _jax.varying(row))


@dataclass(frozen=True, repr=False)
class Rank1Ty(HiType):
    column: ShapedArray
    row: ShapedArray

    # Not in the contract, but cond, stop_gradient and vmap read these on some releases.
    shape = property(lambda self: self.dense.shape)
    ndim = property(lambda self: self.dense.ndim)
    dtype = property(lambda self: self.dense.dtype)
    sharding = property(lambda self: self.dense.sharding)
    mat = property(lambda self: self.dense.mat)
    vma = property(lambda self: self.dense.vma)

    @cached_property
    def dense(self) -> ShapedArray:
        return _product_type(self.column, self.row)

    def str_short(self, short_dtypes: bool = False, mesh_axis_types: bool = False) -> str:
        return "r1" + _jax.axes_text(self.dense)

    def __repr__(self) -> str:
        return self.str_short()

    def to_tangent_aval(self) -> Any:
        return self.dense.to_tangent_aval()

    def to_ct_aval(self) -> Any:
        return self.dense.to_ct_aval()

    def lo_ty(self) -> list[Any]:
        return [self.column, self.row]

    def lower_val(self, value: Rank1) -> list[jax.Array]:
        return [value.column, value.row]

    def raise_val(self, *parts: jax.Array) -> Rank1:
        return Rank1(*parts)

    def dec_rank(self, size: int | None, spec: Any) -> "Rank1Ty":
        if spec is None:
            return self
        if not isinstance(spec, Rank1Spec) or self.ndim == 2:
            raise ValueError(f"only a stack maps, by Rank1Spec(), but got {self} and {spec!r}")
        return Rank1Ty(*(_jax.dec_rank(size, 0, x) for x in self.lo_ty()))

    def inc_rank(self, size: int | None, spec: Any) -> "Rank1Ty":
        return self if spec is None else Rank1Ty(*(_jax.inc_rank(size, 0, x) for x in self.lo_ty()))

    def leading_axis_spec(self) -> Rank1Spec:
        return Rank1Spec()

    def reshard(self, sharding: Any) -> "Rank1Ty":
        spec = sharding if isinstance(sharding, Rank1P) else Rank1P.of(sharding.spec)
        return Rank1Ty(*(_jax.reshard(factor, own) for own, factor in self._with(spec)))

    def shard(self, mesh: Any, manual_axes: Any, check_vma: bool, spec: Any) -> "Rank1Ty":
        return Rank1Ty(*(_jax.shard(mesh, manual_axes, check_vma, *x) for x in self._with(spec)))

    def unshard(self, mesh: Any, check_vma: bool, spec: Any) -> "Rank1Ty":
        for own, factor in self._with(spec):
            check_split(factor, own, mesh, str(self))
        return Rank1Ty(*(_jax.unshard(mesh, check_vma, *x) for x in self._with(spec)))

    def nospec(self, mesh: Any, check_vma: bool, all_names: Any) -> Rank1P:
        specs = [(x.nospec(mesh, check_vma, all_names), x.ndim) for x in self.lo_ty()]
        return Rank1P(*(PartitionSpec(*s, *[None] * (rank - len(s))) for s, rank in specs))

    def _with(self, spec: Any) -> list[tuple[PartitionSpec, ShapedArray]]:
        if not isinstance(spec, Rank1P) or {*map(len, spec.to_lo())} != {self.ndim - 1}:
            raise TypeError(f"{self} needs a Rank1P with an entry for every axis, not {spec!r}")
        return list(zip(spec.to_lo(), self.lo_ty()))


_jax.register_hitype(Rank1, lambda value: Rank1Ty(jax.typeof(value.column), jax.typeof(value.row)))


def outer(column: jax.typing.ArrayLike, row: jax.typing.ArrayLike) -> Rank1:
    """`column[..., m]` times `row[..., n]`, left as factors."""
    column, row = dense_operand("outer", column), dense_operand("outer", row)
    a, b = jax.typeof(column), jax.typeof(row)
    leading = [(x.shape[:-1], tuple(x.sharding.spec)[:-1]) for x in (a, b)]
    if not a.ndim or not b.ndim or leading[0] != leading[1]:
        got = f"{a.str_short(True)} and {b.str_short(True)}"
        raise ValueError(f"outer needs vectors, or like stacks of them, but got {got}")
    if shared := {*mesh_axes([a.sharding.spec[-1]])} & {*mesh_axes([b.sharding.spec[-1]])}:
        raise ValueError(f"outer cannot have both factors on the mesh axis {shared.pop()!r}")
    return Outer(Rank1Ty(a, b), column, row)(column, row)


def factors(r: Rank1) -> tuple[jax.Array, jax.Array]:
    """The column and the row. They have no derivative: a dense tangent doesn't fix theirs."""
    return Factors(tuple(typed("factors", r, Rank1Ty).lo_ty()), r)(r)


def materialize(r: Rank1) -> jax.Array:
    """The product that `r` stands for."""
    return Materialize(typed("materialize", r, Rank1Ty).dense, r)(r)


def matmul_r1(x: jax.typing.ArrayLike, r: Rank1) -> jax.Array:
    """`x[m, k] @ materialize(r)[k, n]`, without forming the product."""
    x, r_type = dense_operand("matmul_r1", x), typed("matmul_r1", r, Rank1Ty)
    check_matrices("matmul_r1", jax.typeof(x), r_type.dense, str(r_type))
    return _matmul(x, r)


def _matmul(x: jax.Array, r: Rank1) -> jax.Array:
    (result,) = jax.make_jaxpr(contract)(jax.typeof(x), jax.typeof(r).dense).out_avals
    return MatmulR1(result, x, r)(x, r)


def _product(column: jax.Array, row: jax.Array) -> jax.Array:
    return column[..., :, None] * row[..., None, :]


class Outer(Primitive):
    def expand(self, column: jax.Array, row: jax.Array) -> Rank1:
        return Rank1(column, row)

    def residuals(self, *primals: Any) -> Any:
        return primals

    def push(self, residuals: Any, *tangents: Any) -> jax.Array:
        (column, row), (d_column, d_row) = residuals, tangents
        if is_zero(d_column):
            return _product(column, d_row)
        through_column = _product(d_column, row)
        return through_column if is_zero(d_row) else through_column + _product(column, d_row)

    def pull(self, residuals: Any, cotangent: jax.Array) -> tuple[Any, ...]:
        return tuple(jax.vjp(_product, *residuals)[1](cotangent))

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[Rank1, Rank1Spec | None]:
        mapped = [jnp.moveaxis(x, dim, 0) for x, dim in zip(args, dims) if dim is not None]
        if not mapped:
            return outer(*args), None
        like = jax.typeof(mapped[0])
        return outer(*(stacked(x, dim, like) for x, dim in zip(args, dims))), Rank1Spec()


class Factors(Primitive):
    def expand(self, r: Rank1) -> tuple[jax.Array, jax.Array]:
        return r.column, r.row

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[Any, Any]:
        return factors(*args), (None, None) if dims[0] is None else (0, 0)


class Materialize(Primitive):
    def expand(self, r: Rank1) -> jax.Array:
        return _product(r.column, r.row)

    def push(self, residuals: Any, *tangents: Any) -> jax.Array:
        return tangents[0]

    def pull(self, residuals: Any, cotangent: jax.Array) -> tuple[jax.Array]:
        return (cotangent,)

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[jax.Array, int | None]:
        return materialize(*args), None if dims[0] is None else 0


class MatmulR1(Primitive):
    def expand(self, x: jax.Array, r: Rank1) -> jax.Array:
        return contract(contract(x, r.column[..., :, None]), r.row[..., None, :])

    def residuals(self, *primals: Any) -> Any:
        return primals

    def push(self, residuals: Any, *tangents: Any) -> jax.Array:
        (x, r), (dx, dr) = residuals, tangents
        if is_zero(dx):
            return contract(x, dr)
        # A plain product, because remat transposes this and the primitive has no such rule.
        through_x = contract(dx, materialize(r))
        return through_x if is_zero(dr) else through_x + contract(x, dr)

    def pull(self, residuals: Any, cotangent: jax.Array) -> tuple[Any, ...]:
        x, r = residuals
        return tuple(jax.vjp(contract, x, materialize(r))[1](cotangent))

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[jax.Array, int | None]:
        (x, r), (x_dim, r_dim) = args, dims
        if r_dim is not None:
            return _matmul(stacked(x, x_dim, jax.typeof(r).dense), r), 0
        if x_dim is None:
            return _matmul(x, r), None
        first_row_axis = jax.typeof(r).ndim - 2
        return _matmul(jnp.moveaxis(x, x_dim, first_row_axis), r), first_row_axis
