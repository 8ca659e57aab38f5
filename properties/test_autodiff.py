import jax
import jax.numpy as jnp
import numpy as np

import hilaws
from hitypes.qarray import dequantize, matmul_q, quantize

from .subjects import ALL, QARRAY

test_law = hilaws.parametrize(ALL, "autodiff")


@QARRAY.law(
    "autodiff", hook="jvp and vjp_bwd_retval", ops=["quantize"], values="tame", effort="light"
)
def derivatives_pass_straight_through(t):
    """quantize and dequantize each hand on a float32 tangent or cotangent unchanged."""

    def derivatives(x, v):
        q = quantize(x)
        return {
            "jvp of quantize": jax.jvp(quantize, [x], [v])[1],
            "vjp of quantize": jax.vjp(quantize, x)[1](v)[0],
            "jvp of dequantize": jax.jvp(dequantize, [q], [v])[1],
            "vjp of dequantize": jax.vjp(dequantize, q)[1](v)[0],
        }

    run = t.jit(derivatives)

    def claim(arrays, tangents):
        for name, found in run(*arrays, *tangents).items():
            hilaws.expect(found, tangents[0], name)

    t.holds(claim)


def test_the_gradient_for_a_qarray_is_a_float32_array():
    x, w = np.float32([[1, 2]]), quantize(np.float32([[127], [3]]))
    grad = jax.grad(lambda w: matmul_q(x, w).sum())(w)
    np.testing.assert_array_equal(grad, np.float32([[1], [2]]), strict=True)


def test_hessian():
    x, w = np.float32([[1, 2]]), np.float32([[127], [3]])
    hessian = jax.hessian(lambda w: jnp.sum(matmul_q(x, quantize(w)) ** 2))(w)
    np.testing.assert_allclose(hessian.reshape(2, 2), 2 * x.T @ x)
