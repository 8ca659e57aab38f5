"""The three operations. Gradients pass straight through the rounding."""

from typing import Any

import jax
import jax.numpy as jnp

from hitypes._dense import dense_operand, result_type, stacked
from hitypes._primitive import Primitive, is_zero
from hitypes.qarray import kernels
from hitypes.qarray.types import QArray, QArraySpec, QArrayTy


def quantize(x: jax.typing.ArrayLike) -> QArray:
    """Round each row of a float32 array to 255 levels. A row with inf or NaN becomes NaN."""
    return _quantize(dense_operand("quantize", x))


def dequantize(q: QArray) -> jax.Array:
    """The float32 array that `q` stands for."""
    return Dequantize(_quantized("dequantize", q).dense, q)(q)


def matmul_q(x: jax.typing.ArrayLike, w: QArray) -> jax.Array:
    """`x[m, k] @ dequantize(w)[k, n]`. Use vmap for stacks of matrices."""
    x = dense_operand("matmul_q", x)
    x_ty, w_ty = jax.typeof(x), _quantized("matmul_q", w)
    operands = f"{x_ty.str_short(True)} and {w_ty}"
    if x_ty.ndim != 2 or w_ty.ndim != 2 or x_ty.shape[1] != w_ty.shape[0]:
        raise ValueError(f"matmul_q needs shapes [m,k] and [k,n], but got {operands}")
    if x_ty.sharding.spec[1] or w_ty.sharding.spec[0]:
        raise ValueError(f"matmul_q cannot contract over a sharded axis, but got {operands}")
    return _matmul(x, w)


def _quantized(name: str, q: Any) -> QArrayTy:
    if not isinstance(ty := jax.typeof(q), QArrayTy):
        raise TypeError(f"{name} needs a QArray, but got {ty.str_short()}")
    return ty


def _quantize(x: jax.Array) -> QArray:
    return Quantize(QArrayTy(jax.typeof(x)), x)(x)


def _matmul(x: jax.Array, w: QArray) -> jax.Array:
    out_ty = result_type(kernels.contract, jax.typeof(x), jax.typeof(w).dense)
    return MatmulQ(out_ty, x, w)(x, w)


class _StraightThrough(Primitive):
    def push(self, residuals: Any, *tangents: jax.Array) -> jax.Array:
        return tangents[0]

    def pull(self, residuals: Any, cotangent: jax.Array) -> tuple[jax.Array]:
        return (cotangent,)


class Quantize(_StraightThrough):
    def expand(self, x: jax.Array) -> QArray:
        return QArray(*kernels.encode(x))

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[QArray, QArraySpec | None]:
        (x,), (dim,) = args, dims
        if dim is None:
            return _quantize(x), None
        return _quantize(jnp.moveaxis(x, dim, 0)), QArraySpec()


class Dequantize(_StraightThrough):
    def expand(self, q: QArray) -> jax.Array:
        return kernels.decode(q.qvalue, q.scale)

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[jax.Array, int | None]:
        return dequantize(*args), None if dims[0] is None else 0


class MatmulQ(Primitive):
    """Takes the stacked shapes of `kernels.contract`, which makes it closed under vmap."""

    def expand(self, x: jax.Array, w: QArray) -> jax.Array:
        # Folding the scales into x would be cheaper, but that product can underflow.
        return kernels.contract(x, kernels.decode(w.qvalue, w.scale))

    def residuals(self, *primals: Any) -> Any:
        return primals

    def push(self, residuals: Any, *tangents: Any) -> jax.Array:
        (x, w), (dx, dw) = residuals, tangents
        if is_zero(dx):
            return kernels.contract(x, dw)
        # A plain product, because remat transposes this and MatmulQ has no such rule.
        through_x = kernels.contract(dx, dequantize(w))
        return through_x if is_zero(dw) else through_x + kernels.contract(x, dw)

    def pull(self, residuals: Any, cotangent: jax.Array) -> tuple[Any, ...]:
        # JAX's rule for the dense product adds the sums over sharded and varying axes.
        x, w = residuals
        return tuple(jax.vjp(kernels.contract, x, dequantize(w))[1](cotangent))

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[jax.Array, int | None]:
        (x, w), (x_dim, w_dim) = args, dims
        if w_dim is not None:
            return _matmul(stacked(x, x_dim, jax.typeof(w).dense), w), 0
        if x_dim is None:
            return _matmul(x, w), None
        first_row_axis = jax.typeof(w).ndim - 2
        return _matmul(jnp.moveaxis(x, x_dim, first_row_axis), w), first_row_axis
