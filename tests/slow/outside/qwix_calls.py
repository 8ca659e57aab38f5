"""Small tests of qwix.contrib.hijax, all of which pass. `--hilaws-auto` looks behind them."""

import jax.numpy as jnp
import numpy as np
from qwix.contrib.hijax import convert, matmul

RNG = np.random.default_rng(0)
X, W = (jnp.asarray(RNG.standard_normal(shape), "float32") for shape in [(4, 6), (6, 2)])


def levels(x, scale, zero_point, *, qtype):
    return jnp.round(x / scale).astype(qtype)


def values(qvalue, scale, zero_point):
    return qvalue * scale


def product(a, a_scale, a_zero, b, b_scale, b_zero):
    return (a * a_scale) @ (b * b_scale)


def doubled_product(*parts):
    return 2 * product(*parts)


def scale_of(x):
    return abs(x).max(keepdims=True) / 127, None


def quantized(x):
    return convert.to_hiqarray(x, *scale_of(x), quantize_fn=levels, qtype=jnp.int8)


def quantized_backward(backward=product):
    mode = matmul.BwdDynamicQuantizeMatmulConfig(levels, {"qtype": jnp.int8}, scale_of)
    forward, backward = matmul.OpConfig(product), matmul.OpConfig(backward)
    return matmul.MatmulFwdBwdConfig(forward, mode, backward, mode, backward)


def test_a_round_trip():
    back = convert.from_hiqarray(convert.transpose(quantized(X)), dequantize_fn=values)
    np.testing.assert_allclose(back, X.T, atol=0.02)


def test_a_product():
    found = matmul.matmul(quantized(X), quantized(W), config=quantized_backward())
    np.testing.assert_allclose(found, X @ W, atol=0.1)
