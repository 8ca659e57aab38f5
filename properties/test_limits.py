"""The ledgers are true: on each release that an entry covers, its case fails so."""

from pathlib import Path

import pytest

import hilaws

from .subjects import ALL

test_own_entry = hilaws.parametrize(ALL, "ledger")

LIMITS = hilaws.jax_limits()


@pytest.mark.parametrize("entry", LIMITS, ids=lambda entry: Path(entry.case).stem)
def test_the_saved_case_shows_the_limit(entry):
    (result,) = hilaws.replay(entry.case, failures=None, raises=False).results
    assert [(failure.blame, failure.ledger) for failure in result.known] == [("jax", entry.reason)]
