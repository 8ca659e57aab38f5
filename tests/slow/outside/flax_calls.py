"""Small tests of flax's hijax variables, all of which pass. `--hilaws-auto` looks behind them."""

import jax
import jax.numpy as jnp
from flax import nnx

X = jnp.array([0.5, -1.0, 2.0, 3.0])


def test_a_parameter_is_read():
    assert (nnx.Param(X, hijax=True)[...] == X).all()


def test_a_parameter_goes_through_jit():
    assert jax.jit(lambda p: p[...].sum())(nnx.Param(X, hijax=True)) == X.sum()
