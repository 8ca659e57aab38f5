import pytest

from hilaws.blame.stand_ins import control

from ..controls import COVER
from ..verdicts import report, unlisted


@pytest.mark.parametrize(("style", "dtype"), COVER)
def test_the_whole_default_profile_is_green(style, dtype):
    found = report(control(style, dtype), profile="ci")
    assert (found.failures, unlisted(found), found.ok) == ([], [], True)
