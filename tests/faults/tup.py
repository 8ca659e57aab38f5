"""Faults in the tuple."""

import numpy as np

from hitypes.tup import pack, unpack

from .declaring import TUP, declarer, raises, wrong

FAULTS = []
fault = declarer(TUP, FAULTS)


@fault("TupTy.raise_val", "round_trip_keeps_every_field", wrong("after lower_val and raise_val"))
def elements_are_raised_in_reverse(right, self, *parts):
    return right(self, *parts[::-1])


@fault("TupTy.vspace_add", "reused_values_accumulate", wrong("off by"))
def cotangents_overwrite_each_other(right, self, x, y):
    return y


@fault("TupTy.vspace_zero", "unused_values_get_zeros", wrong("off by"))
def zero_is_one(right, self):
    zeros = unpack(right(self))
    return pack(*(x + 1 if getattr(x, "dtype", None) == np.float32 else x for x in zeros))


@fault(
    "Unpack.pull",
    "grad_matches_finite_differences/get",
    raises(TypeError, "Zero.* is not a valid JAX type"),
)
def symbolic_zeros_are_packed(right, self, residuals, cotangent):
    return (pack(*cotangent),)


@fault("Pack.transpose", "remat_keeps_gradients", wrong("off by"))
def transpose_skips_the_last_element(right, self, cotangent, *operands):
    right(self, cotangent, *(operands[:-1] or operands))


@fault("Pack.batch", "equals_the_loop/pair", wrong("wrong shapes"))
def one_batched_element_is_not_enough(right, self, axis, args, dims):
    value, spec = right(self, axis, args, dims)
    return value, None if None in dims else spec
