"""`check_op` on JAX's own functions: code that hilaws wasn't written for, and is mostly right."""

from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax, nn

import hilaws

RNG = np.random.default_rng(1)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


X, Y, V, W = normal(4, 6), normal(4, 6), normal(6), normal(6, 2)
POSITIVE, SHARES = abs(X) + 0.5, RNG.uniform(0.05, 0.95, (4, 6)).astype(np.float32)
SQUARE = normal(4, 4)
DEFINITE = SQUARE @ SQUARE.T + np.eye(4, dtype=np.float32)
COMPLEX = (X + 1j * Y).astype(np.complex64)
IDS, KNOTS = np.array([2, 0, 3, 0]), np.linspace(-3, 3, 6, dtype=np.float32)
COUNTING, ONES = np.arange(6, dtype=np.float32), np.ones((2, 4), np.float32)
HEADS = [normal(2, 4, 2, 2) for _ in range(3)]


def recurrence(xs):
    return lax.scan(lambda h, x: (jnp.tanh(h + x), h), 0 * xs[0], xs)


def newton_sqrt(x):
    return lax.while_loop(lambda y: abs(y * y - x).max() > 1e-5, lambda y: (y + x / y) / 2, x)


CALLS = {
    "sin": (jnp.sin, X),
    "sqrt_at_zero": (jnp.sqrt, COUNTING),
    "abs_at_zero": (jnp.abs, COUNTING - 2),
    "arccosh": (jnp.arccosh, POSITIVE + 0.52),
    "arctan2": (jnp.arctan2, X, Y),
    "power": (jnp.power, POSITIVE, Y),
    "logaddexp": (jnp.logaddexp, X, V),
    "hypot": (jnp.hypot, X, Y),
    "sinc": (jnp.sinc, X),
    "round": (jnp.round, X),
    "mod": (jnp.mod, X, POSITIVE),
    "clip": (jnp.clip, X, -0.5, 0.5),
    "max_of_ones": (jnp.max, ONES),
    "prod": (partial(jnp.prod, axis=1), X),
    "cumprod": (partial(jnp.cumprod, axis=0), X),
    "std": (jnp.std, X),
    "median": (partial(jnp.median, axis=1), X),
    "sort": (jnp.sort, X),
    "argmax": (jnp.argmax, X),
    "take": (partial(jnp.take, axis=0), X, IDS),
    "where": (jnp.where, X > 0, X, Y),
    "interp": (jnp.interp, V, KNOTS, V[::-1]),
    "searchsorted": (jnp.searchsorted, KNOTS, X),
    "nonzero": (partial(jnp.nonzero, size=5), X > 0),
    "unique": (partial(jnp.unique, size=4), IDS),
    "ldexp": (jnp.ldexp, V, np.array([1, -2, 0, 3, 2, 1])),
    "frexp": (jnp.frexp, X),
    "einsum": (jnp.einsum, "ij,jk->ik", X, W),
    "matmul_bfloat16": (jnp.matmul, X.astype(jnp.bfloat16), W.astype(jnp.bfloat16)),
    "convolve": (jnp.convolve, V, V[:3]),
    "polyval": (jnp.polyval, V, X),
    "fft": (jnp.fft.fft, COMPLEX),
    "rfft": (jnp.fft.rfft, X),
    "angle": (jnp.angle, COMPLEX),
    "norm": (jnp.linalg.norm, X),
    "det": (jnp.linalg.det, SQUARE),
    "solve": (jnp.linalg.solve, DEFINITE, X),
    "cholesky": (jnp.linalg.cholesky, DEFINITE),
    "eigh": (jnp.linalg.eigh, DEFINITE),
    "svd": (partial(jnp.linalg.svd, full_matrices=False), X),
    "qr": (jnp.linalg.qr, X.T),
    "relu": (nn.relu, COUNTING - 2),
    "gelu": (nn.gelu, X),
    "silu_float16": (nn.silu, X.astype(np.float16)),
    "softmax": (nn.softmax, 10 * X),
    "log_softmax": (nn.log_softmax, X),
    "softplus": (nn.softplus, 30 * X),
    "standardize": (nn.standardize, X),
    "one_hot": (nn.one_hot, IDS, 4),
    "attention": (partial(nn.dot_product_attention, is_causal=True), *HEADS),
    "top_k": (lax.top_k, X, 2),
    "cumlogsumexp": (lax.cumlogsumexp, X),
    "reduce_window": (lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2), "SAME"), X),
    "conv": (
        partial(lax.conv, window_strides=(1,), padding="SAME"),
        normal(2, 2, 6),
        normal(4, 2, 3),
    ),
    "dynamic_slice": (lambda x, i: lax.dynamic_slice_in_dim(x, i, 2), X, np.array(1)),
    "segment_sum": (partial(jax.ops.segment_sum, num_segments=4), X, IDS),
    "associative_scan": (partial(lax.associative_scan, jnp.add), X),
    "scan": (recurrence, X),
    "while_loop": (newton_sqrt, POSITIVE),
    "erf_inv": (lax.erf_inv, SHARES),
    "gammaln": (jsp.special.gammaln, POSITIVE),
    "gammainc": (jsp.special.gammainc, POSITIVE, abs(Y) + 0.1),
    "betainc": (jsp.special.betainc, POSITIVE, POSITIVE, SHARES),
    "logsumexp": (jsp.special.logsumexp, X),
    "xlogy": (jsp.special.xlogy, COUNTING, abs(V)),
    "log_ndtr": (jsp.special.log_ndtr, 5 * X),
    "i0e": (jsp.special.i0e, X),
    "expm": (jsp.linalg.expm, SQUARE),
    "solve_triangular": (jsp.linalg.solve_triangular, np.triu(DEFINITE), X),
    "cho_factor": (lambda a: jsp.linalg.cho_factor(a)[0], DEFINITE),
    "dirichlet": (jsp.stats.dirichlet.logpdf, abs(V) / abs(V).sum(), abs(V) + 1),
    "cg": (lambda a, b: jsp.sparse.linalg.cg(a, b)[0], DEFINITE, V[:4]),
    "dropout": (lambda key, x: x * jax.random.bernoulli(key, 0.5, x.shape), jax.random.key(0), X),
}


# Their out_avals lose a sharding or a varying axis, as outside/confirmed.py shows.
WRONG = {"frexp", "ldexp"}


@pytest.mark.parametrize("name", CALLS)
def test_fails_only_where_jax_is_wrong(name):
    report = hilaws.check_op(*CALLS[name], failures=None, shrink=False, raises=False)
    assert report.counts["passed"] >= 10
    said = {result.failure.message for result in report.failures}
    assert said == (
        {f"wrong arrays for the out_aval of {name.title()}"} if name in WRONG else set()
    )
