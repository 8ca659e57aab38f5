"""Small tests of the hi primitives in jax.numpy, all of which pass."""

import jax.numpy as jnp
from jax._src.numpy import hijax

X = jnp.array([[0.3, -1.2, 2.5, 3.0], [5.0, 0.7, -0.1, 9.0]])


def test_frexp_and_ldexp():
    assert (jnp.ldexp(*jnp.frexp(X)) == X).all()


def test_searchsorted():
    assert jnp.searchsorted(jnp.arange(6.0), X)[1, 0] == 5


def test_nonzero():
    assert jnp.nonzero(X[0] > 0, size=2)[0][1] == 2


def test_einsum():
    assert hijax.einsum("ij,kj->ik", X, X).shape == (2, 2)
