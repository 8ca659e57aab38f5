"""The names of JAX's that are private, or that differ between releases."""

from typing import Any

import jax
from jax._src import core, hijax
from jax.experimental.hijax import HiPspec, HiType, ShapedArray, Zero, register_hitype

__all__ = [
    "HiPrim",
    "HiPspec",
    "HiType",
    "MappingSpec",
    "ShapedArray",
    "Zero",
    "dec_rank",
    "inc_rank",
    "register_hitype",
    "shard",
    "unshard",
    "varying",
]

# VJPHiPrimitive became HiPrim in 0.11.2, and MappingSpec is private before 0.11.0.
HiPrim: Any = getattr(hijax, "HiPrim", None) or vars(hijax)["VJPHiPrimitive"]
MappingSpec: Any = hijax.MappingSpec

# JAX's own typing rules, for arrays and hi types alike.
dec_rank: Any = core.mapped_aval
inc_rank: Any = core.unmapped_aval
shard: Any = core.shard_aval
unshard: Any = core.unshard_aval


def varying(aval: Any) -> frozenset[str]:
    """The manual mesh axes along which an array differs from device to device."""
    return frozenset(aval.vma if jax.__version_info__ < (0, 10) else aval.mat.varying)
