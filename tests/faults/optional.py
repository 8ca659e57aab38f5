"""Faults in the optional hooks, and in what only long, large or weak operands show."""

import jax.numpy as jnp
from jax.experimental.hijax import instantiate_zeros

from .declaring import OPTIONAL, declarer, raises, wrong

FAULTS = []
fault = declarer(OPTIONAL, FAULTS)


@fault("SineAndCosine.dce", "unused_results_can_go", wrong("off by"))
def the_sine_stands_in_for_the_cosine(right, self, used, *live):
    taken, made, primitive = right(self, used, *live)
    return taken, made, right(self, (True, False))[2] if used == (False, True) else primitive


@fault("RunningSum.transpose", "transpose_is_the_adjoint", wrong("off by"))
def transpose_sums_the_same_way(right, self, cotangent, accumulator):
    accumulator.accum(jnp.cumsum(instantiate_zeros(cotangent), -1))


@fault("RunningSum.transpose", "transpose_is_the_adjoint", raises(AttributeError, "add"))
def transpose_misnames_its_method(right, self, cotangent, accumulator):
    accumulator.add(cotangent)


@fault("Wave.remat", "remat_rules_keep_gradients", wrong("off by"))
def the_shift_is_lost_in_recomputing(right, self, trace, x):
    return self(x), (), lambda _, x: jnp.sin(x)


@fault("Wave.vjp_bwd", "gradients_add_to_a_ref", wrong("off by"))
def a_ref_is_overwritten(right, self, x, cotangent, accumulator):
    if getattr(accumulator, "ref", None) is not None:
        accumulator.ref[...] = jnp.zeros_like(x)
    right(self, x, cotangent, accumulator)


@fault("Count.__init__", "effects_happen_once", wrong("off by"))
def effects_are_not_declared(right, self, total, x):
    right(self, total, x)
    self.effects = frozenset()


@fault("Count.expand", "matches_the_model/count", wrong("in output 1"))
def the_total_is_replaced(right, self, total, x):
    total[...] = jnp.zeros_like(x)
    return right(self, total, x)


@fault("RunningSum.expand", "exports_with_symbolic_shapes", raises(TypeError, "as an integer"))
def sums_are_unrolled(right, self, x):
    return jnp.stack([x[: i + 1].sum() for i in range(x.shape[-1])])


@fault("RunningSum.expand", "matches_the_model_on_long_axes", wrong("off by"))
def positions_are_counted_in_a_byte(right, self, x):
    return right(self, x)[jnp.arange(x.shape[-1]).astype(jnp.uint8)]


@fault("Wave.push", "holds_across_the_range", wrong("off by"))
def large_angles_are_clipped_in_the_rule(right, self, x, tangent):
    return right(self, x.clip(-50, 50), tangent)


@fault("Wave.push", "holds_across_the_range", wrong("got nan"))
def a_masked_branch_overflows(right, self, x, tangent):
    return right(self, x, tangent) + jnp.sin(jnp.exp(x)) * jnp.minimum(x + 1e9, 0) * tangent


@fault("Wave.__init__", "weak_types_survive_jit", wrong("types under jit"))
def the_result_is_never_weak(right, self, out_aval, x, **params):
    right(self, out_aval.update(weak_type=False), x, **params)
