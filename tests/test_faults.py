"""Proof that the laws can fail. `--hilaws-seed` runs it on other cases."""

import pytest

import hilaws
from hilaws import loading
from hilaws.registry import generic_laws, selects

from .faults import FAULTS, seeded


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_is_caught(fault, tmp_path, pytestconfig):
    report = hilaws.check(
        seeded(fault, tmp_path),
        fault.law,
        seed=pytestconfig.option.hilaws_seed,
        shrink=False,
        fail_fast=True,
        failures=None,
        raises=False,
    )
    assert [result.failure.blame for result in report.failures] == ["type"]
    # A slip in the edit itself would fail any law.
    assert report.failures[0].failure.error not in ("NameError", "UnboundLocalError")


def test_every_law_catches_a_fault():
    laws = generic_laws() + [law for subject in loading.bundled() for law in subject.laws]
    named = [fault.law.partition("/")[0] for fault in FAULTS]
    assert [law.name for law in laws if not any(selects(n, f"_/{law.name}/_") for n in named)] == []
