"""In every kind of law, a failing example's values shrink to zeros and ones where those fail."""

import jax.numpy as jnp
import numpy as np
import pytest

import hilaws
from hilaws import Dense

from .verdicts import boxed, failure, with_slope


def shrunk(subject, law):
    return failure(subject, law, shrink=True).case.values


@pytest.mark.parametrize(
    ("f", "law", "values"),
    [
        (lambda x: x + 1, "matches_the_model/op", {"arrays": [[0]]}),
        (lambda x: 2 * x, "matches_the_model/op", {"arrays": [[1]]}),
        (lambda x: {}["kernel"], "out_aval_is_true/op", {"arrays": [[0]]}),
        (
            with_slope(lambda x: x, 2),
            "grad_matches_finite_differences/op",
            {"arrays": [[0]], "tangents": [[1]], "cotangents": [[1]]},
        ),
        (
            with_slope(lambda x: x, 2),
            "each_transformation/jvp-inside-jitted",
            {"arrays": [[0]], "tangents": [[1]], "cotangents": [[1]]},
        ),
    ],
)
def test_values_shrink(f, law, values):
    assert shrunk(boxed(f, lambda x: x), law) == values | {"kind": [False, False]}


def test_only_the_element_that_matters_keeps_its_value():
    subject = boxed(lambda x: x.at[1].set(jnp.minimum(x[1], 1.25)), lambda x: x, shape="3")
    (found,) = shrunk(subject, "matches_the_model/op")["arrays"]
    assert found[0] == found[2] == 0 and found[1] > 1.25


@pytest.mark.parametrize(
    "operand", [Dense("n", low=2.0, high=3.0), Dense("n", prepare=lambda x: 2 + abs(x))]
)
def test_values_stay_valid(operand):
    values = shrunk(boxed(lambda x, y: x + y, lambda x, y: x, operand), "matches_the_model/op")
    assert values["arrays"][0] == [0] and values["arrays"][1][0] >= 2


def test_an_own_law_shrinks_and_its_case_passes_once_the_type_is_mended(tmp_path):
    def declared(f):
        subject = boxed(f, np.abs)

        @subject.law("invariants", ops=["op"])
        def is_not_negative(t):
            t.holds(lambda arrays: t.call.plain(arrays)[0] >= 0)

        return subject

    found = failure(declared(jnp.negative), "is_not_negative", shrink=True, failures=tmp_path)
    assert found.case.values["arrays"] == [[1]]
    assert hilaws.replay(found.case_file, declared(jnp.abs)).ok
