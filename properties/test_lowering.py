import jax
import numpy as np

import hilaws
from hitypes.qarray import QArray, dequantize, quantize

from .subjects import ALL, QARRAY
from .subjects.qarray import expect_same_bits

test_law = hilaws.parametrize(ALL, "lowering")


@QARRAY.law("lowering", ops=["quantize"], values="edges", eager=False)
def jit_changes_no_bit(t):
    """Eager and jitted quantization give the same levels, scales and values, bit for bit."""
    jitted = jax.jit(lambda x: (quantize(x), dequantize(quantize(x))))

    def claim(arrays):
        q, back = jitted(*arrays)
        expect_same_bits(q, quantize(*arrays), "under jit")
        hilaws.expect(back, dequantize(quantize(*arrays)), "round trip under jit")

    t.holds(claim)


def test_jit_changes_none_of_20000_scales():
    x = np.random.default_rng(0).standard_normal((20_000, 2), np.float32)
    expect_same_bits(jax.jit(quantize)(x), quantize(x), "under jit")


def test_is_one_variable_and_no_pytree():
    q = quantize(np.ones((8, 3), np.float32))
    assert isinstance(q, QArray)
    assert jax.tree.leaves(q) == [q]
    assert "a:q8[8,3]." in str(jax.make_jaxpr(dequantize)(q))
