"""The three operations. Gradients pass straight through the rounding."""

from typing import Any

import jax
import jax.numpy as jnp

from hitypes._dense import dense_operand, typed
from hitypes._matmul import Matmul, check_matrices, contract
from hitypes._primitive import Identity
from hitypes.qarray import kernels
from hitypes.qarray.types import QArray, QArraySpec, QArrayTy


def quantize(x: jax.typing.ArrayLike) -> QArray:
    """Round each row of a float32 array to 255 levels. A row with inf or NaN becomes NaN."""
    x = dense_operand("quantize", x)
    return Quantize(QArrayTy(jax.typeof(x)), x)(x)


def dequantize(q: QArray) -> jax.Array:
    """The float32 array that `q` stands for."""
    return Dequantize(typed("dequantize", q, QArrayTy).dense, q)(q)


def matmul_q(x: jax.typing.ArrayLike, w: QArray) -> jax.Array:
    """`x[m, k] @ dequantize(w)[k, n]`. Use vmap for stacks of matrices."""
    x = dense_operand("matmul_q", x)
    check_matrices("matmul_q", jax.typeof(x), typed("matmul_q", w, QArrayTy))
    return MatmulQ.of(x, w)


class Quantize(Identity):
    def expand(self, x: jax.Array) -> QArray:
        return QArray(*kernels.encode(x))

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[QArray, QArraySpec | None]:
        (x,), (dim,) = args, dims
        if dim is None:
            return quantize(x), None
        return quantize(jnp.moveaxis(x, dim, 0)), QArraySpec()


class Dequantize(Identity):
    def expand(self, q: QArray) -> jax.Array:
        return kernels.decode(q.qvalue, q.scale)

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[jax.Array, int | None]:
        return dequantize(*args), None if dims[0] is None else 0


class MatmulQ(Matmul):
    def expand(self, x: jax.Array, w: QArray) -> jax.Array:
        # Folding the scales into x would be cheaper, but that product can underflow.
        return contract(x, kernels.decode(w.qvalue, w.scale))

    def densify(self, w: QArray) -> jax.Array:
        return dequantize(w)
