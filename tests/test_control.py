"""Blame rests on the control being right, in whatever style and dtype it stands in."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hilaws.blame.stand_ins import control
from hilaws.run.catalogue import checks

from .controls import DTYPES, STYLES
from .verdicts import report, unlisted

CHECKS = [check.id.partition("/")[2] for check in checks(control(STYLES[0], "float32"))]
ON_OPS = [name for name in CHECKS if not name.startswith("programs.")]


@pytest.mark.parametrize("names", [ON_OPS, CHECKS], ids=["ops", "all"])
@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data(), style=st.sampled_from(STYLES), dtype=st.sampled_from(DTYPES))
def test_any_check_of_the_default_profile_is_green(names, data, style, dtype):
    subject = control(style, dtype)
    applying = {check.id.partition("/")[2] for check in checks(subject)}
    name = data.draw(st.sampled_from([name for name in names if name in applying]))
    found = report(subject, name, profile="ci")
    assert (found.failures, unlisted(found)) == ([], [])


def test_plain_arrays_are_right_in_the_control_s_place():
    laws = "matches_the_model", "*finite_differences", "each_transformation/*-closure-eager"
    found = report(control(None), *laws)
    assert (found.failures, unlisted(found), found.counts["passed"] > 20) == ([], [], True)
