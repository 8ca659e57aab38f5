"""Faults in QArray that take another kind of vmap, mesh or shard_map to show."""

import jax
import jax.numpy as jnp
from jax import P

from hitypes.qarray import QArrayP, QArrayTy

from .declaring import QARRAY, Expected, declarer, raises, wrong

FAULTS = []
fault = declarer(QARRAY, FAULTS)


@fault("QArrayTy.reshard", "reshard_moves_values", wrong("once it is gathered"))
def reshard_changes_nothing(right, self, sharding):
    return self


@fault("QArrayP.from_lo", "from_lo_inverts_to_lo", wrong("from"))
def from_lo_keeps_its_own_spec(right, self, lo_specs):
    return self


@fault("QArrayTy.reshard", "axes_change_kind", raises(AttributeError, "to_lo"))
def reshard_expects_a_spec_of_its_own(right, self, sharding):
    return right(self, QArrayP(sharding.to_lo()[0]) if sharding.spec else sharding.from_lo([P()]))


@fault("QArrayTy.shard", "works_without_check_vma", Expected("DuplicateSpecError", "mesh axis"))
def shard_needs_check_vma(right, self, mesh, manual_axes, check_vma, spec):
    return right(self, mesh, manual_axes, check_vma, spec) if check_vma else self


@fault(
    "QArrayTy.shard", "works_on_a_partly_manual_mesh", raises(ValueError, "Expected cotangent type")
)
def shard_takes_every_axis_for_manual(right, self, mesh, manual_axes, check_vma, spec):
    return QArrayTy(right(self, mesh, frozenset(mesh.axis_names), check_vma, spec).dense)


@fault("MatmulQ.batch", "takes_a_named_axis", wrong("off by"))
def a_named_axis_is_averaged(right, self, axis, args, dims):
    result, dim = right(self, axis, args, dims)
    named = dim is not None and isinstance(axis.name, str)
    return jnp.broadcast_to(result.mean(dim, keepdims=True), result.shape) if named else result, dim


@fault("Quantize.batch", "maps_no_examples", raises(ZeroDivisionError, "by zero"))
def rows_are_counted_by_reshape(right, self, axis, args, dims):
    x = args[0] if dims[0] != 0 else args[0].reshape(axis.size, -1, args[0].shape[-1])
    return right(self, axis, (jax.lax.reshape(x, args[0].shape),), dims)


@fault("Quantize.batch", "equals_the_loop/quantize", wrong("off by"))
def examples_are_counted_in_a_byte(right, self, axis, args, dims):
    if dims[0] is not None:
        args = (jnp.take(args[0], jnp.arange(axis.size).astype(jnp.uint8), dims[0]),)
    return right(self, axis, args, dims)
