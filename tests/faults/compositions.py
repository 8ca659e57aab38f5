"""Faults that show only where transformations, ops or JAX's modes meet.

No family but `programs` catches them, which tests/slow confirms.
"""

import jax
import jax.numpy as jnp
import numpy as np

from hitypes.qarray import MatmulQ, QArrayTy

from .declaring import BLOCKS, LOGSPACE, QARRAY, declarer, raises, wrong

FAULTS = []
qarray, blocks, logspace = (declarer(target, FAULTS) for target in (QARRAY, BLOCKS, LOGSPACE))


@qarray("_typeof", "each_transformation/ref-*", raises(TypeError, "AbstractRef.update"))
def typeof_fails_inside_a_ref(right, value):
    return QArrayTy(jax.typeof(value.qvalue).update(dtype=np.dtype("float32")))


@qarray("MatmulQ.lin", "each_pair/linearize.vmap", wrong("off by"))
def lin_is_off_for_stacks(right, self, nonzero, x, w):
    result, residuals, nonzero_result = right(self, nonzero, x, w)
    return result, (x * 1.01, w) if x.ndim > 2 else residuals, nonzero_result


@qarray(
    "Quantize.check",
    "each_checking_mode/checks-*",
    raises(TypeError, "required positional argument: 'aval'"),
)
def check_needs_its_arguments(right, self, aval):
    pass


@qarray("matmul_q", "each_checking_mode/leaks-*", raises(Exception, "Leaked trace"))
def a_tracer_is_kept(right, x, w):
    MatmulQ.last_input = x
    return right(x, w)


@qarray(
    "Quantize.expand",
    "each_checking_mode/nans-*",
    raises(FloatingPointError, "encountered in sqrt"),
)
def a_nan_is_made_and_hidden(right, self, x):
    if not isinstance(x, jax.core.Tracer):
        x = jnp.where(x > 0, x + 0 * jnp.sqrt(x), x)
    return right(self, x)


@blocks("Lookup.vjp_bwd_retval", "generated", raises(ValueError, "got float64"), case=True)
def gradient_has_the_default_dtype(right, self, ids, cotangent):
    d_table, d_ids = right(self, ids, cotangent)
    return jnp.zeros(d_table.shape) + d_table, d_ids


@logspace("Normalize.expand", "each_chain/normalize-value", wrong("off by"))
def a_total_of_one_is_taken_for_none(right, self, value):
    shares, total = right(self, value)
    return shares, jnp.where(abs(total) < 1e-6, 1, total)


@logspace("Normalize.expand", "generated", wrong("off by"), case=True)
def normalizing_twice_is_skipped(right, self, value):
    shares, total = right(self, value)
    vars(shares)["is_normalized"] = True
    return shares, total + 1 if "is_normalized" in vars(value) else total
