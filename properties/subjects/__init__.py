"""The declarations of the bundled types."""

from .control import CONTROL
from .qarray import QARRAY

ALL = [QARRAY, CONTROL]
