import jax
import numpy as np
import pytest

import hilaws
from hitypes.qarray import dequantize, quantize

from .subjects import ALL, QARRAY
from .subjects.qarray import expect_same_bits

test_law = hilaws.parametrize(ALL, "control_flow")


@QARRAY.law(
    "control_flow",
    ops=["quantize"],
    variants=lambda op: [{"batch": 1}],
    values="edges",
    effort="light",
)
def scan_stacks_the_bigger_qarray(t):
    """Quantizing step by step in a scan gives the QArray of the stack, bit for bit."""
    scanned = t.jit(lambda xs: jax.lax.scan(lambda _, x: (None, quantize(x)), None, xs)[1])
    t.holds(lambda arrays: expect_same_bits(scanned(*arrays), quantize(*arrays), "from scan"))


def test_scan_cannot_step_through_the_quantized_axis():
    q = quantize(np.ones(3, np.float32))
    with pytest.raises(ValueError, match="cannot map the quantized axis"):
        jax.lax.scan(lambda _, x: (None, dequantize(x)), None, q, length=3)
