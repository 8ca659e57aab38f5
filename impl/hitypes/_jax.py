"""What a hi type needs of JAX, on every supported release.

These are names that are private or that differ between releases, and the few things that JAX
does for arrays but leaves to a hi type.
"""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import ad_util, core, hijax
from jax._src.core import AbstractValue
from jax._src.hijax import MappingSpec  # private before 0.11.0
from jax._src.interpreters.ad import GradAccum
from jax._src.interpreters.batching import AxisData
from jax.experimental.hijax import HiPspec, HiType, ShapedArray, Zero, register_hitype
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

__all__ = [
    "AbstractValue",
    "AxisData",
    "GradAccum",
    "HiPspec",
    "HiType",
    "MappingSpec",
    "ShapedArray",
    "Zero",
    "register_hitype",
]

# VJPHiPrimitive became HiPrim in 0.11.2.
HiPrim: Any = getattr(hijax, "HiPrim", None) or vars(hijax)["VJPHiPrimitive"]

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


def reshard(aval: ShapedArray, spec: PartitionSpec) -> ShapedArray:
    """The type of the same array, laid out on the current mesh as `spec` says."""
    mesh = jax.sharding.get_abstract_mesh()
    return aval.update(sharding=NamedSharding(mesh, spec))


def array_type(part: Any) -> Any:
    """The type of a value's field. Inside a ref, JAX makes values whose fields are refs."""
    aval = jax.typeof(part)
    return getattr(aval, "inner_aval", aval)


def mesh_axes(spec: Iterable[object] | PartitionSpec) -> tuple[str, ...]:
    """The mesh axes that a partition spec names, in order."""
    return tuple(jax.tree.leaves(tuple(spec)))


def axes_text(aval: ShapedArray) -> str:
    """What follows the dtype in a printed type: `[8@i,3]`, or inside shard_map `[2,3]{i}`."""
    sides = [
        f"{size}@{'*'.join(axes)}" if (axes := mesh_axes([entry])) else str(size)
        for size, entry in zip(aval.shape, aval.sharding.spec, strict=True)
    ]
    manual = ",".join(sorted(varying(aval)))
    return f"[{','.join(sides)}]" + (f"{{{manual}}}" if manual else "")


def check_split(aval: ShapedArray, spec: PartitionSpec, mesh: AbstractMesh, name: str) -> None:
    """Refuse an out spec that calls a varying value replicated: JAX checks arrays only."""
    # The axes that `mesh` calls manual belong to an enclosing shard_map.
    if lost := varying(aval) - {*mesh_axes(spec), *mesh.manual_axes}:
        raise ValueError(
            f"{name} varies over the mesh axes {sorted(lost)}, "
            f"but the out spec {spec} says that it is replicated over them"
        )


def stacked(x: jax.Array, dim: int | None, like: ShapedArray) -> jax.Array:
    """`x` with vmap's axis in front, broadcast like the first axis of `like` if it has none."""
    if dim is not None:
        return jnp.moveaxis(x, dim, 0)
    # vmap doesn't see the sharding of a hi operand, so its own record of the axis won't do.
    if mesh_axis := like.sharding.spec[0]:
        sharding = like.sharding.update(spec=PartitionSpec(mesh_axis, *jax.typeof(x).sharding.spec))
        return jax.lax.broadcast(x, like.shape[:1], out_sharding=sharding)
    return jax.lax.broadcast(x, like.shape[:1])
