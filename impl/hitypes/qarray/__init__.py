"""QArray: int8 levels with one float32 scale a row, as a single JAX value."""

from hitypes.qarray.ops import dequantize, matmul_q, quantize
from hitypes.qarray.types import QArray, QArrayP, QArraySpec, QArrayTy

__all__ = ["QArray", "QArrayP", "QArraySpec", "QArrayTy", "dequantize", "matmul_q", "quantize"]
