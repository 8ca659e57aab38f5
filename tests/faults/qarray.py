from .seeding import Fault

TYPES, OPS, KERNELS = (f"hitypes/qarray/{name}.py" for name in ("types", "ops", "kernels"))
BASE, DENSE, RULES = (f"hitypes/_{name}.py" for name in ("primitive", "dense", "matmul"))

RAISE = "return QArray(*parts)"
ENCODE = "return QArray(*kernels.encode(x))"
DECODE = "return kernels.decode(q.qvalue, q.scale)"
MATMUL = "return contract(x, kernels.decode(w.qvalue, w.scale))"
PULL = "return tuple(jax.vjp(contract, x, self.densify(w))[1](cotangent))"
PULL_AS = "dx, dw = jax.vjp(contract, x, self.densify(w))[1](cotangent)\n        return "
PUSH_W = "if is_zero(dx): return contract(x, dw)"
LO_TY = "def lo_ty(self) -> list[Any]:"
DEC_RANK = "return QArrayTy(_jax.dec_rank(self.shape[0], 0, self.dense))"
INC_RANK = "QArrayTy(_jax.inc_rank(size, 0, self.dense))"
MOVE = "return quantize(jnp.moveaxis(x, dim, 0)), QArraySpec()"
ROUND = "lax.round(x / scale[..., None], lax.RoundingMethod.TO_NEAREST_EVEN)"
PEAK = "peak = lax.reduce_max(magnitude, [x.ndim - 1])"
CLIP = ".clip(MIN_SCALE, MAX_SCALE)"
TANGENT = "return self.dense.to_tangent_aval()"
NO_SHARDING = "sharding=self.sharding.update(spec=PartitionSpec())"


def equal_by(key, hashed="0"):
    return (
        f"def __eq__(self, other):\n"
        f"        key = lambda ty: {key}\n"
        f"        return isinstance(other, QArrayTy) and key(self) == key(other)\n\n"
        f"    def __hash__(self):\n        return {hashed}\n\n    {LO_TY}"
    )


def wrong_tangent(name, law):
    """A tangent type that only shows where JAX has to make a zero or a carry of it."""
    return Fault(name, law, DENSE, TANGENT, "return self.lo_ty()[1]")


LOWERING = [
    Fault("lo_ty_says_int16", "parts_match_lo_ty", TYPES, 'np.dtype("int8")', 'np.dtype("int16")'),
    Fault(
        "lower_val_swaps_the_parts",
        "parts_match_lo_ty",
        TYPES,
        "[value.qvalue, value.scale]",
        "[value.scale, value.qvalue]",
    ),
    Fault(
        "dequantize_returns_float16", "out_aval_is_true", OPS, DECODE, DECODE + ".astype('float16')"
    ),
    Fault(
        "matmul_squeezes_size_1", "out_aval_is_true/matmul_q", OPS, MATMUL, MATMUL + ".squeeze()"
    ),
    Fault(
        "raise_val_rounds_the_scales",
        "round_trip_keeps_every_field",
        TYPES,
        RAISE,
        "return QArray(parts[0], parts[1].astype('bfloat16').astype('float32'))",
    ),
    Fault(
        "raise_val_transposes_squares",
        "round_trip_keeps_the_view",
        TYPES,
        RAISE,
        "return QArray(parts[0].T if self.shape == self.shape[::-1] else parts[0], parts[1])",
    ),
    Fault(
        "prints_as_nothing",
        "one_variable_per_value",
        DENSE,
        'return f"{self.prefix}[',
        'return ""\n        return f"[',
    ),
    Fault(
        "expand_differs_on_tracers",
        "eager_equals_jit",
        OPS,
        DECODE,
        DECODE + " * (1.001 if isinstance(q.scale, jax.core.Tracer) else 1)",
    ),
    Fault(
        "hash_is_identity",
        "equal_types_are_interchangeable",
        TYPES,
        LO_TY,
        equal_by("ty.dense", "id(self)"),
    ),
    Fault(
        "equality_ignores_the_row_length",
        "jit_tells_types_apart",
        TYPES,
        LO_TY,
        equal_by("ty.shape[:-1]"),
    ),
    Fault(
        "primitive_hash_is_identity",
        "equal_primitives_are_interchangeable",
        BASE,
        "def residuals(",
        "def __hash__(self):\n        return id(self)\n\n    def residuals(",
    ),
    Fault(
        "expand_reads_the_last_call",
        "calls_do_not_interfere",
        OPS,
        "class Dequantize(Identity): def expand(self, q: QArray) -> jax.Array: " + DECODE,
        "class Dequantize(Identity):\n    def expand(self, q):\n        return self._decode(q) * (Quantize.n / q.shape[-1])\n\n    Quantize.check = lambda self, *tys: tys and setattr(Quantize, 'n', tys[0].shape[-1])\n\n    def _decode(self, q):\n        "
        + DECODE,
    ),
    Fault(
        "eager_scales_differ_by_an_ulp",
        "jit_changes_no_bit",
        OPS,
        ENCODE,
        "levels, scale = kernels.encode(x)\n        return QArray(levels, scale if isinstance(x, jax.core.Tracer) else scale * (1 - 2**-23))",
    ),
]

INVARIANTS = [
    Fault(
        "rounds_down",
        "matches_the_model",
        KERNELS,
        ROUND,
        "lax.floor(x / scale[..., None]).clip(-127)",
    ),
    Fault("peak_ignores_signs", "matches_the_model", KERNELS, "lax.abs(x)", "x"),
    Fault(
        "tiny_rows_become_zeros",
        "matches_the_model_at_the_edges",
        KERNELS,
        CLIP,
        ".clip(0, MAX_SCALE)",
    ),
    Fault(
        "huge_rows_become_inf",
        "matches_the_model_at_the_edges",
        KERNELS,
        CLIP,
        ".clip(MIN_SCALE) * np.float32(1 + 2**-22)",
    ),
    Fault(
        "empty_rows_raise",
        "matches_the_model_at_the_edges",
        KERNELS,
        PEAK,
        "peak = magnitude.max(-1)",
    ),
    Fault("zero_rows_get_no_scale", "hold_after_every_op", KERNELS, CLIP, CLIP + " * (peak > 0)"),
    Fault(
        "any_dtype_is_converted", "refusals_raise/float64_x", DENSE, "x.dtype == np.float32", "True"
    ),
    Fault(
        "shapes_are_not_checked",
        "refusals_raise/other_k",
        RULES,
        "or x.shape[1] != w.shape[0]",
        "",
    ),
    Fault(
        "scales_are_stored_too_large",
        "error_is_half_a_scale",
        KERNELS,
        ".astype(np.int8), scale",
        ".astype(np.int8), scale * np.float32(1.00001)",
    ),
    Fault(
        "uses_126_levels",
        "levels_reach_127_and_no_further",
        KERNELS,
        "LEVELS = 127",
        "LEVELS = 126",
    ),
    Fault(
        "nan_rows_become_finite",
        "rows_are_independent",
        KERNELS,
        "lax.full_like(scale, np.nan)",
        "scale",
    ),
    Fault(
        "one_scale_for_all_rows",
        "rows_are_independent",
        KERNELS,
        PEAK,
        PEAK + "\n    peak = 0 * peak + peak.max(initial=0)",
    ),
    Fault(
        "ties_round_up",
        "signs_are_symmetric",
        KERNELS,
        ROUND,
        "lax.floor(x / scale[..., None] + 0.5)",
    ),
    Fault(
        "an_epsilon_guards_the_scale",
        "powers_of_two_scale_exactly",
        KERNELS,
        CLIP,
        ".clip(1e-12, MAX_SCALE)",
    ),
    Fault(
        "rounds_away_from_zero",
        "requantizing_keeps_the_levels",
        KERNELS,
        ROUND,
        "lax.sign(x) * lax.ceil(abs(x) / scale[..., None]).clip(0, 127)",
    ),
    Fault(
        "scales_are_folded_into_x",
        "products_survive_extreme_factors",
        OPS,
        MATMUL,
        "return contract(x * w.scale, w.qvalue.astype('float32'))",
    ),
]

AUTODIFF = [
    Fault(
        "dw_is_off_by_a_thousandth",
        "grad_matches_finite_differences/matmul_q",
        RULES,
        PULL,
        PULL_AS + "dx, dw * 1.001",
    ),
    Fault(
        "dw_is_transposed_when_square",
        "grad_matches_finite_differences/matmul_q",
        RULES,
        PULL,
        PULL_AS + "dx, dw.T if dw.shape == dw.shape[::-1] else dw",
    ),
    Fault(
        "gradient_is_nan_at_zero",
        "grad_matches_finite_differences/matmul_q",
        RULES,
        PULL,
        PULL_AS + "dx * x / x, dw",
    ),
    Fault(
        "jvp_for_w_alone_is_off",
        "jvp_matches_finite_differences/matmul_q",
        RULES,
        PUSH_W,
        "if is_zero(dx):\n            return contract(x, dw) * 0.999",
    ),
    Fault(
        "jvp_drops_a_term",
        "vjp_is_the_adjoint_of_jvp/matmul_q",
        RULES,
        "through_x + contract(x, dw)",
        "through_x",
    ),
    Fault(
        "lin_doubles_its_residuals",
        "linearize_equals_jvp/matmul_q",
        BASE,
        "self.residuals(*primals), any(nonzero)",
        "self.residuals(2 * primals[0], *primals[1:]) if primals[1:] else (), any(nonzero)",
    ),
    Fault(
        "vjp_fwd_skips_the_rounding",
        "primal_results_are_unchanged",
        OPS,
        "class Quantize(Identity):",
        "class Quantize(Identity):\n    def vjp_fwd(self, nonzero, x):\n        return self(x * 1.01), ()\n",
    ),
    Fault(
        "residuals_are_constants",
        "second_order_matches_finite_differences/matmul_q",
        RULES,
        "-> Any: return primals",
        "-> Any:\n        return jax.lax.stop_gradient(primals[0]), primals[1]",
    ),
    Fault(
        "tangent_is_float16",
        "tangents_have_their_types",
        BASE,
        "return tangents[0]",
        "return tangents[0].astype('float16')",
    ),
    wrong_tangent("zero_tangent_is_a_scale", "unused_values_get_zeros"),
    Fault(
        "cotangents_are_clipped",
        "reused_values_accumulate",
        BASE,
        "return (cotangent,)",
        "return (cotangent.clip(-6, 6),)",
    ),
    Fault(
        "symbolic_zero_is_not_expected",
        "jvp_matches_finite_differences/matmul_q",
        RULES,
        "through_x if is_zero(dw) else",
        "",
    ),
    Fault(
        "first_residuals_are_used_up",
        "dropped_results_are_symbolic_zeros/matmul_q",
        RULES,
        "-> Any: return primals",
        "-> Any:\n        Matmul.odd = not getattr(Matmul, 'odd', False)\n        return primals if Matmul.odd else (0 * primals[0], primals[1])",
    ),
    Fault(
        "jvp_cannot_be_transposed",
        "remat_keeps_gradients/matmul_q",
        RULES,
        "contract(dx, self.densify(w))",
        "self.of(dx, w)",
    ),
    Fault(
        "gradient_is_in_units_of_levels",
        "derivatives_pass_straight_through",
        BASE,
        "return (cotangent,)",
        "return (cotangent * (2 if type(self).__name__ == 'Quantize' else 0.5),)",
    ),
]

VMAP = [
    Fault(
        "inc_rank_appends",
        "rank_rules_are_inverse",
        TYPES,
        INC_RANK,
        "QArrayTy(_jax.inc_rank(size, self.ndim - 1, self.dense))",
    ),
    Fault(
        "batch_axis_is_swapped_not_moved",
        "equals_the_loop/quantize",
        OPS,
        MOVE,
        MOVE.replace("moveaxis", "swapaxes"),
    ),
    Fault(
        "batched_x_alone_is_reversed",
        "equals_the_loop/matmul_q",
        RULES,
        "jnp.moveaxis(x, x_dim, first_row_axis), w)",
        "jnp.moveaxis(jnp.flip(x, x_dim), x_dim, first_row_axis), w)",
    ),
    Fault(
        "batch_returns_another_spec",
        "returns_a_stack/quantize",
        OPS,
        MOVE,
        MOVE.replace("QArraySpec()", "type('Spec', (QArraySpec,), {})()"),
    ),
    Fault(
        "unbatched_call_claims_an_axis",
        "ignores_unbatched_calls/dequantize",
        OPS,
        "None if dims[0] is None else 0",
        "0",
    ),
    Fault(
        "rows_go_before_the_stack",
        "vmap.nests/matmul_q",
        RULES,
        "first_row_axis = jax.typeof(w).ndim - 2",
        "first_row_axis = 0",
    ),
    Fault(
        "dec_rank_drops_the_wrong_axis",
        "maps_a_jitted_function",
        TYPES,
        DEC_RANK,
        "return QArrayTy(_jax.dec_rank(self.shape[1], 1, self.dense))",
    ),
    Fault(
        "vjp_assumes_matrices",
        "vmap.differentiates/matmul_q",
        RULES,
        PULL,
        "return cotangent @ self.densify(w).T, x.T @ cotangent",
    ),
    Fault(
        "dequantize_reverses_a_stack",
        "maps_derivatives/matmul_q",
        OPS,
        "return dequantize(*args), None",
        "return dequantize(*args)[:: 1 if dims[0] is None else -1], None",
    ),
    Fault(
        "stack_is_shrunk_by_an_ulp",
        "a_stack_is_the_bigger_qarray",
        OPS,
        MOVE,
        "return quantize(jnp.moveaxis(x, dim, 0) * (1 - 2**-23)), QArraySpec()",
    ),
]

CONTROL_FLOW = [
    Fault(
        "leading_axis_is_unmapped",
        "scan_stacks_and_slices",
        TYPES,
        "-> QArraySpec: return QArraySpec()",
        "-> QArraySpec:\n        return None",
    ),
    Fault("equality_is_identity", "scan_carries", TYPES, LO_TY, equal_by("id(ty)")),
    wrong_tangent("carried_tangent_is_a_scale", "while_loop_carries"),
    Fault(
        "raise_val_swaps_the_parts",
        "fori_loop_carries",
        TYPES,
        RAISE,
        "return QArray(*parts[::-1])",
    ),
    Fault(
        "mat_is_a_method",
        "cond_chooses",
        DENSE,
        "mat = property(lambda self: self.dense.mat)",
        "mat = lambda self: self.dense.mat",
    ),
    Fault("types_are_never_equal", "switch_chooses", TYPES, LO_TY, equal_by("object()")),
    Fault(
        "stacks_of_rows_share_a_scale",
        "scan_stacks_the_bigger_qarray",
        KERNELS,
        PEAK,
        PEAK
        + "\n    peak = peak + 0 * peak.sum() if x.ndim < 3 else 0 * peak + peak.max(0, initial=0)",
    ),
]

SHARDING = [
    Fault(
        "tangent_is_typed_unsharded",
        "tangents_keep_the_sharding",
        DENSE,
        TANGENT,
        f"{TANGENT}.update({NO_SHARDING})",
    ),
    Fault(
        "scales_are_typed_unsharded",
        "types_match_the_buffers",
        TYPES,
        'np.dtype("int8")), scale]',
        f'np.dtype("int8")), scale.update({NO_SHARDING})]',
    ),
    Fault(
        "equality_ignores_sharding",
        "sharded_types_are_distinct",
        TYPES,
        LO_TY,
        equal_by("ty.shape"),
    ),
    Fault(
        "sharded_columns_are_scaled",
        "values_equal_unsharded",
        OPS,
        DECODE,
        DECODE + " * (1.01 if jax.typeof(q).sharding.spec[-1] else 1)",
    ),
    Fault(
        "vjp_contracts_a_sharded_axis",
        "gradients_equal_unsharded/matmul_q",
        RULES,
        PULL,
        "return cotangent @ self.densify(w).mT, x.mT @ cotangent",
    ),
    Fault(
        "matmul_gathers_its_rows",
        "split_dimensions_stay_put/matmul_q",
        OPS,
        "MatmulQ.of(x, w)",
        "MatmulQ.of(jax.reshard(x, jax.P()) if jax.typeof(x).sharding.spec[0] else x, w)",
    ),
    Fault(
        "broadcast_is_unsharded",
        "vmap_over_a_sharded_axis/matmul_q",
        DENSE,
        "if mesh_axis := like.sharding.spec[0]:",
        "if mesh_axis := None:",
    ),
    Fault(
        "inc_rank_drops_the_sharding",
        "rank_rules_keep_shardings",
        TYPES,
        INC_RANK,
        f"QArrayTy(_jax.inc_rank(size, 0, self.dense).update({NO_SHARDING}))",
    ),
    Fault(
        "decode_does_needless_work",
        "matches_its_golden/dequantize_rows",
        KERNELS,
        "* scale[..., None]",
        "* scale[..., None] * 1",
    ),
    Fault(
        "scales_are_replicated",
        "scales_travel_with_their_rows",
        OPS,
        ENCODE,
        "levels, scale = kernels.encode(x)\n        return QArray(levels, jax.reshard(scale, jax.P()))",
    ),
    Fault(
        "nan_is_lost_between_devices",
        "sharding_changes_no_bit",
        KERNELS,
        "lax.select(x == x, lax.abs(x), lax.full_like(x, np.inf))",
        "lax.abs(x)",
    ),
    Fault(
        "quantize_looks_at_every_row",
        "row_sharded_layers_do_not_communicate",
        KERNELS,
        PEAK,
        PEAK + "\n    peak = peak + 0 * peak.min()",
    ),
]

SHARD_MAP = [
    Fault(
        "shard_keeps_the_global_shape",
        "shard_and_unshard_are_inverse",
        TYPES,
        "self._rows(spec), self.dense))",
        "self._rows(spec), self.dense).update(shape=self.shape))",
    ),
    Fault(
        "dequantize_forgets_varying_axes",
        "tracks_varying_axes",
        OPS,
        'Dequantize(typed("dequantize", q, QArrayTy).dense, q)',
        'Dequantize(jax.core.ShapedArray(q.shape, jnp.float32, sharding=typed("dequantize", q, QArrayTy).sharding), q)',
    ),
    Fault(
        "scales_are_not_split",
        "equals_the_global_op",
        TYPES,
        "PartitionSpec(*entries)",
        "PartitionSpec()",
    ),
    Fault(
        "replicated_gradient_is_a_mean",
        "gradients_equal_the_global_ones/matmul_q",
        RULES,
        PULL,
        PULL_AS + "dx, dw / jax.lax.axis_size(jax.typeof(x).sharding.mesh.manual_axes)",
    ),
    Fault(
        "tangent_is_not_split",
        "gradients_equal_the_global_ones/dequantize",
        TYPES,
        "def to_tangent_spec(self) -> Any: return self.spec",
        "def to_tangent_spec(self):\n        return PartitionSpec()",
    ),
    Fault(
        "cotangent_is_not_split",
        "tangent_specs_fit",
        TYPES,
        "def to_ct_spec(self) -> Any: return self.spec",
        "def to_ct_spec(self):\n        return PartitionSpec()",
    ),
    Fault(
        "eager_input_is_read_on_the_host",
        "runs_eagerly",
        OPS,
        'x = dense_operand("quantize", x)',
        'x if type(x).__name__.startswith("Dynamic") else x.tolist()\n    x = dense_operand("quantize", x)',
    ),
    Fault(
        "scales_are_shared_between_shards",
        "shard_by_shard_equals_the_whole",
        KERNELS,
        PEAK,
        PEAK
        + "\n    if axes := tuple(jax.typeof(x).mat.varying):\n        peak = 0 * peak + lax.pmax(peak, axes)",
    ),
]

FAULTS = [*LOWERING, *INVARIANTS, *AUTODIFF, *VMAP, *CONTROL_FLOW, *SHARDING, *SHARD_MAP]
