"""What hi types that stand for a dense array have in common."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from hitypes._jax import HiType, ShapedArray, varying

Ty = TypeVar("Ty")


class DenseLike(HiType):
    """A type whose tangent is `dense`, the type of the array that its values stand for."""

    dense: ShapedArray
    prefix: str

    # Not in the contract, but cond, stop_gradient and vmap read these on some releases.
    shape = property(lambda self: self.dense.shape)
    ndim = property(lambda self: self.dense.ndim)
    dtype = property(lambda self: self.dense.dtype)
    sharding = property(lambda self: self.dense.sharding)
    mat = property(lambda self: self.dense.mat)
    vma = property(lambda self: self.dense.vma)

    def str_short(self, short_dtypes: bool = False, mesh_axis_types: bool = False) -> str:
        """Such as `q8[8@i,3]`, or inside shard_map `q8[2,3]{i}`."""
        sides = [
            f"{size}@{'*'.join(axes)}" if (axes := mesh_axes([entry])) else str(size)
            for size, entry in zip(self.shape, self.sharding.spec, strict=True)
        ]
        manual = ",".join(sorted(varying(self.dense)))
        return f"{self.prefix}[{','.join(sides)}]" + (f"{{{manual}}}" if manual else "")

    def __repr__(self) -> str:
        return self.str_short()

    def to_tangent_aval(self) -> Any:
        return self.dense.to_tangent_aval()

    def to_ct_aval(self) -> Any:
        return self.dense.to_ct_aval()


def typed(name: str, value: Any, kind: type[Ty]) -> Ty:
    """The type of the function `name`'s operand, which must be a `kind`."""
    if not isinstance(ty := jax.typeof(value), kind):
        raise TypeError(f"{name} needs a {kind.__name__.removesuffix('Ty')}, but got {ty}")
    return ty


def mesh_axes(spec: Sequence[Any] | PartitionSpec) -> tuple[str, ...]:
    """The mesh axes that a partition spec names, in order."""
    return tuple(jax.tree.leaves(tuple(spec)))


def check_split(aval: ShapedArray, spec: PartitionSpec, mesh: Any, name: str) -> None:
    """Refuse an out spec that calls a varying value replicated: JAX checks arrays only."""
    # The axes that `mesh` calls manual belong to an enclosing shard_map.
    if lost := varying(aval) - {*mesh_axes(spec), *mesh.manual_axes}:
        raise ValueError(
            f"{name} varies over the mesh axes {sorted(lost)}, "
            f"but the out spec {spec} says that it is replicated over them"
        )


def dense_operand(name: str, x: Any) -> jax.Array:
    """`x` as a JAX array, if it is float32 already: nothing is converted silently."""
    is_array = isinstance(x, jax.Array | np.ndarray | np.generic)
    if type(x) is not float and not (is_array and x.dtype == np.float32):
        found = x.dtype if is_array else type(x).__name__
        raise TypeError(f"{name} needs a float32 array, but got {found}")
    return jnp.asarray(x, np.float32)


def result_type(f: Callable[..., jax.Array], *avals: ShapedArray) -> Any:
    """The type of `f`'s result, with its sharding and varying axes."""
    return jax.make_jaxpr(f)(*avals).out_avals[0]


def stacked(x: jax.Array, dim: int | None, like: ShapedArray) -> jax.Array:
    """`x` with vmap's axis in front, broadcast like the first axis of `like` if it has none."""
    if dim is not None:
        return jnp.moveaxis(x, dim, 0)
    # vmap doesn't see the sharding of a hi operand, so its own record of the axis won't do.
    if mesh_axis := like.sharding.spec[0]:
        sharding = like.sharding.update(spec=PartitionSpec(mesh_axis, *jax.typeof(x).sharding.spec))
        return jax.lax.broadcast(x, like.shape[:1], out_sharding=sharding)
    return jax.lax.broadcast(x, like.shape[:1])
