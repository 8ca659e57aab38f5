"""Faults in the type that keeps logarithms."""

import jax
import jax.numpy as jnp

from ..oddtypes.logspace import Logs
from .declaring import LOGSPACE, declarer, raises, wrong

FAULTS = []
fault = declarer(LOGSPACE, FAULTS)


@fault("Normalize.expand", "matches_the_model_at_the_edges", wrong("got -?inf"))
def total_overflows(right, self, value):
    total = jnp.log((jnp.exp(2 * value.logs) ** 0.5).sum(-1))
    return Logs(value.logs - total[..., None]), total


def constant_hash(right, self):
    return 0


@fault(
    "Read.__eq__",
    "equal_primitives_are_interchangeable",
    wrong("expansion for equal Read primitives"),
    also={"Read.__hash__": constant_hash},
)
def callable_is_compared_by_its_type(right, self, other):
    return type(self) is type(other)


@fault("Read.push", "jvp_matches_finite_differences/read", wrong("off by"))
def rule_for_abs_is_the_identity(right, self, value, tangent):
    return tangent if self.f is jnp.abs else right(self, value, tangent)


@fault("Normalize.residuals", "second_order_matches_finite_differences", wrong("off by"))
def shares_are_constant_in_the_rules(right, self, value):
    return jax.lax.stop_gradient(right(self, value))


@fault(
    "Normalize.pull", "dropped_results_are_symbolic_zeros", raises(AttributeError, "'Zero' object")
)
def unused_total_is_not_expected(right, self, shares, cotangents):
    c_shares, c_total = cotangents
    return (c_shares + shares * (c_total - c_shares.sum(-1))[..., None],)


@fault("Normalize.pull", "grad_matches_finite_differences/normalize", wrong("off by"))
def second_result_gets_no_gradient(right, self, shares, cotangents):
    return right(self, shares, (cotangents[0], 0.0))
