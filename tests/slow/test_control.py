import pytest

from ..controls import COVER, control
from ..verdicts import report, unlisted


@pytest.mark.parametrize(("style", "dtype"), COVER)
def test_the_whole_default_profile_is_green(style, dtype):
    found = report(control(style, dtype), profile="ci")
    assert (found.failures, unlisted(found), found.ok) == ([], [], True)
