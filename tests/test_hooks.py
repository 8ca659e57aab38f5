"""Each hook of the installed JAX has a law, and a run says which of the user's it didn't reach."""

import sys

import jax
import pytest

import hilaws
from hilaws import Dense, Op, Subject, _jax
from hilaws.run.catalogue import GENERIC_LAWS

from .oddtypes import OPTIONAL

LAWS = {
    "parts_match_lo_ty": "lo_ty lower_val",
    "round_trip_keeps_every_field": "raise_val",
    "out_aval_is_true": "expand",
    "passes_jax_s_own_checks": "check",
    "unused_results_can_go": "dce",
    "tangents_have_their_types": "to_tangent_aval to_ct_aval",
    "unused_values_get_zeros": "vspace_zero",
    "reused_values_accumulate": "vspace_add",
    "grad_matches_finite_differences": "vjp_fwd vjp_bwd_retval vjp_bwd_retval_logs",
    "gradients_add_to_a_ref": "vjp_bwd",
    "jvp_matches_finite_differences": "jvp",
    "linearize_equals_jvp": "lin linearized",
    "transpose_is_the_adjoint": "transpose",
    "remat_rules_keep_gradients": "remat",
    "eager_equals_jit": "staging",
    "rank_rules_are_inverse": "inc_rank dec_rank",
    "equals_the_loop": "batch batch_dim_rule",
    "scan_stacks_and_slices": "leading_axis_spec",
    "reshard_moves_values": "reshard",
    "from_lo_inverts_to_lo": "from_lo",
    "shard_and_unshard_are_inverse": "shard unshard to_lo",
    "tangent_specs_fit": "to_tangent_spec to_ct_spec",
    "gradients_equal_the_global_ones": "nospec",
}
WITHOUT = {
    "physicalize": "only Pallas's fuser calls it, in kernels for accelerators",
    "pp_params": "it changes nothing but how a jaxpr prints, which a golden can hold",
}


def test_every_hook_of_jax_s_has_a_law_or_a_reason():
    hooks = {name.partition(".")[2] for name in _jax.hijax_api() if "." in name}
    assert len(hooks) > 20
    assert hooks - {hook for own in LAWS.values() for hook in own.split()} - WITHOUT.keys() == set()
    assert LAWS.keys() <= {law.title for law in GENERIC_LAWS}


@pytest.mark.skipif(sys.version_info < (3, 12), reason="it takes sys.monitoring")
def test_a_run_names_what_it_did_not_reach():
    wave = OPTIONAL.ops[0]
    lacking = Op(wave.fn, Dense("n"), model=wave.model, unsupported=["grad", "control_flow"])
    for _ in range(2):
        jax.clear_caches()
        unreached = hilaws.check(Subject("s", ops=[lacking]), profile="quick").unreached
        assert "no op binds tests.oddtypes.optional:RunningSum" in unreached
        assert "no check enters remat, vjp_bwd of tests.oddtypes.optional:Wave" in unreached
        assert not any("of tests.oddtypes.optional:RunningSum" in line for line in unreached)
