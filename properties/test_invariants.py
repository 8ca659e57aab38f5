import jax
import numpy as np
import pytest

import hilaws
from hitypes.qarray import dequantize, matmul_q, quantize

from .subjects import ALL, QARRAY

test_law = hilaws.parametrize(ALL, "invariants")

F32 = np.finfo(np.float32)
of_quantize = QARRAY.law("invariants", ops=["quantize"], values="edges", effort="light")


def parts(q):
    return np.asarray(q.qvalue), np.asarray(q.scale)


@of_quantize
def error_is_half_a_scale(t):
    """The round trip is off by at most half the row's scale, and the last bits of float32."""
    run = t.jit(lambda x: (quantize(x), dequantize(quantize(x))))

    def claim(arrays):
        q, back = run(*arrays)
        x, scale = np.asarray(*arrays, np.float64), np.asarray(q.scale, np.float64)[..., None]
        excess = np.abs(np.asarray(back) - x) - (scale / 2 + 2 * F32.eps * np.abs(x))
        hilaws.expect(np.maximum(excess, 0), np.zeros(x.shape), "error beyond the bound")

    t.holds(claim)


@of_quantize
def levels_reach_127_and_no_further(t):
    """A row's largest level is ±127, unless its scale is as small as float32 allows."""
    run = t.jit(quantize)

    def claim(arrays):
        levels, scale = parts(run(*arrays))
        top = np.abs(levels.astype(int)).max(-1)
        hilaws.expect(top, np.where(scale > F32.tiny, 127, np.minimum(top, 127)), "largest levels")

    t.holds(claim)


@of_quantize
def rows_are_independent(t):
    """A row with inf or NaN becomes NaN, and neither it nor a huge row changes another."""
    run = t.jit(lambda x: dequantize(quantize(x)))

    def claim(arrays):
        x = np.asarray(*arrays)
        first_row = (0,) * (x.ndim - 1)
        for intruder in (np.inf, -np.inf, np.nan, F32.max):
            changed, wanted = x.copy(), np.array(run(x))
            changed[(*first_row, -1)] = intruder
            found = np.asarray(run(changed))
            wanted[first_row] = found[first_row] if intruder == F32.max else np.nan
            hilaws.expect(found, wanted, f"rows when the first holds {intruder}")

    t.holds(claim)


@of_quantize
def signs_are_symmetric(t):
    """Negating the input negates the levels and keeps the scales, on ties too."""
    run = t.jit(quantize)

    def claim(arrays):
        x = np.asarray(*arrays)
        ties = np.floor(x.clip(-100, 100)) + np.float32(0.5)
        ties[..., 0] = 127
        for values in (x, ties):
            (levels, scale), (mirrored, same) = parts(run(values)), parts(run(-values))
            hilaws.expect(mirrored, -levels, "levels of the negated input")
            hilaws.expect(same, scale, "scales of the negated input")

    t.holds(claim)


@QARRAY.law("invariants", ops=["quantize"], effort="light")
def powers_of_two_scale_exactly(t):
    """Scaling by a power of two keeps the levels, and scales the scales exactly."""
    run = t.jit(quantize)

    def claim(arrays):
        x = np.asarray(*arrays)
        levels, scale = parts(run(x))
        for factor in np.float32(2) ** np.array([-90, -20, 1, 100], np.float32):
            found, scaled = parts(run(x * factor))
            hilaws.expect(found, levels, f"levels of {factor} times the input")
            hilaws.expect(scaled, scale * factor, f"scales of {factor} times the input")

    t.holds(claim)


@of_quantize
def requantizing_keeps_the_levels(t):
    """Quantizing a dequantized QArray gives its levels back."""
    run = t.jit(lambda x: (quantize(x), quantize(dequantize(quantize(x)))))

    def claim(arrays):
        once, twice = run(*arrays)
        hilaws.expect(twice.qvalue, once.qvalue, "levels after requantizing")

    t.holds(claim)


@QARRAY.law("invariants", ops=["matmul_q"], effort="light")
def products_survive_extreme_factors(t):
    """matmul_q neither underflows nor overflows on the way to a result that float32 can hold."""
    run = t.jit(lambda x, w: matmul_q(x, quantize(w)))

    def claim(arrays):
        # Magnitudes in [1, 2), so that the scaled terms stay normal.
        x, w = (1 + np.abs(np.asarray(a)) % 1 for a in arrays)
        for a, b in [(-67, -58), (-58, -67), (120, -110), (-120, 120), (122, -8)]:
            found = run(np.ldexp(x, a), np.ldexp(w, b))
            hilaws.expect(found, np.ldexp(run(x, w), a + b), f"product of 2**{a} x and 2**{b} w")

    t.holds(claim)


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    return jax.jit if request.param == "jit" else lambda f: f


@pytest.mark.parametrize(
    ("x", "rtol"),
    [
        ([[0, 0, 0], [127, 2, -3]], 1e-6),
        ([1e-36, 5e-37, 0], 0.012),
        ([F32.max, 0], 1e-6),
        ([-F32.max, F32.max], 1e-6),
        (np.zeros((2, 0)), 0),
        (np.zeros((0, 2)), 0),
    ],
)
def test_round_trips_at_the_edges(mode, x, rtol):
    x = np.array(x, np.float32)
    with jax.debug_nans(True):
        back = mode(lambda x: dequantize(quantize(x)))(x)
    np.testing.assert_allclose(back, x, rtol=rtol, strict=True)


def test_a_tiny_product_is_not_zero(mode):
    product = mode(matmul_q)(np.float32([[1e-20]]), quantize(np.float32([[1e-17]])))
    np.testing.assert_allclose(product, [[1e-37]], rtol=1e-6)


@pytest.mark.parametrize("x", [np.ones((1, 1)), np.ones((1, 1), complex), [[1.0]]])
def test_nothing_is_converted_to_float32_silently(x):
    with pytest.raises(TypeError, match="matmul_q needs a float32 array"):
        matmul_q(x, quantize(np.ones((1, 1), np.float32)))
    with pytest.raises(TypeError, match="quantize needs a float32 array"):
        quantize(x)
