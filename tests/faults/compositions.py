"""Faults that show only where transformations, ops or JAX's modes meet.

No family but `programs` catches them, which tests/slow confirms.
"""

from .others import blocks, logspace
from .qarray import BASE, OPS, TYPES
from .seeding import Fault

FAULTS = [
    Fault(
        "typeof_fails_inside_a_ref",
        "each_transformation/ref-*",
        TYPES,
        "_jax.array_type(value.qvalue)",
        "jax.typeof(value.qvalue)",
    ),
    Fault(
        "lin_is_off_for_stacks",
        "each_pair/linearize.vmap",
        BASE,
        "self.residuals(*primals), any(nonzero)",
        "self.residuals(*[x * 1.01 if i + 1 < len(primals) and x.ndim > 2 else x for i, x in enumerate(primals)]), any(nonzero)",
    ),
    Fault(
        "check_needs_its_arguments",
        "each_checking_mode/checks-*",
        OPS,
        "class Quantize(Identity):",
        "class Quantize(Identity):\n    def check(self, aval):\n        pass\n",
    ),
    Fault(
        "a_tracer_is_kept",
        "each_checking_mode/leaks-*",
        OPS,
        "return MatmulQ.of(x, w)",
        "MatmulQ.last_input = x\n    return MatmulQ.of(x, w)",
    ),
    Fault(
        "a_nan_is_made_and_hidden",
        "each_checking_mode/nans-*",
        OPS,
        "return QArray(*kernels.encode(x))",
        "return QArray(*kernels.encode(jnp.where(x > 0, x + 0 * jnp.sqrt(x), x) if not isinstance(x, jax.core.Tracer) else x))",
    ),
    blocks(
        "gradient_has_the_default_dtype",
        "generated",
        ".shape, jnp.float32) return zeros",
        ".shape)\n        return zeros",
    ),
    logspace(
        "normalizing_twice_is_skipped",
        "generated",
        "return Logs(value.logs - total[..., None]), total",
        "shares = Logs(value.logs - total[..., None])\n        vars(shares)['done'] = True\n        return shares, total + ('done' in vars(value))",
    ),
]
