"""Faults in randomness, rounded gradients, broadcasting and statics that are made from sizes."""

import jax
import jax.numpy as jnp

from .declaring import NOISY, declarer, raises, wrong

FAULTS = []
fault = declarer(NOISY, FAULTS)


@fault("noise", "rounding_is_unbiased", wrong("mean error of one element"))
def noise_is_constant(right, key, x):
    return 0.5


@fault("noise", "rounding_is_unbiased", wrong("mean error of"))
def noise_falls_short_of_a_level(right, key, x):
    return 0.85 * right(key, x)


@fault("in_eight_bits", "grad_matches_finite_differences/layer", wrong("times the right ones"))
def rounded_gradients_shrink(right, g):
    return 0.99 * right(g)


@fault("in_eight_bits", "grad_matches_finite_differences/layer", wrong("beyond grad_noise|off by"))
def gradients_keep_only_six_bits(right, g):
    step = jnp.maximum(abs(g).max(initial=0), 1e-30) / 21
    return jnp.round(g / step) * step


@fault("in_eight_bits", "derivatives_ignore_jit/layer", wrong("off by"))
def eager_gradients_are_not_rounded(right, g):
    return right(g) if isinstance(g, jax.core.Tracer) else g


@fault("shifted", "matches_the_model/shifted", raises(ValueError, "Incompatible types"))
def only_the_bias_is_stretched(right, x, bias):
    return right(x, jnp.broadcast_to(bias, x.shape))


@fault("scattered", "matches_the_model/scattered", wrong("different shapes"))
def the_shape_is_taken_for_a_square(right, entries, rows, *, shape):
    return right(entries, rows, shape=shape[:1] * 2)
