"""Faults in the type with units."""

import jax
import jax.numpy as jnp

from hitypes import _jax

from ..oddtypes.quantity import Axis, Quantity, QuantityTy, Times, attach, detach
from .declaring import QUANTITY, declarer, raises, wrong

FAULTS = []
fault = declarer(QUANTITY, FAULTS)


def hash_without_the_unit(right, self):
    return hash(self.amount)


@fault(
    "QuantityTy.__eq__",
    "jit_tells_types_apart",
    wrong("from a jit that has seen other types"),
    also={"QuantityTy.__hash__": hash_without_the_unit},
)
def equality_ignores_the_unit(right, self, other):
    return isinstance(other, QuantityTy) and self.amount == other.amount


@fault("QuantityTy.raise_val", "round_trip_keeps_every_field", wrong("value.unit after lower_val"))
def unit_is_lost_when_raised(right, self, amount):
    return Quantity(amount, 1)


@fault("times", "out_aval_is_true", wrong("type for the out_aval of Times"))
def product_declares_the_wrong_unit(right, a, b):
    x, y = jax.typeof(a), jax.typeof(b)
    return Times(QuantityTy(x.amount, x.unit * y.unit), a, b)(a, b)


@fault("Detach.pull", "tangents_have_their_types", raises(ValueError, "Expected cotangent type"))
def cotangent_has_the_tangent_s_unit(right, self, residuals, cotangent):
    return (attach(cotangent, self.in_avals[0].unit),)


@fault("QuantityTy.dec_rank", "rank_rules_are_inverse", wrong("wrong dec_rank"))
def dec_rank_takes_the_first_axis(right, self, size, spec):
    return right(self, self.amount.shape[0], Axis(0)) if spec else self


@fault("Times.batch", "equals_the_loop/times", raises(TypeError, "incompatible shapes"))
def last_axis_is_swapped_to_the_front(right, self, axis, args, dims):
    swapped = [
        attach(jnp.swapaxes(detach(x), dim.index, 0), jax.typeof(x).unit) if dim else x
        for x, dim in zip(args, dims)
    ]
    return right(self, axis, swapped, [Axis(0) if dim else None for dim in dims])


@fault("row_totals", "equals_the_global_op/row_totals", wrong("off by"))
def total_lacks_its_psum(right, value):
    return attach(detach(value).sum(-1), jax.typeof(value).unit)


@fault("row_totals", "equals_the_global_op/row_totals", wrong("off by"))
def total_is_a_mean_over_devices(right, value):
    ty = jax.typeof(value)
    devices = jax.lax.axis_size(tuple(_jax.varying(ty.amount)))
    return attach(detach(right(value)) / devices, ty.unit)


@fault("add", "refusals_raise", wrong("the call was not refused"))
def any_units_add(right, a, b):
    return attach(detach(a) + detach(b), jax.typeof(a).unit)


@fault("Linear.transpose", "transpose_is_the_adjoint/attach", wrong("off by"))
def a_cotangent_is_added_twice(right, self, cotangent, accumulator):
    right(self, cotangent, accumulator)
    if not isinstance(cotangent, jax.Array):
        right(self, cotangent, accumulator)
