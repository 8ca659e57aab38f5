import pytest

import hilaws
from hilaws.declare.law import FAMILIES

from ..faults import compositions, seeded


@pytest.mark.parametrize("fault", compositions.FAULTS, ids=lambda fault: fault.name)
def test_every_other_family_misses_it(fault, tmp_path):
    others = [family for family in FAMILIES if family != "programs"]
    assert hilaws.check(seeded(fault, tmp_path), others, failures=None).ok
