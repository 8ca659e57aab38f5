"""QArray: int8 levels with one float32 scale a row, as a single JAX value.

A hi type has three parts, which come in this order: a value that holds arrays, a type that
describes the value to JAX, and primitives that make and read it. Only the type's methods and
a primitive's `expand` may touch the value's fields. Other code may be handed a tracer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from hitypes import _jax
from hitypes._jax import AxisData, HiPrim, HiPspec, HiType, MappingSpec, ShapedArray, Zero, stacked

__all__ = ["QArray", "QArrayP", "QArraySpec", "QArrayTy", "dequantize", "matmul_q", "quantize"]

LEVELS = 127
# XLA flushes subnormals, so a smaller scale would be zero.
MIN_SCALE = np.finfo(np.float32).tiny
# The largest scale whose top level is finite.
MAX_SCALE = np.nextafter(np.finfo(np.float32).max / np.float32(LEVELS), np.float32(0))

# JAX passes a tangent or cotangent that it knows to be zero as a `Zero`, which holds only a type.
Tangent = Array | Zero


@dataclass(frozen=True, eq=False)
class QArray:
    """Stands for `qvalue * scale[..., None]`. Make one with `quantize`."""

    qvalue: Array  # int8[*leading, n]
    scale: Array  # float32[*leading]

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

    # JAX annotates these two with a HiPspec, but a dense tangent takes a PartitionSpec.
    def to_tangent_spec(self) -> PartitionSpec:  # type: ignore[override]
        return self.spec

    def to_ct_spec(self) -> PartitionSpec:  # type: ignore[override]
        return self.spec


@dataclass(frozen=True)
class QArrayTy(HiType):
    """Wraps the type of the dequantized array, which has the sharding and varying axes."""

    dense: ShapedArray

    # Not in the contract, but cond, stop_gradient and vmap read these on some releases.
    shape = property(lambda self: self.dense.shape)
    ndim = property(lambda self: self.dense.ndim)
    dtype = property(lambda self: self.dense.dtype)
    sharding = property(lambda self: self.dense.sharding)
    mat = property(lambda self: self.dense.mat)
    vma = property(lambda self: self.dense.vma)

    def __post_init__(self) -> None:
        if self.dense.ndim == 0:
            raise ValueError("a QArray needs an axis to quantize, but this one would have rank 0")

    def str_short(self, short_dtypes: bool = False, mesh_axis_types: bool = False) -> str:
        return "q8" + _jax.axes_text(self.dense)

    def __repr__(self) -> str:
        return self.str_short()

    # For jit: the arrays that a value is lowered to, and the way back.
    def lo_ty(self) -> list[_jax.AbstractValue]:
        scale = _jax.dec_rank(self.shape[-1], self.ndim - 1, self.dense)
        return [self.dense.update(dtype=np.dtype("int8")), scale]

    def lower_val(self, value: QArray) -> list[Array]:
        return [value.qvalue, value.scale]

    def raise_val(self, *parts: Array) -> QArray:
        return QArray(*parts)

    # For autodiff: tangents and cotangents are plain float32 arrays.
    def to_tangent_aval(self) -> ShapedArray:  # type: ignore[override]
        return self.dense.to_tangent_aval()

    def to_ct_aval(self) -> ShapedArray:  # type: ignore[override]
        return self.dense.to_ct_aval()

    # For vmap and scan: the type of one example, and of a stack. A spec of None maps nothing.
    def dec_rank(self, size: int | None, spec: MappingSpec | None) -> "QArrayTy":
        if spec is None:
            return self
        if not isinstance(spec, QArraySpec):
            raise TypeError(f"only the leading axis of {self} maps, by QArraySpec(), not {spec!r}")
        if self.ndim == 1:
            raise ValueError(f"cannot map the quantized axis of {self}: its levels share a scale")
        if size not in (None, self.shape[0]):
            raise ValueError(f"cannot map {size} examples over the leading axis of {self}")
        return QArrayTy(_jax.dec_rank(self.shape[0], 0, self.dense))

    def inc_rank(self, size: int | None, spec: MappingSpec | None) -> "QArrayTy":
        return self if spec is None else QArrayTy(_jax.inc_rank(size, 0, self.dense))

    def leading_axis_spec(self) -> QArraySpec:
        return QArraySpec()

    # For jax.reshard, which passes a QArrayP, and auto_axes, which passes a NamedSharding.
    def reshard(self, sharding: QArrayP | NamedSharding) -> "QArrayTy":
        return QArrayTy(_jax.reshard(self.dense, sharding.spec))

    # For shard_map: the type of one device's piece, of the whole, and the spec of a residual.
    def shard(
        self, mesh: AbstractMesh, manual_axes: frozenset[str], check_vma: bool, spec: HiPspec
    ) -> "QArrayTy":
        return QArrayTy(_jax.shard(mesh, manual_axes, check_vma, self._rows(spec), self.dense))

    def unshard(self, mesh: AbstractMesh, check_vma: bool, spec: HiPspec) -> "QArrayTy":
        rows = self._rows(spec)
        _jax.check_split(self.dense, rows, mesh, str(self))
        return QArrayTy(_jax.unshard(mesh, check_vma, rows, self.dense))

    def nospec(self, mesh: AbstractMesh, check_vma: bool, all_names: Sequence[object]) -> QArrayP:
        return QArrayP(self.dense.nospec(mesh, check_vma, all_names))

    def _rows(self, spec: HiPspec) -> PartitionSpec:
        if not isinstance(spec, QArrayP):
            raise TypeError(f"shard_map takes QArrayP(P(...)) for {self}, not {spec!r}")
        if _jax.mesh_axes(tuple(spec.spec)[self.ndim - 1 :]):
            raise ValueError(
                f"shard_map cannot split the quantized axis of {self} as {spec.spec} asks: "
                "a row has one scale"
            )
        return spec.spec


def _typeof(value: QArray) -> QArrayTy:
    return QArrayTy(_jax.array_type(value.qvalue).update(dtype=np.dtype("float32")))


_jax.register_hitype(QArray, _typeof)


def quantize(x: jax.typing.ArrayLike) -> QArray:
    """Round each row of a float32 array to 255 levels. A row with inf or NaN becomes NaN."""
    x = dense_operand("quantize", x)
    return Quantize(jax.typeof(x))(x)


def dequantize(q: QArray) -> Array:
    """The float32 array that `q` stands for."""
    return Dequantize(_qarray_type("dequantize", q))(q)


def matmul_q(x: jax.typing.ArrayLike, w: QArray) -> Array:
    """`x[m, k] @ dequantize(w)[k, n]`. Use vmap for stacks of matrices."""
    x, w_type = dense_operand("matmul_q", x), _qarray_type("matmul_q", w)
    check_matrices("matmul_q", jax.typeof(x), w_type.dense, str(w_type))
    return _matmul(x, w)


def _matmul(x: Array, w: QArray) -> Array:
    return MatmulQ(jax.typeof(x), jax.typeof(w))(x, w)


def _qarray_type(name: str, q: QArray) -> QArrayTy:
    if not isinstance(ty := jax.typeof(q), QArrayTy):
        raise TypeError(f"{name} needs a QArray, but got {ty}")
    return ty


def dense_operand(name: str, x: object) -> Array:
    """`x` as a JAX array, if it is float32 already: nothing is converted silently."""
    if isinstance(x, Array | np.ndarray | np.generic):
        if x.dtype != np.float32:
            raise TypeError(f"{name} needs a float32 array, but got {x.dtype}")
    elif type(x) is not float:
        raise TypeError(f"{name} needs a float32 array, but got {type(x).__name__}")
    return jnp.asarray(x, np.float32)


def check_matrices(name: str, x: ShapedArray, w: ShapedArray, w_name: str) -> None:
    operands = f"{x.str_short(True)} and {w_name}"
    if x.ndim != 2 or w.ndim != 2 or x.shape[1] != w.shape[0]:
        raise ValueError(f"{name} needs shapes [m,k] and [k,n], but got {operands}")
    if x.sharding.spec[1] or w.sharding.spec[0]:
        raise ValueError(f"{name} cannot contract over a sharded axis, but got {operands}")


# Both kernels are jitted, so that an eager call runs the same XLA code as a traced one.
@jax.jit
def encode(x: Array) -> tuple[Array, Array]:
    """Levels and scales. A row that isn't finite gets zero levels and a NaN scale."""
    # NaN counts as infinite, because a maximum across devices may drop it.
    magnitude = lax.select(x == x, lax.abs(x), lax.full_like(x, np.inf))
    peak = lax.reduce_max(magnitude, [x.ndim - 1])
    # XLA turns a division by a constant into this product, but in some programs only.
    scale = (peak * np.float32(1 / LEVELS)).clip(MIN_SCALE, MAX_SCALE)
    scale = lax.select(peak < np.inf, scale, lax.full_like(scale, np.nan))
    levels = lax.round(x / scale[..., None], lax.RoundingMethod.TO_NEAREST_EVEN)
    return lax.select(levels == levels, levels, lax.full_like(x, 0)).astype(np.int8), scale


@jax.jit
def decode(qvalue: Array, scale: Array) -> Array:
    return qvalue.astype(np.float32) * scale[..., None]


def contract(x: Array, w: Array) -> Array:
    """`x[*stack, *rows, k]` times `w[*stack, k, n]`, giving `[*stack, *rows, n]`."""
    stack = tuple(range(w.ndim - 2))
    return lax.dot_general(x, w, (((x.ndim - 1,), (w.ndim - 2,)), (stack, stack)))


Value = Array | QArray
Factors = tuple[Array, QArray]


class StraightThrough(HiPrim):
    """The derivatives of the identity, so that gradients pass straight through the rounding.

    `jax.jvp` calls `jvp`, `jax.linearize` calls `lin` and then `linearized`, and `jax.grad`
    calls `vjp_fwd` and then `vjp_bwd_retval`. The first of a pair returns residuals for the
    second. `nonzero` says which operands have a tangent, and `lin` whether the result has one.
    """

    def jvp(self, primals: tuple[Value], tangents: tuple[Tangent]) -> tuple[Value, Tangent]:
        return self(*primals), tangents[0]

    def lin(self, nonzero: Sequence[bool], x: Value) -> tuple[Value, tuple[()], bool]:
        return self(x), (), any(nonzero)

    def linearized(self, residuals: tuple[()], tangent: Tangent) -> Tangent:
        return tangent

    def vjp_fwd(self, nonzero: Sequence[bool], x: Value) -> tuple[Value, tuple[()]]:
        return self(x), ()

    def vjp_bwd_retval(self, residuals: tuple[()], cotangent: Tangent) -> tuple[Tangent]:
        return (cotangent,)


class Quantize(StraightThrough):
    def __init__(self, x: ShapedArray) -> None:
        self.in_avals, self.out_aval = (x,), QArrayTy(x)
        self.params: dict[str, object] = {}
        super().__init__()

    def expand(self, x: Array) -> QArray:
        return QArray(*encode(x))

    def batch(
        self, axis: AxisData, args: tuple[Array], dims: tuple[int | None]
    ) -> tuple[QArray, QArraySpec | None]:
        """The result for a whole batch, and where its batch axis is. None means nowhere."""
        (x,), (dim,) = args, dims
        if dim is None:
            return quantize(x), None
        return quantize(jnp.moveaxis(x, dim, 0)), QArraySpec()


class Dequantize(StraightThrough):
    def __init__(self, q: QArrayTy) -> None:
        self.in_avals, self.out_aval = (q,), q.dense
        self.params: dict[str, object] = {}
        super().__init__()

    def expand(self, q: QArray) -> Array:
        return decode(q.qvalue, q.scale)

    def batch(
        self, axis: AxisData, args: tuple[QArray], dims: tuple[QArraySpec | None]
    ) -> tuple[Array, int | None]:
        return dequantize(*args), None if dims[0] is None else 0


class MatmulQ(HiPrim):
    """Takes the stacked shapes of `contract`, so that its batch rule can use it again."""

    def __init__(self, x: ShapedArray, w: QArrayTy) -> None:
        # Tracing the dense product gives the result's sharding and varying axes too.
        self.in_avals, self.out_aval = (x, w), jax.make_jaxpr(contract)(x, w.dense).out_avals[0]
        self.params: dict[str, object] = {}
        super().__init__()

    def expand(self, x: Array, w: QArray) -> Array:
        # Folding the scales into x would be cheaper, but that product can underflow.
        return contract(x, decode(w.qvalue, w.scale))

    def jvp(self, primals: Factors, tangents: tuple[Tangent, Tangent]) -> tuple[Array, Tangent]:
        return self(*primals), self.linearized(primals, *tangents)

    def lin(self, nonzero: Sequence[bool], x: Array, w: QArray) -> tuple[Array, Factors, bool]:
        return self(x, w), (x, w), any(nonzero)

    def linearized(self, residuals: Factors, dx: Tangent, dw: Tangent) -> Tangent:
        x, w = residuals
        if isinstance(dx, Zero):
            if isinstance(dw, Zero):
                return Zero(self.out_aval.to_tangent_aval())
            return contract(x, dw)
        # A plain product, because remat transposes this and MatmulQ has no `transpose`.
        through_x = contract(dx, dequantize(w))
        return through_x if isinstance(dw, Zero) else through_x + contract(x, dw)

    def vjp_fwd(self, nonzero: Sequence[bool], x: Array, w: QArray) -> tuple[Array, Factors]:
        return self(x, w), (x, w)

    def vjp_bwd_retval(self, residuals: Factors, cotangent: Tangent) -> tuple[Tangent, ...]:
        if isinstance(cotangent, Zero):
            return tuple(Zero(aval.to_ct_aval()) for aval in self.in_avals)
        # JAX's rule for the dense product adds the sums over sharded and varying axes.
        x, w = residuals
        _, backward = jax.vjp(contract, x, dequantize(w))
        return tuple(backward(cotangent))

    def batch(
        self, axis: AxisData, args: Factors, dims: tuple[int | None, QArraySpec | None]
    ) -> tuple[Array, int | None]:
        (x, w), (x_dim, w_dim) = args, dims
        if w_dim is not None:
            return _matmul(stacked(x, x_dim, jax.typeof(w).dense), w), 0
        if x_dim is None:
            return _matmul(x, w), None
        first_row_axis = jax.typeof(w).ndim - 2
        return _matmul(jnp.moveaxis(x, x_dim, first_row_axis), w), first_row_axis
