"""Faults in Rank1, the tuple and the odd types."""

from .seeding import Fault


def faults_in(file, subject):
    return lambda name, law, old, new: Fault(name, law, file, old, new, subject)


rank1 = faults_in("hitypes/rank1.py", "properties.subjects:RANK1")
tup = faults_in("hitypes/tup.py", "properties.subjects:TUP")
blocks = faults_in("oddtypes/blocks.py", "oddtypes:BLOCKS")
quantity = faults_in("oddtypes/quantity.py", "oddtypes:QUANTITY")
logspace = faults_in("oddtypes/logspace.py", "oddtypes:LOGSPACE")
planar = faults_in("oddtypes/planar.py", "oddtypes:PLANAR")

OUTER_PULL = "return tuple(jax.vjp(_product, *residuals)[1](cotangent))"
LOOKUP_INIT = 'self.in_avals, self.params = (ty, ids), {"gain": gain}'

FAULTS = [
    rank1(
        "factors_are_swapped_when_square",
        "round_trip_keeps_every_field",
        "return Rank1(*parts)",
        "return Rank1(*parts[:: -1 if self.column == self.row else 1])",
    ),
    rank1(
        "outer_vjp_lacks_a_sum_over_devices",
        "gradients_equal_the_global_ones/outer",
        OUTER_PULL,
        "return (cotangent * residuals[1][..., None, :]).sum(-1), (cotangent * residuals[0][..., None]).sum(-2)",
    ),
    rank1(
        "outer_vjp_is_doubled_for_one_column",
        "grad_matches_finite_differences/outer",
        OUTER_PULL,
        OUTER_PULL.replace(
            "(cotangent)",
            "(cotangent * (2 if cotangent.shape[-1] == 1 < cotangent.shape[-2] else 1))",
        ),
    ),
    rank1(
        "outer_jvp_for_the_row_alone_is_zero",
        "jvp_matches_finite_differences/outer",
        "if is_zero(d_column): return _product(column, d_row)",
        "if is_zero(d_column):\n            return 0 * _product(column, d_row)",
    ),
    rank1(
        "outer_ignores_a_trailing_batch_axis",
        "equals_the_loop/outer",
        "stacked(x, dim, like)",
        "stacked(x, 0 if dim and x.shape[0] == x.shape[dim] else dim, like)",
    ),
    rank1(
        "row_sharding_is_dropped_from_the_product",
        "types_match_the_buffers",
        "spec = _product_spec(column.sharding.spec, row.sharding.spec)",
        "spec = PartitionSpec(*column.sharding.spec, None)",
    ),
    rank1(
        "row_does_not_vary",
        "tracks_varying_axes",
        "_jax.varying(column) | _jax.varying(row)",
        "_jax.varying(column)",
    ),
    rank1(
        "factors_says_one_is_unbatched",
        "equals_the_loop/factors",
        "return factors(*args), (None, None) if dims[0] is None else (0, 0)",
        "a, b = factors(*args)\n        return ((a, b), (None, None)) if dims[0] is None else ((a, b[0]), (0, None))",
    ),
    rank1(
        "unlike_stacks_broadcast",
        "refusals_raise",
        "or leading[0] != leading[1]",
        "or (leading[0] != leading[1] and 1 not in a.shape[:-1])",
    ),
    tup(
        "elements_are_raised_in_reverse",
        "round_trip_keeps_every_field",
        "rest = iter(parts) return Tup(",
        "rest = iter(parts[::-1])\n        return Tup(",
    ),
    tup(
        "cotangents_overwrite_each_other",
        "reused_values_accumulate",
        "return pack(*map(_jax.add, unpack(x), unpack(y)))",
        "return y",
    ),
    tup(
        "zero_is_one",
        "unused_values_get_zeros",
        "pack(*map(_jax.zeros, self.elements))",
        "pack(*(_jax.zeros(ty) + 1 if ty.dtype == 'float32' else _jax.zeros(ty) for ty in self.elements))",
    ),
    tup(
        "symbolic_zeros_are_packed",
        "grad_matches_finite_differences/get",
        "return (_packed(cotangent),)",
        "return (pack(*cotangent),)",
    ),
    tup(
        "transpose_skips_the_last_element",
        "remat_keeps_gradients",
        "zip(operands, self.vjp_bwd_retval((), cotangent))",
        "zip(operands[:-1] or operands, self.vjp_bwd_retval((), cotangent))",
    ),
    tup(
        "one_batched_element_is_not_enough",
        "equals_the_loop/pair",
        "if any(d is not None for d in dims)",
        "if all(d is not None for d in dims)",
    ),
    blocks(
        "block_is_lost_when_raised",
        "round_trip_keeps_every_field",
        "def raise_val(self, codes, steps): return Blocks(codes, steps, self.block)",
        "def raise_val(self, codes, steps):\n        return Blocks(codes, steps, 2)",
    ),
    blocks(
        "gain_is_not_in_params",
        "equal_primitives_are_interchangeable",
        LOOKUP_INIT,
        "self.in_avals, self.params, self.gain = (ty, ids), {}, gain",
    ),
    blocks(
        "gain_is_kept_on_the_class",
        "calls_do_not_interfere",
        LOOKUP_INIT,
        "self.in_avals, self.params, Lookup.gain = (ty, ids), {}, gain",
    ),
    blocks(
        "repeated_ids_do_not_accumulate",
        "grad_matches_finite_differences/lookup",
        ".at[ids].add(",
        ".at[ids].set(",
    ),
    blocks(
        "vjp_loses_the_sign_of_the_gain",
        "grad_matches_finite_differences/lookup",
        "add(self.gain *",
        "add(abs(self.gain) *",
    ),
    blocks(
        "steps_are_tiled",
        "matches_the_model",
        "jnp.repeat(value.steps, value.block)",
        "jnp.tile(value.steps, value.block)",
    ),
    blocks(
        "an_epsilon_guards_the_step",
        "matches_the_model_at_the_edges",
        "jnp.maximum(jnp.abs(groups).max(1) / 8, TINY)",
        "jnp.abs(groups).max(1) / 8 + 1e-12",
    ),
    quantity(
        "equality_ignores_the_unit",
        "jit_tells_types_apart",
        "unit: int",
        "unit: int = __import__('dataclasses').field(compare=False)",
    ),
    quantity(
        "unit_is_lost_when_raised",
        "round_trip_keeps_every_field",
        "def raise_val(self, amount): return Quantity(amount, self.unit)",
        "def raise_val(self, amount):\n        return Quantity(amount, 1)",
    ),
    quantity(
        "product_declares_the_wrong_unit", "out_aval_is_true", "x.unit + y.unit", "x.unit * y.unit"
    ),
    quantity(
        "cotangent_has_the_tangent_s_unit",
        "tangents_have_their_types",
        "-self.in_avals[0].unit",
        "self.in_avals[0].unit",
    ),
    quantity(
        "dec_rank_takes_the_first_axis",
        "rank_rules_are_inverse",
        "_jax.dec_rank(size, spec and spec.index,",
        "_jax.dec_rank(self.amount.shape[0], spec and 0,",
    ),
    quantity(
        "last_axis_is_swapped_to_the_front",
        "equals_the_loop/times",
        "jnp.moveaxis(detach(x), dim.index, 0)",
        "jnp.swapaxes(detach(x), dim.index, 0)",
    ),
    quantity(
        "total_lacks_its_psum",
        "equals_the_global_op/row_totals",
        "totals = jax.lax.psum(totals, tuple(sorted(axes)))",
        "pass",
    ),
    quantity(
        "total_is_a_mean_over_devices",
        "equals_the_global_op/row_totals",
        "jax.lax.psum(",
        "jax.lax.pmean(",
    ),
    quantity(
        "any_units_add",
        "refusals_raise",
        "if jax.typeof(a).unit != jax.typeof(b).unit:",
        "if False:",
    ),
    logspace(
        "total_overflows",
        "matches_the_model_at_the_edges",
        "jax.nn.logsumexp(value.logs, -1)",
        "jnp.log(jnp.exp(2 * value.logs).__pow__(0.5).sum(-1))",
    ),
    logspace(
        "callable_is_compared_by_its_type",
        "equal_primitives_are_interchangeable",
        "def expand(self, value): return self.f(value.logs)",
        "def __eq__(self, other):\n        return type(self) is type(other)\n\n    def __hash__(self):\n        return 0\n\n    def expand(self, value):\n        return self.f(value.logs)",
    ),
    logspace(
        "rule_for_abs_is_the_identity",
        "jvp_matches_finite_differences/read",
        "None if self.f is _same",
        "None if self.f in (_same, jnp.abs)",
    ),
    logspace(
        "shares_are_constant_in_the_rules",
        "second_order_matches_finite_differences",
        "return from_logs(normalize(value)[0])",
        "return jax.lax.stop_gradient(from_logs(normalize(value)[0]))",
    ),
    logspace(
        "unused_total_is_not_expected",
        "dropped_results_are_symbolic_zeros",
        "map(instantiate_zeros, cotangents)",
        "cotangents",
    ),
    logspace(
        "second_result_gets_no_gradient",
        "grad_matches_finite_differences/normalize",
        "(c_total - c_shares.sum(-1))",
        "(-c_shares.sum(-1))",
    ),
    planar(
        "planes_are_swapped",
        "round_trip_keeps_every_field",
        "[value.real, value.imag]",
        "[value.imag, value.real]",
    ),
    planar(
        "tangent_is_conjugated",
        "jvp_matches_finite_differences/split",
        "self(*primals), tangents[0]",
        "self(*primals), tangents[0].conj() if isinstance(self.target, PlanarTy) else tangents[0]",
    ),
    planar(
        "phase_is_mirrored",
        "matches_the_model/phase",
        "jnp.angle(join(value))",
        "-jnp.angle(join(value))",
    ),
]
