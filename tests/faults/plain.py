"""Faults in ops on arrays, which declare nothing but their shapes."""

import jax
from jax import P

from hitypes import _jax
from hitypes.qarray import QArrayP

from .declaring import PLAIN, QARRAY_IN_PLAIN, declarer, raises, wrong

FAULTS, KEPT = [], []
fault, in_qarray = declarer(PLAIN, FAULTS), declarer(QARRAY_IN_PLAIN, FAULTS)


@fault("Gate.vjp_bwd_retval", "derivatives_ignore_jit/gated", wrong("off by"))
def eager_gradients_take_a_shortcut(right, self, primals, cotangent):
    dx, d_gate = right(self, primals, cotangent)
    return dx, d_gate if isinstance(primals[1], jax.core.Tracer) else 0 * d_gate


@fault("Gate.lin", "vmap.linearizes/gated", wrong("off by"))
def lin_swaps_stacked_operands(right, self, nonzero, x, gate):
    result, residuals, nonzero_result = right(self, nonzero, x, gate)
    return result, residuals[::-1] if x.ndim > 1 else residuals, nonzero_result


@fault("gated", "passes_jax_s_own_checks/gated", raises(Exception, "Leaked trace"))
def the_last_gate_is_kept(right, x, gate):
    KEPT.append(gate)
    return right(x, gate)


@fault("Gate.__init__", "devices_equal_the_loop/gated", wrong("arrays for the out_aval of Gate"))
def only_x_makes_the_result_vary(right, self, x, gate):
    right(self, x, gate)
    self.out_aval = _jax.with_varying(self.out_aval, _jax.varying(x))
    _jax.HiPrim.__init__(self)


@in_qarray("QArrayTy.nospec", "nospec_splits_every_part/rounded", raises(ValueError, "replicated"))
def residuals_are_not_split(right, self, *args):
    return QArrayP(P())
