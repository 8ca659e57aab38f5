"""Correct types that are unlike the bundled ones, each with its declaration.

Between them they break every assumption that a harness might make. None has `.shape` or
`.dtype`.
"""

from .blocks import BLOCKS
from .logspace import LOGSPACE
from .planar import PLANAR
from .quantity import QUANTITY

ALL = [BLOCKS, LOGSPACE, PLANAR, QUANTITY]
