import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

import hilaws
from hilaws import strategies
from hitypes.qarray import dequantize, matmul_q, quantize

from .subjects import ALL, QARRAY

test_law = hilaws.parametrize(ALL, "invariants")

F32 = np.finfo(np.float32)
# The same examples in every process and folder, however slow the machine.
repeatable = settings(
    settings.get_profile("default"),
    max_examples=96,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
)


def first_array(drawn):
    return np.asarray(drawn.args[0])


ARRAYS = strategies.operands(QARRAY, "quantize").map(first_array)
ORDINARY = strategies.operands(QARRAY, "quantize", edges=False).map(first_array)
FACTORS = strategies.operands(QARRAY, "matmul_q", edges=False).map(
    lambda drawn: (near_one(drawn.args[0]), near_one(dequantize(drawn.args[1])))
)

ZERO_ROW = np.float32([[0, 0, 0], [127, 2, -3]])
TINY_ROW = np.float32([1e-36, 5e-37, 0])
HUGE_ROW = np.float32([-F32.max, F32.max])


def near_one(x):
    """Magnitudes in [1, 2), so that terms stay normal when they are scaled."""
    return 1 + np.abs(np.asarray(x)) % 1


def eager_and_jitted(f):
    return f, jax.jit(f)


def parts(q):
    return np.asarray(q.qvalue), np.asarray(q.scale)


def round_trip(x):
    return dequantize(quantize(x))


def with_round_trip(x):
    return quantize(x), round_trip(x)


def once_and_twice(x):
    return quantize(x), quantize(round_trip(x))


def product(x, w):
    return matmul_q(x, quantize(w))


@repeatable
@given(ARRAYS)
@example(ZERO_ROW)
@example(TINY_ROW)
@example(HUGE_ROW)
@example(np.float32([127, 126.5, -125.5]))
def test_error_is_half_a_scale(x):
    """The round trip is off by at most half the row's scale, and the last bits of float32."""
    for run in eager_and_jitted(with_round_trip):
        q, back = run(x)
        exact, scale = x.astype(np.float64), np.asarray(q.scale, np.float64)[..., None]
        excess = np.abs(np.asarray(back) - exact) - (scale / 2 + 2 * F32.eps * np.abs(exact))
        hilaws.expect(np.maximum(excess, 0), np.zeros(x.shape), "error beyond the bound")


@repeatable
@given(ARRAYS)
@example(TINY_ROW)
@example(HUGE_ROW)
def test_levels_reach_127_and_no_further(x):
    """A row's largest level is ±127, unless its scale is as small as float32 allows."""
    for run in eager_and_jitted(quantize):
        levels, scale = parts(run(x))
        top = np.abs(levels.astype(int)).max(-1)
        hilaws.expect(top, np.where(scale > F32.tiny, 127, np.minimum(top, 127)), "largest levels")


@repeatable
@given(ARRAYS)
@example(ZERO_ROW)
def test_rows_are_independent(x):
    """A row with inf or NaN becomes NaN, and neither it nor a huge row changes another."""
    first_row = (0,) * (x.ndim - 1)
    for run in eager_and_jitted(round_trip):
        undisturbed = run(x)
        for intruder in (np.inf, -np.inf, np.nan, F32.max):
            changed, wanted = x.copy(), np.array(undisturbed)
            changed[(*first_row, -1)] = intruder
            found = np.asarray(run(changed))
            wanted[first_row] = found[first_row] if intruder == F32.max else np.nan
            hilaws.expect(found, wanted, f"rows when the first holds {intruder}")


@repeatable
@given(ARRAYS)
@example(ZERO_ROW)
@example(HUGE_ROW)
def test_signs_are_symmetric(x):
    """Negating the input negates the levels and keeps the scales, on ties too."""
    ties = np.floor(x.clip(-100, 100)) + np.float32(0.5)
    ties[..., 0] = 127
    for run in eager_and_jitted(quantize):
        for values in (x, ties):
            (levels, scale), (mirrored, same) = parts(run(values)), parts(run(-values))
            hilaws.expect(mirrored, -levels, "levels of the negated input")
            hilaws.expect(same, scale, "scales of the negated input")


@repeatable
@given(ORDINARY)
@example(ZERO_ROW)
def test_powers_of_two_scale_exactly(x):
    """Scaling by a power of two keeps the levels, and scales the scale of a nonzero row exactly."""
    for run in eager_and_jitted(quantize):
        levels, scale = parts(run(x))
        for factor in np.float32(2) ** np.float32([-90, -20, 1, 100]):
            found, scaled = parts(run(x * factor))
            wanted = np.where(x.any(-1), scale * factor, scale)
            hilaws.expect(found, levels, f"levels of {factor} times the input")
            hilaws.expect(scaled, wanted, f"scales of {factor} times the input")


@repeatable
@given(ARRAYS)
@example(TINY_ROW)
@example(HUGE_ROW)
def test_requantizing_keeps_the_levels(x):
    """Quantizing a dequantized QArray gives its levels back."""
    for run in eager_and_jitted(once_and_twice):
        once, twice = run(x)
        hilaws.expect(twice.qvalue, once.qvalue, "levels after requantizing")


@repeatable
@given(x=strategies.values(QARRAY).map(dequantize), rtol=st.just(1e-6))
@example(x=ZERO_ROW, rtol=1e-6)
@example(x=TINY_ROW, rtol=0.012)  # its scale can't be smaller, so it falls between levels
@example(x=np.float32([F32.max, 0]), rtol=1e-6)
@example(x=HUGE_ROW, rtol=1e-6)
@example(x=np.zeros((2, 0), np.float32), rtol=0)
@example(x=np.zeros((0, 2), np.float32), rtol=0)
def test_values_on_the_levels_survive_a_round_trip(x, rtol):
    """What a QArray can hold comes back, element by element, with no NaN on the way."""
    for run in eager_and_jitted(round_trip):
        with jax.debug_nans(True):
            back = run(x)
        np.testing.assert_allclose(back, x, rtol=rtol, strict=True)


@repeatable
@given(FACTORS)
def test_products_survive_extreme_factors(factors):
    """matmul_q neither underflows nor overflows on the way to a result that float32 can hold."""
    x, w = factors
    for run in eager_and_jitted(product):
        plain = np.asarray(run(x, w))
        for a, b in [(-67, -58), (-58, -67), (120, -110), (-120, 120), (122, -8)]:
            found = run(np.ldexp(x, a), np.ldexp(w, b))
            hilaws.expect(found, np.ldexp(plain, a + b), f"product of 2**{a} x and 2**{b} w")


@repeatable
@given(FACTORS)
@example((np.float32([[1]]), np.float32([[1]])))
def test_a_tiny_product_is_not_zero(factors):
    """A product near 1e-37 is right. With one column, quantizing `w` loses only its last bits."""
    x, w = factors[0] * np.float32(1e-20), factors[1][:, :1] * np.float32(1e-17)
    for run in eager_and_jitted(matmul_q):
        np.testing.assert_allclose(run(x, quantize(w)), x.astype(np.float64) @ w, rtol=1e-6)


@pytest.mark.parametrize("x", [np.ones((1, 1)), np.ones((1, 1), complex), [[1.0]]])
def test_nothing_is_converted_to_float32_silently(x):
    with pytest.raises(TypeError, match="matmul_q needs a float32 array"):
        matmul_q(x, quantize(np.ones((1, 1), np.float32)))
    with pytest.raises(TypeError, match="quantize needs a float32 array"):
        quantize(x)
