"""Ops on arrays that take keys, round their gradients, broadcast, or get a shape as a static."""

import jax
import jax.numpy as jnp
import numpy as np

from hilaws import Dense, Key, Op, Sized, Subject, Tolerance


def noise(key, x):
    return jax.random.uniform(key, x.shape)


def dither(x, key):
    """To a multiple of 1/8."""
    return x + jax.lax.stop_gradient(jnp.floor(8 * x + noise(key, x)) / 8 - x)


def in_eight_bits(g):
    step = jnp.maximum(abs(g).max(initial=0), 1e-30) / 127
    return jnp.round(g / step) * step


def product(x, w):
    return x @ w


layer = jax.custom_vjp(lambda x, w: product(x, w))
layer.defvjp(
    lambda *xs: (product(*xs), xs), lambda xs, g: jax.vjp(product, *xs)[1](in_eight_bits(g))
)


def shifted(x, bias):
    return x + bias


def scattered(entries, rows, *, shape):
    return jnp.zeros(shape, entries.dtype).at[rows].add(entries[:, None])


def scattered_model(entries, rows, shape):
    return np.bincount(rows, entries, shape[0])[:, None] * np.ones(shape)


NOISY = Subject(
    "noisy",
    ops=[
        Op(
            dither,
            Dense("n", low=-100, high=100),
            Key(),
            model=lambda x, key: x,
            straight_through=True,
            error=lambda x, key: 1 / 8,
            unbiased=True,
        ),
        Op(
            layer,
            Dense("m k"),
            Dense("k n"),
            name="layer",
            model=np.matmul,
            tolerance=Tolerance(grad_noise=0.01),
            unsupported=["jvp", "second_order"],
        ),
        Op(shifted, Dense("#m #n"), Dense("#m #n"), model=np.add),
        Op(
            scattered,
            Dense("k"),
            Dense("k", int, high="m"),
            shape=Sized(lambda m, n: (m, n)),
            model=scattered_model,
        ),
    ],
)
