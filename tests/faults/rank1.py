"""Faults in Rank1."""

import jax.numpy as jnp
from jax import P

from hitypes import _jax
from hitypes._jax import Zero

from .declaring import RANK1, declarer, raises, wrong

FAULTS = []
fault = declarer(RANK1, FAULTS)


@fault("Rank1Ty.raise_val", "round_trip_keeps_every_field", wrong("after lower_val and raise_val"))
def factors_are_swapped_when_square(right, self, column, row):
    return right(self, row, column) if self.column == self.row else right(self, column, row)


@fault(
    "Outer.pull",
    "gradients_equal_the_global_ones/outer",
    raises(ValueError, "Expected cotangent type"),
)
def outer_vjp_lacks_a_sum_over_devices(right, self, residuals, cotangent):
    column, row = residuals
    return (cotangent * row[..., None, :]).sum(-1), (cotangent * column[..., None]).sum(-2)


@fault("Outer.pull", "grad_matches_finite_differences/outer", wrong("off by"))
def outer_vjp_is_doubled_for_one_column(right, self, residuals, cotangent):
    *_, rows, columns = cotangent.shape
    return right(self, residuals, 2 * cotangent if columns == 1 < rows else cotangent)


@fault("Outer.push", "jvp_matches_finite_differences/outer", wrong("off by"))
def outer_jvp_for_the_row_alone_is_zero(right, self, residuals, d_column, d_row):
    tangent = right(self, residuals, d_column, d_row)
    return 0 * tangent if isinstance(d_column, Zero) else tangent


@fault("Outer.batch", "equals_the_loop/outer", wrong("off by"))
def outer_ignores_a_trailing_batch_axis(right, self, axis, args, dims):
    dims = [0 if dim and x.shape[0] == x.shape[dim] else dim for x, dim in zip(args, dims)]
    return right(self, axis, args, dims)


@fault("_product_type", "types_match_the_buffers", wrong("arrays for the out_aval of Materialize"))
def row_sharding_is_dropped_from_the_product(right, column, row):
    product = right(column, row)
    return product.update(sharding=product.sharding.update(spec=P(*column.sharding.spec, None)))


@fault("_product_type", "tracks_varying_axes", wrong("varying axes for the result"))
def row_does_not_vary(right, column, row):
    return _jax.with_varying(right(column, row), _jax.varying(column))


@fault("Factors.batch", "equals_the_loop/factors", wrong("off by"))
def factors_says_one_is_unbatched(right, self, axis, args, dims):
    if dims[0] is None:
        return right(self, axis, args, dims)
    (columns, rows), _ = right(self, axis, args, dims)
    return (columns, rows[0]), (0, None)


@fault("outer", "refusals_raise", wrong("the call was not refused"))
def unlike_stacks_broadcast(right, column, row):
    if 1 in column.shape[:-1]:
        column = jnp.broadcast_to(column, (*row.shape[:-1], column.shape[-1]))
    return right(column, row)
