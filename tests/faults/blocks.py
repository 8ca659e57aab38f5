"""Faults in the block quantizer."""

import jax.numpy as jnp
from jax.experimental.hijax import instantiate_zeros

from ..oddtypes.blocks import Blocks, Lookup
from .declaring import BLOCKS, declarer, wrong

FAULTS = []
fault = declarer(BLOCKS, FAULTS)


@fault("BlocksTy.raise_val", "round_trip_keeps_every_field", wrong("value.block after lower_val"))
def block_is_lost_when_raised(right, self, codes, steps):
    return Blocks(codes, steps, 2)


@fault(
    "Lookup.__init__",
    "equal_primitives_are_interchangeable",
    wrong("expansion for equal Lookup primitives"),
)
def gain_is_not_in_params(right, self, ty, ids, gain):
    right(self, ty, ids, gain)
    self.params = {}


@fault("Lookup.__init__", "calls_do_not_interfere", wrong("off by"))
def gain_is_kept_on_the_class(right, self, ty, ids, gain):
    right(self, ty, ids, gain)
    self.params, Lookup.gain = {}, gain
    del self.gain


@fault("Lookup.vjp_bwd_retval", "grad_matches_finite_differences/lookup", wrong("off by"))
def repeated_ids_do_not_accumulate(right, self, ids, cotangent):
    d_table, d_ids = right(self, ids, cotangent)
    return d_table.at[ids].set(self.gain * instantiate_zeros(cotangent)), d_ids


@fault("Lookup.vjp_bwd_retval", "grad_matches_finite_differences/lookup", wrong("off by"))
def vjp_loses_the_sign_of_the_gain(right, self, ids, cotangent):
    d_table, d_ids = right(self, ids, cotangent)
    return -d_table if self.gain < 0 else d_table, d_ids


@fault("Decode.expand", "matches_the_model", wrong("off by"))
def steps_are_tiled(right, self, value):
    return value.codes * jnp.tile(value.steps, value.block).reshape(value.codes.shape)


@fault("Encode.expand", "matches_the_model_at_the_edges", wrong("off by"))
def an_epsilon_guards_the_step(right, self, x):
    steps = right(self, x).steps + 1e-12
    codes = jnp.round(x / jnp.repeat(steps, self.block).reshape(x.shape))
    return Blocks(codes.astype(jnp.int8), steps, self.block)
