"""The arithmetic, on plain arrays.

Both kernels are jitted, so that an eager call runs the same XLA code as a traced one.
"""

import jax
import numpy as np
from jax import lax

LEVELS = 127
# XLA flushes subnormals, so a smaller scale would be zero.
MIN_SCALE = np.finfo(np.float32).tiny
# The largest scale whose top level is finite.
MAX_SCALE = np.nextafter(np.finfo(np.float32).max / np.float32(LEVELS), np.float32(0))


@jax.jit
def encode(x: jax.Array) -> tuple[jax.Array, jax.Array]:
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
def decode(qvalue: jax.Array, scale: jax.Array) -> jax.Array:
    return qvalue.astype(np.float32) * scale[..., None]
