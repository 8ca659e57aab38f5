"""Faults in the complex type."""

import numpy as np

from ..oddtypes.planar import PlanarTy
from .declaring import PLANAR, declarer, wrong

FAULTS = []
fault = declarer(PLANAR, FAULTS)


@fault("PlanarTy.lower_val", "round_trip_keeps_every_field", wrong("after lower_val and raise_val"))
def planes_are_swapped(right, self, value):
    return right(self, value)[::-1]


@fault("Convert.jvp", "jvp_matches_finite_differences/split", wrong("off by"))
def tangent_is_conjugated(right, self, primals, tangents):
    result, tangent = right(self, primals, tangents)
    return result, tangent.conj() if isinstance(self.target, PlanarTy) else tangent


@fault("phase", "matches_the_model/phase", wrong("off by"))
def phase_is_mirrored(right, value):
    return -right(value) % (2 * np.pi)
