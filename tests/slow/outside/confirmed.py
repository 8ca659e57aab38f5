"""What hilaws found in outside code, each shown with no part of hilaws. Each test passes while
its bug is there.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import P
from jax._src.numpy import hijax
from qwix.contrib.hijax import matmul
from qwix_calls import W, X, doubled_product, quantized, quantized_backward


def mesh():
    return jax.set_mesh(jax.make_mesh((2,), ("i",), (jax.sharding.AxisType.Explicit,)))


def product_of(x, w, config):
    return matmul.matmul(quantized(x), quantized(w), config=config).sum()


def test_qwix_s_quantized_backward_pass_takes_only_squares_under_jit():
    gradient = jax.grad(lambda x: product_of(x, W, quantized_backward()))
    assert gradient(X).shape == X.shape
    with pytest.raises(ValueError, match="Expected cotangent type"):
        jax.jit(gradient)(X)


def test_qwix_s_jitted_backward_pass_runs_the_forward_kernel():
    square, config = X[:, :4], quantized_backward(doubled_product)
    gradient = jax.grad(lambda x: product_of(x, square, config))
    np.testing.assert_allclose(gradient(square), 2 * jax.jit(gradient)(square), rtol=1e-4)


def test_qwix_s_primitives_have_no_hash():
    (equation,) = jax.make_jaxpr(quantized)(X).eqns[-1:]
    with pytest.raises(TypeError, match="unhashable"):
        hash(equation.params["_prim"])


def test_qwix_s_tangents_lose_their_sharding():
    with mesh():
        q, back = jax.vjp(quantized, jax.device_put(np.asarray(X), P("i")))
        cotangent = jax.typeof(q).vspace_zero()
        with pytest.raises(ValueError, match="Expected cotangent type"):
            back(cotangent)


def test_flax_s_variables_cannot_leave_a_traced_cond():
    def choose(first, a, b):
        return jax.lax.cond(first, lambda a, b: a, lambda a, b: b, a, b)

    with pytest.raises(Exception, match="mismatched varying manual axes"):
        jax.jit(choose)(True, nnx.Param(X, hijax=True), nnx.Param(2 * X, hijax=True))


def on_two_devices(f, x):
    """JAX must refuse to call a result that differs between devices replicated."""
    with mesh():
        mapped = jax.shard_map(f, in_specs=P("i"), out_specs=P())
        return jax.jit(mapped)(jax.device_put(np.asarray(x), P("i")))


def test_frexp_s_exponent_has_the_wrong_sharding_while_tracing():
    with mesh():
        x = jax.device_put(np.asarray(X), P("i"))
        traced = jax.make_jaxpr(jnp.frexp)(x).out_avals[1]
        assert traced.sharding.spec != jax.typeof(jnp.frexp(x)[1]).sharding.spec


@pytest.mark.parametrize(
    "f",
    [
        lambda x: jnp.frexp(x)[1],
        lambda x: jnp.ldexp(jnp.ones(1), x.astype(int)),
        lambda x: hijax.einsum("i,i->i", x, x),
    ],
    ids=["frexp", "ldexp", "einsum"],
)
def test_a_result_that_varies_passes_for_replicated(f):
    x = jnp.array([1.0, 8.0])
    with pytest.raises(ValueError, match="replica"):
        on_two_devices(jnp.sin, x)
    assert on_two_devices(f, x) == f(x[:1]) != f(x[1:])
