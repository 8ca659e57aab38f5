"""Faults in QArray, in the order of the families that catch them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax

from hitypes import _jax
from hitypes._jax import Zero
from hitypes.qarray import (
    MAX_SCALE,
    MIN_SCALE,
    MatmulQ,
    QArray,
    QArraySpec,
    QArrayTy,
    Quantize,
    contract,
    dequantize,
    quantize,
)

from .declaring import QARRAY, Expected, declarer, raises, wrong

FAULTS = []
fault = declarer(QARRAY, FAULTS)

F32 = np.finfo(np.float32)


# The steps of a right kernel, so that a fault can get just one of them wrong.


def peaks(x):
    return lax.reduce_max(jnp.where(jnp.isnan(x), np.inf, abs(x)), [x.ndim - 1])


def scales(peak, top=127, least=MIN_SCALE, most=MAX_SCALE):
    return jnp.where(peak < np.inf, (peak * np.float32(1 / top)).clip(least, most), np.nan)


def encoded(x, scale, rounding=jnp.round):
    levels = rounding(x / scale[..., None])
    return jnp.where(jnp.isnan(levels), 0, levels).astype(np.int8), scale


def is_traced(x):
    return isinstance(x, jax.core.Tracer)


def unsharded(aval):
    return aval.update(sharding=aval.sharding.update(spec=P()))


def constant_hash(right, self):
    return 0


ONE_HASH = {"QArrayTy.__hash__": constant_hash}


# Lowering


@fault("QArrayTy.lo_ty", "parts_match_lo_ty", wrong("parts for the lo_ty"))
def lo_ty_says_int16(right, self):
    levels, scale = right(self)
    return [levels.update(dtype=np.dtype("int16")), scale]


@fault("QArrayTy.lower_val", "parts_match_lo_ty", wrong("parts for the lo_ty"))
def lower_val_swaps_the_parts(right, self, value):
    return right(self, value)[::-1]


@fault("Dequantize.expand", "out_aval_is_true", wrong("arrays for the out_aval of Dequantize"))
def dequantize_returns_float16(right, self, q):
    return right(self, q).astype(np.float16)


@fault("MatmulQ.expand", "out_aval_is_true/matmul_q", wrong("arrays for the out_aval of MatmulQ"))
def matmul_squeezes_size_1(right, self, x, w):
    return right(self, x, w).squeeze()


@fault("QArrayTy.raise_val", "round_trip_keeps_every_field", wrong("value.scale after lower_val"))
def raise_val_rounds_the_scales(right, self, levels, scale):
    return right(self, levels, scale.astype(jnp.bfloat16).astype(np.float32))


@fault("QArrayTy.raise_val", "round_trip_keeps_the_view", wrong("off by"))
def raise_val_transposes_squares(right, self, levels, scale):
    return right(self, levels.T if self.shape == self.shape[::-1] else levels, scale)


@fault("QArrayTy.str_short", "one_variable_per_value", wrong("wrong printing"))
def prints_as_nothing(right, self, *args, **kwargs):
    return ""


@fault("Dequantize.expand", "eager_equals_jit", wrong("off by"))
def expand_differs_on_tracers(right, self, q):
    return right(self, q) * (1.001 if is_traced(q.scale) else 1)


@fault("QArrayTy.__hash__", "equal_types_are_interchangeable", wrong("hashes for equal types"))
def hash_is_identity(right, self):
    return id(self)


@fault(
    "QArrayTy.__eq__",
    "jit_tells_types_apart",
    wrong("a jit that has seen other types"),
    also=ONE_HASH,
)
def equality_ignores_the_row_length(right, self, other):
    return isinstance(other, QArrayTy) and self.shape[:-1] == other.shape[:-1]


@fault(
    "Quantize.__hash__",
    "equal_primitives_are_interchangeable",
    wrong("hash for equal Quantize primitives"),
)
def primitive_hash_is_identity(right, self):
    return id(self)


def remember_the_row_length(right, self, *avals):
    if avals:
        Quantize.row_length = avals[0].shape[-1]


@fault(
    "Dequantize.expand",
    "calls_do_not_interfere",
    wrong("off by"),
    also={"Quantize.check": remember_the_row_length},
)
def expand_reads_the_last_call(right, self, q):
    return right(self, q) * (Quantize.row_length / q.shape[-1])


@fault("Quantize.expand", "jit_changes_no_bit", wrong("scales under jit"))
def eager_scales_differ_by_an_ulp(right, self, x):
    q = right(self, x)
    return q if is_traced(x) else QArray(q.qvalue, q.scale * (1 - 2**-23))


# Invariants


@fault("encode", "matches_the_model", wrong("off by"))
def rounds_down(right, x):
    return encoded(x, scales(peaks(x)), lambda y: jnp.floor(y).clip(-127))


@fault("encode", "matches_the_model", wrong("off by"))
def peak_ignores_signs(right, x):
    return encoded(x, scales(lax.reduce_max(x, [x.ndim - 1])))


@fault("encode", "matches_the_model_at_the_edges", wrong("off by"))
def tiny_rows_become_zeros(right, x):
    return encoded(x, scales(peaks(x), least=0))


@fault("encode", "matches_the_model_at_the_edges", wrong("got -?inf"))
def huge_rows_become_inf(right, x):
    return encoded(x, scales(peaks(x), most=None) * np.float32(1 + 2**-22))


@fault("encode", "matches_the_model_at_the_edges", raises(ValueError, "zero-size array"))
def empty_rows_raise(right, x):
    return encoded(x, scales(abs(x).max(-1)))


@fault("encode", "hold_after_every_op", wrong("has_positive_scales fails"))
def zero_rows_get_no_scale(right, x):
    return encoded(x, jnp.where(peaks(x) > 0, scales(peaks(x)), 0))


@fault("dense_operand", "refusals_raise/float64_x", wrong("the call was not refused"))
def any_dtype_is_converted(right, name, x):
    return right(name, x.astype(np.float32) if hasattr(x, "astype") else x)


@fault("check_matrices", "refusals_raise/other_k", wrong("refused with the wrong message"))
def shapes_are_not_checked(right, name, x, w, w_name):
    right(name, x.update(shape=(*x.shape[:-1], w.shape[0])), w, w_name)


@fault("encode", "test_error_is_half_a_scale", wrong("error beyond the bound"))
def scales_are_stored_too_large(right, x):
    levels, scale = right(x)
    return levels, scale * np.float32(1.00001)


@fault("encode", "test_levels_reach_127_and_no_further", wrong("largest levels"))
def uses_126_levels(right, x):
    return encoded(x, scales(peaks(x), top=126, most=F32.max / 126.0001))


@fault("encode", "test_rows_are_independent", wrong("rows when the first holds inf"))
def nan_rows_become_finite(right, x):
    return encoded(x, scales(peaks(x).clip(0, F32.max)))


@fault("encode", "test_rows_are_independent", wrong("rows when the first holds inf"))
def one_scale_for_all_rows(right, x):
    return encoded(x, scales(jnp.maximum(peaks(x), peaks(x).max(initial=0))))


@fault("encode", "test_signs_are_symmetric", wrong("levels of the negated input"))
def ties_round_up(right, x):
    return encoded(x, scales(peaks(x)), lambda y: jnp.floor(y + 0.5))


@fault("encode", "test_powers_of_two_scale_exactly", wrong("times the input"))
def an_epsilon_guards_the_scale(right, x):
    return encoded(x, scales(peaks(x), least=1e-12))


@fault("encode", "test_requantizing_keeps_the_levels", wrong("levels after requantizing"))
def rounds_away_from_zero(right, x):
    return encoded(x, scales(peaks(x)), lambda y: jnp.sign(y) * jnp.ceil(abs(y)).clip(0, 127))


@fault("MatmulQ.expand", "test_products_survive_extreme_factors", wrong("product of"))
def scales_are_folded_into_x(right, self, x, w):
    return contract(x * w.scale, w.qvalue.astype(np.float32))


# Autodiff


@fault("MatmulQ.vjp_bwd_retval", "grad_matches_finite_differences/matmul_q", wrong("off by"))
def dw_is_off_by_a_thousandth(right, self, residuals, cotangent):
    dx, dw = right(self, residuals, cotangent)
    return dx, dw if isinstance(dw, Zero) else dw * 1.001


@fault("MatmulQ.vjp_bwd_retval", "grad_matches_finite_differences/matmul_q", wrong("off by"))
def dw_is_transposed_when_square(right, self, residuals, cotangent):
    dx, dw = right(self, residuals, cotangent)
    return dx, dw.T if not isinstance(dw, Zero) and dw.shape == dw.shape[::-1] else dw


@fault("MatmulQ.vjp_bwd_retval", "grad_matches_finite_differences/matmul_q", wrong("got nan"))
def gradient_is_nan_at_zero(right, self, residuals, cotangent):
    (x, _), (dx, dw) = residuals, right(self, residuals, cotangent)
    return dx if isinstance(dx, Zero) else dx * x / x, dw


@fault("MatmulQ.linearized", "jvp_matches_finite_differences/matmul_q", wrong("off by"))
def jvp_for_w_alone_is_off(right, self, residuals, dx, dw):
    if isinstance(dx, Zero) and not isinstance(dw, Zero):
        dw = dw * 0.999
    return right(self, residuals, dx, dw)


@fault("MatmulQ.linearized", "vjp_is_the_adjoint_of_jvp/matmul_q", wrong("off by"))
def jvp_drops_a_term(right, self, residuals, dx, dw):
    if not isinstance(dx, Zero):
        dw = Zero(self.in_avals[1].to_tangent_aval())
    return right(self, residuals, dx, dw)


@fault("MatmulQ.lin", "linearize_equals_jvp/matmul_q", wrong("off by"))
def lin_doubles_its_residuals(right, self, nonzero, x, w):
    result, _, nonzero_result = right(self, nonzero, x, w)
    return result, (2 * x, w), nonzero_result


@fault("Quantize.vjp_fwd", "primal_results_are_unchanged", wrong("off by"))
def vjp_fwd_skips_the_rounding(right, self, nonzero, x):
    return right(self, nonzero, x * 1.01)


def jvp_from_constants(right, self, primals, tangents):
    x, w = primals
    return self(x, w), self.linearized((lax.stop_gradient(x), w), *tangents)


@fault(
    "MatmulQ.vjp_fwd",
    "second_order_matches_finite_differences/matmul_q",
    wrong("off by"),
    also={"MatmulQ.jvp": jvp_from_constants},
)
def residuals_are_constants(right, self, nonzero, x, w):
    return self(x, w), (lax.stop_gradient(x), w)


@fault("StraightThrough.jvp", "tangents_have_their_types", wrong("jvp type"))
def tangent_is_float16(right, self, primals, tangents):
    result, tangent = right(self, primals, tangents)
    return result, tangent if isinstance(tangent, Zero) else tangent.astype(np.float16)


@fault(
    "QArrayTy.to_tangent_aval",
    "unused_values_get_zeros",
    raises(ValueError, "Expected cotangent type"),
)
def zero_tangent_is_a_scale(right, self):
    return self.lo_ty()[1]


@fault("StraightThrough.vjp_bwd_retval", "reused_values_accumulate", wrong("off by"))
def cotangents_are_clipped(right, self, residuals, cotangent):
    return right(
        self, residuals, cotangent if isinstance(cotangent, Zero) else cotangent.clip(-6, 6)
    )


@fault(
    "MatmulQ.linearized",
    "jvp_matches_finite_differences/matmul_q",
    raises(AttributeError, "'Zero' object"),
)
def symbolic_zero_is_not_expected(right, self, residuals, dx, dw):
    if isinstance(dx, Zero):
        return right(self, residuals, dx, dw)
    x, w = residuals
    return contract(dx, dequantize(w)) + contract(x, dw)


@fault("MatmulQ.vjp_fwd", "dropped_results_are_symbolic_zeros/matmul_q", wrong("off by"))
def first_residuals_are_used_up(right, self, nonzero, x, w):
    MatmulQ.is_odd_call = not getattr(MatmulQ, "is_odd_call", False)
    return self(x, w), (x if MatmulQ.is_odd_call else 0 * x, w)


@fault(
    "MatmulQ.linearized", "remat_keeps_gradients/matmul_q", raises(NotImplementedError, "transpose")
)
def jvp_cannot_be_transposed(right, self, residuals, dx, dw):
    if isinstance(dx, Zero):
        return right(self, residuals, dx, dw)
    x, w = residuals
    return self(dx, w) if isinstance(dw, Zero) else self(dx, w) + contract(x, dw)


@fault("StraightThrough.vjp_bwd_retval", "derivatives_pass_straight_through", wrong("vjp of"))
def gradient_is_in_units_of_levels(right, self, residuals, cotangent):
    if not isinstance(cotangent, Zero):
        cotangent = cotangent * (2 if isinstance(self, Quantize) else 0.5)
    return right(self, residuals, cotangent)


# vmap


@fault("QArrayTy.inc_rank", "rank_rules_are_inverse", wrong("wrong inc_rank"))
def inc_rank_appends(right, self, size, spec):
    return self if spec is None else QArrayTy(_jax.inc_rank(size, self.ndim - 1, self.dense))


@fault("Quantize.batch", "equals_the_loop/quantize", wrong("wrong shapes"))
def batch_axis_is_swapped_not_moved(right, self, axis, args, dims):
    if dims[0] is None:
        return right(self, axis, args, dims)
    return quantize(jnp.swapaxes(args[0], dims[0], 0)), QArraySpec()


@fault("MatmulQ.batch", "equals_the_loop/matmul_q", wrong("off by"))
def batched_x_alone_is_reversed(right, self, axis, args, dims):
    (x, w), (x_dim, w_dim) = args, dims
    if x_dim is not None and w_dim is None:
        x = jnp.flip(x, x_dim)
    return right(self, axis, (x, w), dims)


@fault("Quantize.batch", "returns_a_stack/quantize", raises(ValueError, "axis spec QArraySpec"))
def batch_returns_another_spec(right, self, axis, args, dims):
    class OtherSpec(QArraySpec):
        pass

    q, spec = right(self, axis, args, dims)
    return q, None if spec is None else OtherSpec()


@fault("Dequantize.batch", "ignores_unbatched_calls/dequantize", wrong("wrong shapes"))
def unbatched_call_claims_an_axis(right, self, axis, args, dims):
    return right(self, axis, args, dims)[0], 0


@fault(
    "MatmulQ.batch",
    "vmap.nests/matmul_q",
    raises(TypeError, "batch dimensions to have the same shape"),
)
def rows_go_before_the_stack(right, self, axis, args, dims):
    (x, w), (x_dim, w_dim) = args, dims
    if x_dim is None or w_dim is not None:
        return right(self, axis, args, dims)
    x = jnp.moveaxis(x, x_dim, 0)
    return MatmulQ(jax.typeof(x), jax.typeof(w))(x, w), 0


@fault("QArrayTy.dec_rank", "maps_a_jitted_function", raises(ValueError, "matmul_q needs shapes"))
def dec_rank_drops_the_wrong_axis(right, self, size, spec):
    right(self, size, spec)  # for its refusals
    return self if spec is None else QArrayTy(_jax.dec_rank(self.shape[1], 1, self.dense))


@fault(
    "MatmulQ.vjp_bwd_retval", "vmap.differentiates/matmul_q", raises(ValueError, "matmul arguments")
)
def vjp_assumes_matrices(right, self, residuals, cotangent):
    if isinstance(cotangent, Zero):
        return right(self, residuals, cotangent)
    x, w = residuals
    return cotangent @ dequantize(w).T, x.T @ cotangent


@fault("Dequantize.batch", "maps_derivatives/matmul_q", wrong("off by"))
def dequantize_reverses_a_stack(right, self, axis, args, dims):
    x, dim = right(self, axis, args, dims)
    return x if dim is None else jnp.flip(x, dim), dim


@fault("Quantize.batch", "a_stack_is_the_bigger_qarray", wrong("scales under vmap"))
def stack_is_shrunk_by_an_ulp(right, self, axis, args, dims):
    return right(self, axis, args if dims[0] is None else (args[0] * (1 - 2**-23),), dims)


# Control flow


@fault(
    "QArrayTy.leading_axis_spec",
    "scan_stacks_and_slices",
    raises(ValueError, "matmul_q needs shapes"),
)
def leading_axis_is_unmapped(right, self):
    return None


@fault(
    "QArrayTy.__eq__",
    "scan_carries",
    raises(TypeError, "carry output must have equal types"),
    also=ONE_HASH,
)
def equality_is_identity(right, self, other):
    return self is other


@fault("QArrayTy.to_tangent_aval", "while_loop_carries", raises(TypeError, "must be of rank"))
def carried_tangent_is_a_scale(right, self):
    return self.lo_ty()[1]


@fault("QArrayTy.raise_val", "fori_loop_carries", raises(ValueError, "must be of rank"))
def raise_val_swaps_the_parts(right, self, levels, scale):
    return right(self, scale, levels)


@fault("QArrayTy.mat", "cond_chooses", raises(Exception, "mismatched varying manual axes"))
def mat_is_a_method(right, self):
    return self.dense.mat


@fault(
    "QArrayTy.__eq__",
    "switch_chooses",
    raises(TypeError, "must have equal output types"),
    also=ONE_HASH,
)
def types_are_never_equal(right, self, other):
    return False


@fault("encode", "scan_stacks_the_bigger_qarray", wrong("levels from scan"))
def stacks_of_rows_share_a_scale(right, x):
    if x.ndim < 3:
        return right(x)
    return encoded(x, scales(jnp.maximum(peaks(x), peaks(x).max(0, initial=0))))


# Sharding


@fault(
    "QArrayTy.to_tangent_aval",
    "tangents_keep_the_sharding",
    raises(ValueError, "Expected cotangent type"),
)
def tangent_is_typed_unsharded(right, self):
    return unsharded(right(self))


@fault("QArrayTy.lo_ty", "types_match_the_buffers", wrong("parts for the lo_ty"))
def scales_are_typed_unsharded(right, self):
    levels, scale = right(self)
    return [levels, unsharded(scale)]


@fault("QArrayTy.__eq__", "sharded_types_are_distinct", wrong("equality of types"), also=ONE_HASH)
def equality_ignores_sharding(right, self, other):
    return isinstance(other, QArrayTy) and self.shape == other.shape


@fault("Dequantize.expand", "values_equal_unsharded", wrong("off by"))
def sharded_columns_are_scaled(right, self, q):
    return right(self, q) * (1.01 if jax.typeof(q).sharding.spec[-1] else 1)


@fault(
    "MatmulQ.vjp_bwd_retval",
    "gradients_equal_unsharded/matmul_q",
    Expected("ShardingTypeError", "Contracting dimensions are sharded"),
)
def vjp_contracts_a_sharded_axis(right, self, residuals, cotangent):
    if isinstance(cotangent, Zero):
        return right(self, residuals, cotangent)
    x, w = residuals
    return cotangent @ dequantize(w).mT, x.mT @ cotangent


@fault(
    "matmul_q",
    "split_dimensions_stay_put/matmul_q",
    wrong("mesh axes for the axes of the result's view"),
)
def matmul_gathers_its_rows(right, x, w):
    return right(jax.reshard(x, P()) if jax.typeof(x).sharding.spec[0] else x, w)


@fault(
    "stacked",
    "vmap_over_a_sharded_axis/matmul_q",
    Expected("ShardingTypeError", "to have the same sharding"),
)
def broadcast_is_unsharded(right, x, dim, like):
    return right(x, dim, unsharded(like))


@fault("QArrayTy.inc_rank", "rank_rules_keep_shardings", wrong("inc_rank of"))
def inc_rank_drops_the_sharding(right, self, size, spec):
    return self if spec is None else QArrayTy(unsharded(right(self, size, spec).dense))


@fault(
    "decode",
    "matches_its_golden/dequantize_rows",
    Expected("TextMismatch", "the text changed, but no type"),
)
def decode_does_needless_work(right, levels, scale):
    return right(levels, scale) * 1


@fault("Quantize.expand", "scales_travel_with_their_rows", wrong("rows for each device's scales"))
def scales_are_replicated(right, self, x):
    q = right(self, x)
    return QArray(q.qvalue, jax.reshard(q.scale, P()))


@fault("encode", "sharding_changes_no_bit", wrong("levels when sharded"))
def nan_is_lost_between_devices(right, x):
    return encoded(x, scales(lax.reduce_max(abs(x), [x.ndim - 1])))


@fault("encode", "row_sharded_layers_do_not_communicate", wrong("wrong collectives"))
def quantize_looks_at_every_row(right, x):
    return encoded(x, scales(peaks(x) + 0 * peaks(x).min()))


# shard_map


@fault("QArrayTy.shard", "shard_and_unshard_are_inverse", wrong("wrong shard"))
def shard_keeps_the_global_shape(right, self, *args):
    return QArrayTy(right(self, *args).dense.update(shape=self.shape))


@fault("Dequantize.__init__", "tracks_varying_axes", wrong("varying axes for the result"))
def dequantize_forgets_varying_axes(right, self, ty):
    right(self, ty)
    self.out_aval = _jax.with_varying(self.out_aval, frozenset())
    _jax.HiPrim.__init__(self)


@fault("QArrayP.to_lo", "equals_the_global_op", raises(TypeError, "incompatible shapes"))
def scales_are_not_split(right, self):
    return right(self)[0], P()


@fault("MatmulQ.vjp_bwd_retval", "gradients_equal_the_global_ones/matmul_q", wrong("off by"))
def replicated_gradient_is_a_mean(right, self, residuals, cotangent):
    dx, dw = right(self, residuals, cotangent)
    devices = lax.axis_size(self.in_avals[0].sharding.mesh.manual_axes)
    return dx, dw if isinstance(dw, Zero) else dw / devices


@fault(
    "QArrayP.to_tangent_spec",
    "gradients_equal_the_global_ones/dequantize",
    raises(ValueError, "Expected cotangent type"),
)
def tangent_is_not_split(right, self):
    return P()


@fault("QArrayP.to_ct_spec", "tangent_specs_fit", wrong("arrays of a shard under to_ct_spec"))
def cotangent_is_not_split(right, self):
    return P()


@fault("quantize", "runs_eagerly", raises(jax.errors.ConcretizationTypeError, "tolist"))
def eager_input_is_read_on_the_host(right, x):
    if not type(x).__name__.startswith("Dynamic"):  # the tracers of jit
        x.tolist()
    return right(x)


@fault("encode", "shard_by_shard_equals_the_whole", wrong("levels in shard_map"))
def scales_are_shared_between_shards(right, x):
    if axes := tuple(_jax.varying(jax.typeof(x))):
        return encoded(x, scales(jnp.maximum(peaks(x), lax.pmax(peaks(x), axes))))
    return right(x)
