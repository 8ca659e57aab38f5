"""In every kind of law, a failing example's values shrink to zeros and ones where those fail."""

import copy
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

import hilaws
from hilaws import Dense
from hilaws.declare.operands import Example

from .verdicts import boxed, failure, statuses, with_slope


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


def test_an_operand_from_an_example_keeps_its_hidden_conditions():
    def lookup(x, edges, ids):
        return x[0] * jnp.sqrt(jnp.diff(edges))[ids]

    def model(x, edges, ids):
        assert np.all(np.diff(edges) > 0) and ids.tolist() == [1, 0]
        return x[0] * np.sqrt(np.diff(edges))[ids]

    given = Example.of(np.float32([1, 1.02, 3])), Example.of(np.int32([1, 0]))
    laws = "matches_the_model*/op", "grad_matches_finite_differences/op"
    assert statuses(boxed(lookup, model, *given), *laws) == {"passed"}
    wrong = boxed(lambda *xs: 2 * lookup(*xs), model, *given)
    assert shrunk(wrong, "matches_the_model/op")["arrays"][2] == [1, 0]


def test_laws_that_need_a_model_are_undeclared_without_one():
    subject = boxed(jnp.sin, np.sin)
    bare = copy.copy(subject.ops[1])
    bare.model = None
    subject = replace(subject, ops=[subject.ops[0], bare])
    assert statuses(subject, "matches_the_model*/op", "*finite_differences/op") == {"undeclared"}
    assert statuses(subject, "lowering.*/op", "vjp_is_the_adjoint_of_jvp/op") == {"passed"}
