"""Proof that the laws, and the `@given` tests, can fail. `--hilaws-seed` gives laws other cases."""

import re
from dataclasses import replace

import pytest
from hypothesis import is_hypothesis_test

import hilaws
from hilaws.declare.law import CheckId
from hilaws.run import loading
from hilaws.run.catalogue import GENERIC_LAWS
from properties import test_invariants

from . import oddtypes
from .faults import FAULTS, given_test, seeded
from .faults.declaring import raises, unchanged

BY_NAME = {fault.name: fault for fault in FAULTS}
FOR_LAWS = [fault for fault in FAULTS if not fault.is_for_a_test]
# Two faults each stand for a second test too.
FOR_TESTS = [(fault.name, fault.law, fault.expected) for fault in FAULTS if fault.is_for_a_test] + [
    (
        "huge_rows_become_inf",
        "test_values_on_the_levels_survive_a_round_trip",
        raises(AssertionError, "inf location mismatch"),
    ),
    (
        "scales_are_folded_into_x",
        "test_a_tiny_product_is_not_zero",
        raises(AssertionError, "Not equal to tolerance"),
    ),
]


def assert_is(expected, error, message):
    assert error == expected.error and re.search(expected.words, message), f"{error}: {message}"


@pytest.mark.parametrize("fault", FOR_LAWS, ids=lambda fault: fault.name)
def test_is_caught(fault, tmp_path, pytestconfig):
    subject, options = seeded(fault, tmp_path), {"failures": None, "raises": False}
    if fault.case:
        report = hilaws.replay(fault.case, subject, **options)
    else:
        seed = pytestconfig.option.hilaws_seed
        report = hilaws.check(
            subject, fault.law, seed=seed, shrink=False, fail_fast=True, **options
        )
    assert report.failures
    failure = report.failures[0].failure
    assert failure and failure.blame == "type"
    assert_is(fault.expected, failure.error, failure.message)


@pytest.mark.parametrize(("name", "test", "expected"), FOR_TESTS, ids=[x[0] for x in FOR_TESTS])
def test_fails_a_given_test(name, test, expected, tmp_path):
    with pytest.raises(AssertionError) as caught:
        given_test(test, BY_NAME[name], tmp_path)()
    assert_is(expected, caught.typename, str(caught.value))


@pytest.mark.parametrize("fault", [x for x in FAULTS if x.case], ids=lambda fault: fault.name)
def test_a_saved_program_is_right_without_its_fault(fault):
    assert hilaws.replay(fault.case, oddtypes.ALL).counts == {"passed": 1}


def test_every_law_catches_a_fault():
    laws = GENERIC_LAWS + [law for subject in loading.bundled() for law in subject.laws]
    named = [fault.law.partition("/")[0] for fault in FOR_LAWS]
    assert [
        law.name
        for law in laws
        if not any(CheckId.parse(f"_/{law.name}/_").matches(n) for n in named)
    ] == []


def test_every_given_test_catches_a_fault():
    tests = {name for name, test in vars(test_invariants).items() if is_hypothesis_test(test)}
    assert tests == {test for _, test, _ in FOR_TESTS}


def test_faults_have_names_of_their_own():
    assert len(BY_NAME) == len(FAULTS)


def test_an_override_that_changes_nothing_keeps_the_goldens(tmp_path):
    """Or the fault for the goldens would be caught for the way that it is seeded."""
    fault = replace(BY_NAME["decode_does_needless_work"], overrides={"decode": unchanged})
    assert hilaws.check(seeded(fault, tmp_path), fault.law, failures=None).ok


def test_an_override_of_something_that_is_gone_is_refused(tmp_path):
    fault = replace(BY_NAME["rounds_down"], overrides={"gone": unchanged})
    with pytest.raises(LookupError, match="overrides gone"):
        seeded(fault, tmp_path)
