from dataclasses import replace

import pytest

from properties.subjects import CONTROL


@pytest.fixture
def control():
    """The control's declaration, with changes."""
    return lambda **changes: replace(CONTROL, laws=[], partitioning=None, **changes)
