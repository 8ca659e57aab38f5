"""Proof that the laws can fail. `--hilaws-seed` runs it on other cases."""

import pytest

import hilaws
from hilaws.declare.law import CheckId
from hilaws.run import loading
from hilaws.run.catalogue import GENERIC_LAWS, find
from hilaws.run.fuzzing import Fuzzer
from hilaws.run.options import Options

from .faults import FAULTS, seeded


def first_failure(subject, law, seed):
    if law == "generated":
        search = Options(seed=seed, shrink=False, failures=None)
        return (
            Fuzzer(subject)
            .round(find(subject, f"{subject.name}/programs.generated/1"), 240, search)
            .failure
        )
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
    laws = GENERIC_LAWS + [law for subject in loading.bundled() for law in subject.laws]
    named = [fault.law.partition("/")[0] for fault in FAULTS]
    assert [
        law.name
        for law in laws
        if not any(CheckId.parse(f"_/{law.name}/_").matches(n) for n in named)
    ] == []
