"""The declarations of the bundled types."""

from hilaws import CONTROL

from .qarray import QARRAY
from .rank1 import RANK1
from .tup import TUP

ALL = [QARRAY, RANK1, TUP, CONTROL]
