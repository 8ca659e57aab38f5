"""Proof that the laws can fail. `--hilaws-seed` runs it on other cases."""

import pytest

import hilaws
from hilaws import loading
from hilaws.options import Options
from hilaws.programs.fuzzing import Fuzzer
from hilaws.registry import generic_laws, selects

from .faults import FAULTS, seeded


def first_failure(subject, law, seed):
    if law == "generated":
        search = Options(seed=seed, shrink=False, failures=None)
        return Fuzzer(subject).round("1", 240, search).failure
    options = {"shrink": False, "fail_fast": True, "failures": None, "raises": False}
    failures = hilaws.check(subject, law, seed=seed, **options).failures
    return failures[0].failure if failures else None


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_is_caught(fault, tmp_path, pytestconfig):
    failure = first_failure(seeded(fault, tmp_path), fault.law, pytestconfig.option.hilaws_seed)
    assert failure and failure.blame == "type"
    # A slip in the edit itself would fail any law.
    assert failure.error not in ("NameError", "UnboundLocalError")


def test_every_law_catches_a_fault():
    laws = generic_laws() + [law for subject in loading.bundled() for law in subject.laws]
    named = [fault.law.partition("/")[0] for fault in FAULTS]
    assert [law.name for law in laws if not any(selects(n, f"_/{law.name}/_") for n in named)] == []
