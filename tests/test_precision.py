"""One policy for every dtype: right ops pass, and ops that are a little wrong fail."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hilaws import Dense, Tolerance

from .verdicts import boxed, failure, statuses, with_slope

VALUES, EDGES = "matches_the_model/op", "matches_the_model_at_the_edges/op"
GRAD, JVP = "grad_matches_finite_differences/op", "jvp_matches_finite_differences/op"
SECOND = "second_order_matches_finite_differences/op"
PASSED, FAILED = {"passed"}, {"failed"}
# For each dtype, an error that its rounding can't explain.
ERRORS = {
    "float64": 1e-6,
    "float32": 1e-3,
    "complex64": 1e-3,
    "complex128": 1e-6,
    "float16": 0.005,
    "bfloat16": 0.02,
    "float8_e4m3fn": 0.25,
    "float8_e5m2": 0.5,
}


@pytest.fixture
def check(pytestconfig):
    return lambda subject, *laws: statuses(subject, *laws, seed=pytestconfig.option.hilaws_seed)


def times(x, factor):
    """`x * factor`, rounded once."""
    return (x.astype(np.float32) if x.dtype.itemsize < 4 else x).__mul__(factor).astype(x.dtype)


@pytest.mark.parametrize("dtype", ERRORS)
def test_arithmetic_in_the_operands_dtype_passes(check, dtype):
    def layer(x, w):
        return 0.3 * (x @ w) + x[:1]

    subject = boxed(layer, layer, Dense("n k", jnp.dtype(dtype)), dtype=jnp.dtype(dtype))
    assert check(subject, VALUES, EDGES, GRAD, JVP, SECOND) == PASSED


@pytest.mark.parametrize("dtype", ERRORS)
def test_a_small_factor_fails_in_values_and_in_derivatives(check, dtype):
    factor, options = 1 + ERRORS[dtype], {"dtype": jnp.dtype(dtype)}
    assert check(boxed(lambda x: times(x, factor), lambda x: x, **options), VALUES) == FAILED
    steep = boxed(with_slope(lambda x: -x, factor), np.negative, **options)
    assert (check(steep, VALUES), check(steep, GRAD, JVP)) == (PASSED, FAILED)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("f", [jnp.zeros_like, jnp.flip, lambda x: x.at[-1].set(0)])
def test_lost_and_misplaced_elements_fail_in_low_precision(check, dtype, f):
    assert check(boxed(f, lambda x: x, dtype=jnp.dtype(dtype)), VALUES) == FAILED


def test_an_offset_within_each_element_s_tolerance_shows_across_examples():
    def shifted(x):
        return (x.astype(np.float32) + 0.02).astype(x.dtype)

    subject = boxed(shifted, lambda x: x, dtype=jnp.bfloat16)
    assert "are offset by" in failure(subject, VALUES).message


def test_float64_is_not_computed_in_float32(check):
    def detour(x):
        return jnp.sin(x.astype(np.float32)).astype(x.dtype)

    assert check(boxed(detour, np.sin, dtype=np.float64), VALUES) == FAILED
    declared = Tolerance(rtol=2e-5)
    assert check(boxed(detour, np.sin, dtype=np.float64, tolerance=declared), VALUES) == PASSED


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_a_narrower_result_earns_its_own_rounding_and_no_more(check, dtype):
    def cast(factor):
        return boxed(lambda x: (factor * jnp.exp(x)).astype(dtype), np.exp)

    assert check(cast(1), VALUES, EDGES, GRAD, JVP, SECOND) == PASSED
    assert check(cast(1 + float(jnp.finfo(dtype).eps) / 4), VALUES) == FAILED


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int8"])
def test_narrow_integers(check, dtype):
    def scaled(step):
        return lambda x, levels: x * (levels.astype(x.dtype) + step)

    def doubled(x, levels):
        return levels + levels

    levels = Dense("n", jnp.dtype(dtype))
    assert check(boxed(scaled(0), scaled(0), levels), VALUES, EDGES, GRAD) == PASSED
    assert check(boxed(scaled(1), scaled(0), levels), VALUES, GRAD) == FAILED
    assert check(boxed(doubled, doubled, levels), VALUES) == PASSED  # which wraps around


def test_only_a_true_result_beyond_the_range_may_overflow(check):
    def through(wide):
        return lambda x: (x.astype(wide) * 3e4 / 3e4).astype(x.dtype)

    large = boxed(lambda x: x * 2.0**15, lambda x: x * 2.0**15, dtype=np.float16)
    assert check(large, VALUES, EDGES, GRAD, JVP) == PASSED
    assert check(boxed(through(np.float32), lambda x: x, dtype=np.float16), VALUES) == PASSED
    assert check(boxed(through(np.float16), lambda x: x, dtype=np.float16), VALUES) == FAILED


def beside(large, f, xp):
    """`f(x)`, and elements that are far larger."""
    return {
        "first": lambda x: xp.concatenate([1e9 * (2 + xp.sin(x[:1])), f(x)]),
        "most": lambda x: xp.concatenate([1e7 * x, 1e7 * x, f(x)]),
        "masked": lambda x: xp.where(x > -0.5, -1e9, f(x)),
    }[large]


@pytest.mark.parametrize("large", ["first", "most", "masked"])
def test_a_large_element_excuses_no_other(check, large):
    model = beside(large, np.tanh, np)
    assert check(boxed(beside(large, jnp.tanh, jnp), model), VALUES, GRAD, JVP, SECOND) == PASSED
    assert check(boxed(beside(large, lambda x: 1.01 * jnp.tanh(x), jnp), model), VALUES) == FAILED
    steep = boxed(beside(large, with_slope(jnp.tanh, 1.01), jnp), model)
    assert check(steep, GRAD, JVP) == FAILED


@pytest.mark.parametrize(
    ("f", "model"),
    [
        (lambda x: 1 - jnp.tanh(2 * x) ** 2, lambda x: np.cosh(2 * x) ** -2),
        (lambda x: jnp.exp(x / 64) - 1 + x, lambda x: np.expm1(x / 64) + x),
        (lambda x: jnp.fft.ifft(jnp.fft.fft(x, 64)).real, lambda x: np.pad(x, (0, 64 - len(x)))),
        (lambda x: jax.nn.log_softmax(4 * x), lambda x: 4 * x - np.logaddexp.reduce(4 * x)),
    ],
    ids=["tail", "constant", "zeros", "softmax"],
)
def test_an_element_that_is_small_by_cancellation_passes(check, f, model):
    assert check(boxed(f, model), VALUES, GRAD, JVP) == PASSED


def mask(fill, xp):
    return lambda x: xp.where(xp.arange(len(x)) % 2 == 0, x, fill)


@pytest.mark.parametrize("fill", [-np.inf, np.inf, np.nan])
def test_a_mask_must_be_the_model_s(check, fill):
    for found in (-np.inf, np.inf, np.nan, 0.0, -1e30):
        wanted = PASSED if repr(found) == repr(fill) else FAILED
        assert check(boxed(mask(found, jnp), mask(fill, np)), VALUES) == wanted


def test_a_mask_leaves_the_other_elements_their_derivatives(check):
    laws = GRAD, JVP, SECOND, "each_transformation/grad-through-jitted"
    assert check(boxed(mask(-np.inf, jnp), mask(-np.inf, np)), *laws) == PASSED
    assert check(boxed(with_slope(mask(-np.inf, jnp), 1.01), mask(-np.inf, np)), *laws) == FAILED


ROUNDINGS = {
    "nearest": (jnp.round, PASSED),
    "down": (lambda x: jnp.floor(2 * x) / 2, PASSED),
    "one_bit": (lambda x: jnp.sign(x) * abs(x).mean(), PASSED),
    "clipped": (lambda x: jnp.round(8 * x.clip(-1, 1)) / 8, PASSED),
    "zeros": (jnp.zeros_like, FAILED),
    "negated": (lambda x: -jnp.round(x), FAILED),
    "shuffled": (lambda x: jnp.roll(jnp.round(x), 1), FAILED),
    "halved": (lambda x: jnp.round(32 * x) / 64, FAILED),
    "offset": (lambda x: jnp.round(32 * x) / 32 + 1, FAILED),
    "infinite": (lambda x: x.at[0].set(np.inf), FAILED),
}


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_with_no_bound_must_follow_the_model(check, name):
    f, wanted = ROUNDINGS[name]
    assert check(boxed(f, lambda x: x, straight_through=True), VALUES) == wanted


def test_a_second_difference_beside_a_kink_is_no_verdict(check):
    def knees(x):  # a slope everywhere, and a jump in its slope at every hundredth
        part = 100 * x % 2 - 1
        return part * (1 - abs(part)) / 3e4 + x

    assert check(boxed(knees, knees), SECOND) == PASSED


@pytest.mark.parametrize(("dtype", "allowed"), [("float16", 2e-3), ("bfloat16", 1.6e-2)])
def test_a_direction_that_happens_to_cancel_takes_nothing_from_a_declared_tolerance(dtype, allowed):
    def rough_log(x, y):
        return x * jnp.log(y).astype(dtype)

    def subject(f):
        steep, declared = Dense("m n", low=0.1, high=10.0), Tolerance(allowed, grad_rtol=allowed)
        return boxed(f, lambda x, y: x * np.log(y), steep, shape="m n", tolerance=declared)

    for seed in range(3):
        assert statuses(subject(rough_log), GRAD, seed=seed) == PASSED
    assert statuses(subject(with_slope(rough_log, 1 + 2 * allowed)), GRAD) == FAILED


def test_a_derivative_that_cancels_at_the_edges_passes(check):
    def normalized(numpy, x):
        return x / numpy.sqrt((x * x).sum() + 1e-6)

    subject = boxed(lambda x: normalized(jnp, x), lambda x: normalized(np, x), shape="1")
    assert check(subject, GRAD, JVP) == PASSED
