"""`check_op` raises no alarm on any call that benchmarks/detection.py makes of a right type."""

import pytest

import hilaws
from properties.subjects import ALL

from .. import oddtypes
from ..examples import examples

CALLS = {
    f"{subject.name}-{example.name}": example
    for subject in [*ALL, *oddtypes.ALL, oddtypes.PLAIN]
    for example in examples(subject)
}


@pytest.mark.parametrize("name", CALLS)
def test_raises_no_alarm(name, pytestconfig):
    args, statics = CALLS[name].arguments()
    options = {"seed": pytestconfig.option.hilaws_seed, "shrink": False, "failures": None}
    assert hilaws.check_op(CALLS[name].fn, *args, **statics, **options).ok
