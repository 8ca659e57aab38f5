"""`check_op`: what it catches from one call, and what it must never blame on the op."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.custom_batching import custom_vmap

import hilaws
from hilaws import SetupError
from hitypes._jax import HiPrim
from hitypes.qarray import dequantize, matmul_q, quantize

from . import oddtypes
from .examples import examples
from .oddtypes.plain import gated
from .verdicts import unlisted, with_slope

X = np.random.default_rng(0).standard_normal((3, 4)).astype(np.float32)
FIRST_ORDER = ["grad_matches_*", "jvp_matches_*"]


def report(fn, *args, **options):
    return hilaws.check_op(fn, *args, raises=False, shrink=False, failures=None, **options)


def failed(fn, *args, **options):
    return {result.id.split("/")[1] for result in report(fn, *args, **options).failures}


def primitive(expand, out_aval=lambda x: x, **hooks):
    """A function that binds a new class of primitive on one array."""

    def __init__(self, aval):
        self.in_avals, self.out_aval, self.params = (aval,), out_aval(aval), {}
        HiPrim.__init__(self)

    members = {"__init__": __init__, "expand": lambda self, x: expand(x), **hooks}
    cls = type("Mine", (HiPrim,), members)
    return lambda x: cls(jax.typeof(x))(x)


def with_gradient(f, gradient):
    ruled = jax.custom_vjp(f)
    ruled.defvjp(lambda *xs: (f(*xs), xs), lambda xs, g: gradient(g, *xs))
    return ruled


def straight_through(rounding):
    return lambda x: x + jax.lax.stop_gradient(rounding(x) - x)


def test_a_right_primitive_passes_every_family_and_prints_its_summary(capsys):
    found = hilaws.check_op(gated, X[0], X[1])
    families = {result.family for result in found.results if result.status == "passed"}
    assert families == {"lowering", "autodiff", "vmap", "control_flow", "sharding", "shard_map"}
    assert capsys.readouterr().err == f"{found}\n"


@pytest.mark.parametrize("subject", oddtypes.ALL, ids=lambda subject: subject.name)
def test_a_right_hi_type_raises_no_alarm(subject):
    *_, example = (x for x in examples(subject, ["distinct"]) if not x.on_arrays)
    args, statics = example.arguments()
    found = report(example.fn, *args, **statics)
    assert (found.ok, unlisted(found)) == (True, [])


def test_a_batch_rule_that_is_wrong_on_one_axis_is_caught():
    running = primitive(
        partial(jnp.cumsum, axis=-1), batch=lambda self, _, xs, dims: (running(*xs), dims[0])
    )
    with pytest.raises(hilaws.Broken, match=r"axes=\[2\](.|\n)*the op\n.*batch\n.*Mine"):
        hilaws.check_op(running, X, laws="equals_the_loop", failures=None)


def test_a_wrong_custom_vmap_is_caught():
    centred = custom_vmap(lambda x: x - x.mean())
    centred.def_vmap(lambda size, batched, xs: (xs - xs.mean(), True))
    assert failed(centred, X, laws="equals_the_loop")


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jitted"])
def test_an_out_aval_that_drops_the_sharding_is_caught(wrap):
    unsharded = wrap(primitive(jnp.sin, lambda x: jax.core.ShapedArray(x.shape, x.dtype)))
    assert failed(unsharded, X, laws=["out_aval_*", "types_match_*"]) == {
        "sharding.types_match_the_buffers"
    }


def test_a_wrong_out_aval_inside_a_jitted_function_is_caught_after_it_has_run():
    narrow = jax.jit(primitive(lambda x: x.astype("float16")))
    assert failed(narrow, X, laws=["parts_match_*", "out_aval_*"]) == {"lowering.out_aval_is_true"}


def test_a_static_argument_that_is_left_out_of_params_is_caught():
    class Scale(HiPrim):
        def __init__(self, aval, factor):
            self.in_avals, self.out_aval, self.params, self.factor = (aval,), aval, {}, factor
            super().__init__()

        def expand(self, x):
            return self.factor * x

    assert failed(lambda x, k: Scale(jax.typeof(x), k)(x), X, 2.0, laws="equal_primitives_*")


def only_float32(f):
    def checked(x):
        if x.dtype != np.float32:
            raise TypeError("float32 only")
        return f(x)

    return checked


@pytest.mark.parametrize(
    ("f", "x", "factor"),
    [
        (jnp.tanh, X, 1.001),
        (only_float32(jnp.tanh), X, 1.002),
        (jnp.tanh, X.astype(jnp.bfloat16), 1.1),
        (jax.nn.relu, np.arange(-2.0, 4), 1.001),
        (jnp.sqrt, np.arange(6.0), 1.001),
        (lambda x: x.max(), np.ones(4), 1.001),
        (jnp.log, np.array([1e-4, 1, 1e4]), 1.001),
        (jnp.arccosh, np.array([1.01, 2]), 1.001),
        (jnp.reciprocal, X, 1.001),
        (jnp.exp, X + 1j * X[::-1], 1.001),
    ],
    ids=["tanh", "f32", "bf16", "kink", "pole", "ties", "scales", "bound", "steep", "complex"],
)
def test_a_slope_is_held_to_the_op_s_own_differences(f, x, factor):
    assert report(f, x, laws=FIRST_ORDER).counts == {"passed": 2}
    wrong = report(with_slope(lambda x: f(x), factor), x, laws=FIRST_ORDER)
    assert [result.failure.error for result in wrong.failures] == ["Mismatch"] * 2


def test_ones_do_not_hide_a_wrong_rule():
    cube = with_gradient(lambda x: x**3, lambda g, x: (3 * x * g,))
    assert failed(cube, np.ones(3), laws="grad_matches_*")


@pytest.mark.parametrize(
    "f",
    [
        straight_through(jnp.round),
        straight_through(lambda x: jnp.sign(x) * abs(x).mean()),
        straight_through(lambda x: jnp.where(x > 0, 1.0, -1.0)),
        lambda x: jnp.sin(x) + straight_through(lambda x: jnp.round(127 * x) / 127)(x),
        lambda x: jnp.sin(x.astype(jnp.bfloat16)).astype(x.dtype),
        lambda x: dequantize(quantize(x)),
    ],
    ids=["round", "sign", "threshold", "mixed", "cast", "qarray"],
)
def test_an_op_that_rounds_is_told_how_to_get_its_derivatives_checked(f):
    found = report(f, X, laws=[*FIRST_ORDER, "second_order_*", "*adjoint*"])
    assert found.ok
    assert "model= and straight_through=" in str(found)


@pytest.mark.parametrize(("factor", "failures"), [(1, 0), (1.001, 2)])
def test_a_model_lets_an_op_that_rounds_be_checked(factor, failures):
    rounds = with_slope(straight_through(lambda x: jnp.round(8 * x) / 8), factor)
    declared = {"model": lambda x: x, "straight_through": True, "error": lambda x: 1 / 16}
    found = report(rounds, X, laws=["invariants", *FIRST_ORDER], **declared)
    assert (len(found.failures), found.counts["passed"]) == (failures, 3 - failures)


@pytest.mark.parametrize(("factor", "ok"), [(1, True), (1.01, False)])
def test_a_model_takes_hi_arguments_through_the_view(factor, ok):
    def model(x, w):
        return factor * x @ w

    found = report(matmul_q, X.T, quantize(X), view=dequantize, model=model, laws="invariants")
    assert found.ok == ok


def test_the_summary_names_each_rule_that_is_not_written():
    found = report(primitive(jnp.sin), X[0])
    assert found.ok
    assert all(f"Mine has no {rule} rule" in str(found) for rule in ("batch", "jvp", "vjp_fwd"))
    found = report(with_gradient(jnp.sin, lambda g, x: (g * jnp.cos(x),)), X[0], laws="autodiff")
    assert (found.ok, "a custom_vjp has no jvp rule" in str(found)) == (True, True)


def test_a_rule_that_raises_is_no_missing_rule():
    assert failed(primitive(jnp.sin, batch=lambda *_: 1 / 0), X, laws="equals_the_loop")
    # "Non-hashable static arguments are not supported", since custom_jvp traces the defaults.
    assert failed(with_slope(jnp.max, 1), X, laws="jvp_matches_*")


def cross_entropy(logits, labels):
    return -(labels * jax.nn.log_softmax(logits)).sum()


def log_determinant(a):
    return 2 * jnp.log(jnp.diag(jax.lax.linalg.cholesky(a, symmetrize_input=False))).sum()


def strict(x):
    if not isinstance(x, jax.core.Tracer) and np.any(np.asarray(x) % 1):
        raise ValueError("whole numbers only")
    return x * x


ENTROPY = with_gradient(
    cross_entropy, lambda g, x, y: (g * (jax.nn.softmax(x) - y), -g * jax.nn.log_softmax(x))
)


@pytest.mark.parametrize(
    "call",
    [
        (ENTROPY, X, np.eye(4)[[1, 0, 3]]),
        (ENTROPY, X, abs(X) / abs(X).sum(1, keepdims=True)),
        (with_gradient(log_determinant, lambda g, a: (g * jnp.linalg.inv(a),)), X @ X.T),
        (lambda x, ids: jax.ops.segment_sum(x, ids, 2, True), X, np.array([0, 0, 1])),
        (strict, np.array([1.0, 2, 5])),
        (jax.jit(jnp.sin, donate_argnums=0), X),
        (lambda key, x: (jax.random.normal(key, x.shape) * x, key), jax.random.key(0), X),
        (lambda p, f, axis: f(p["w"] * p["b"][0], axis), {"w": X, "b": [X[0], None]}, jnp.sum, 0),
        (jnp.sin, 1.0),
        (jnp.astype, X, jnp.complex64),
    ],
    ids=[
        "one_hot",
        "shares",
        "definite",
        "sorted",
        "strict",
        "donating",
        "key",
        "tree",
        "number",
        "dtype",
    ],
)
def test_what_an_example_keeps_to_is_kept(call):
    assert report(*call, laws=["eager_*", "grad_matches_*", "equals_the_loop"]).counts == {
        "passed": 3
    }


def test_a_result_that_is_all_rounding_noise_is_no_fault_but_a_tiny_one_counts():
    def leftover(x):
        exact = isinstance(x, jax.core.Tracer)  # as if XLA had simplified it
        return 0 * x if exact else jnp.log(jnp.exp(x)) - x

    def tiny(x):
        return x * (1e-9 if isinstance(x, jax.core.Tracer) else 2e-9)

    assert [failed(f, X, laws="eager_equals_jit") for f in (leftover, tiny)] == [
        set(),
        {"lowering.eager_equals_jit"},
    ]


def test_a_refused_sharding_is_no_fault():
    layer = with_gradient(lambda x, w: x @ w, lambda g, x, w: (g @ w.T, x.T @ g))
    found = report(layer, X.T, X[:, :2], laws=["sharding", "shard_map"])
    assert (found.ok, "refuses this sharding" in str(found)) == (True, True)


def test_the_example_is_not_used_up():
    x = jnp.asarray(X)
    report(jax.jit(jnp.sin, donate_argnums=0), x, laws="eager_equals_jit")
    assert not x.is_deleted()


@pytest.mark.parametrize(
    ("call", "options", "cause"),
    [
        ((X, X), {}, "must be a function"),
        ((jnp.sin, "text"), {}, "1 to 64 arrays"),
        ((jnp.matmul, X, X), {}, r"can't take its example \(float32\[3, 4\], float32"),
        ((jnp.sin, X), {"modle": np.sin}, "modle"),
        ((jnp.sin, np.zeros(2**22)), {}, "the limit is"),
        ((jnp.sin, jax.ShapeDtypeStruct((2,), "float32")), {}, "needs values"),
        ((lambda x: "text", X), {}, "returns a str"),
        ((lambda x: x * np.nan, X), {}, "no finite number"),
        ((quantize, X), {"model": lambda x: x}, "needs view="),
    ],
)
def test_a_wrong_call_names_its_cause(call, options, cause):
    with pytest.raises(SetupError, match=cause):
        hilaws.check_op(*call, **options)
