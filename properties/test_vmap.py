import jax
import numpy as np
import pytest

import hilaws
from hitypes.qarray import QArraySpec, dequantize, quantize

from .subjects import ALL, QARRAY
from .subjects.qarray import expect_same_bits

test_law = hilaws.parametrize(ALL, "vmap")


def each_axis(op):
    return [{"batch": 1, "axis": axis} for axis in range(op.rank + 2)]


@QARRAY.law(
    "vmap", hook="batch", ops=["quantize"], variants=each_axis, values="edges", effort="light"
)
def a_stack_is_the_bigger_qarray(t):
    """Mapping quantize over any axis gives the QArray of the stack, bit for bit."""
    axis = t.variant["axis"]
    mapped = t.jit(lambda x: jax.vmap(quantize, axis, QArraySpec())(x))

    def claim(arrays):
        (stack,) = arrays
        expect_same_bits(
            mapped(np.moveaxis(np.asarray(stack), 0, axis)), quantize(stack), "under vmap"
        )

    t.holds(claim)


def test_scalars_cannot_share_a_scale():
    with pytest.raises(ValueError, match="rank 0"):
        jax.vmap(lambda x: dequantize(quantize(x)))(np.float32([100, 0.1, 3]))


@pytest.mark.parametrize(
    ("shape", "size", "message"),
    [((3,), 3, "cannot map the quantized axis"), ((2, 3), 5, "cannot map 5 examples")],
)
def test_a_wrong_axis_is_refused(shape, size, message):
    q = quantize(np.ones(shape, np.float32))
    with pytest.raises(ValueError, match=message):
        jax.vmap(dequantize, QArraySpec(), axis_size=size)(q)


@pytest.mark.parametrize("axis", [0, 1])
def test_an_integer_is_no_spec(axis):
    q = quantize(np.ones((2, 2), np.float32))
    with pytest.raises((TypeError, ValueError), match=r"QArraySpec|MappingSpec"):
        jax.vmap(dequantize, axis, axis_size=2)(q)
