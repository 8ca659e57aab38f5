"""The names of JAX's that are private, or that differ between releases."""

from typing import Any

import jax
from jax._src import ad_util, core, hijax
from jax._src.interpreters.ad import GradAccum
from jax.experimental.hijax import HiPspec, HiType, ShapedArray, Zero, register_hitype

__all__ = ["GradAccum", "HiPspec", "HiType", "ShapedArray", "Zero", "register_hitype"]

# VJPHiPrimitive became HiPrim in 0.11.2, and MappingSpec is private before 0.11.0.
HiPrim: Any = getattr(hijax, "HiPrim", None) or vars(hijax)["VJPHiPrimitive"]
MappingSpec: Any = hijax.MappingSpec

# JAX's own rules, for arrays and hi types alike.
dec_rank: Any = core.mapped_aval
inc_rank: Any = core.unmapped_aval
shard: Any = core.shard_aval
unshard: Any = core.unshard_aval
zeros: Any = ad_util.zeros_like_aval
add: Any = ad_util.add_jaxvals


def varying(aval: Any) -> frozenset[str]:
    """The manual mesh axes along which an array differs from device to device."""
    return frozenset(aval.vma if jax.__version_info__ < (0, 10) else aval.mat.varying)


def with_varying(aval: Any, axes: frozenset[str]) -> Any:
    if jax.__version_info__ < (0, 10):
        return aval.update(vma=axes)
    return aval.update(manual_axis_type=aval.mat.update(varying=axes))


def array_type(part: Any) -> Any:
    """The type of a value's field. Inside a ref, JAX makes values whose fields are refs."""
    aval = jax.typeof(part)
    return getattr(aval, "inner_aval", aval)
