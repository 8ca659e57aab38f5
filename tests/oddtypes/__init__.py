"""Correct types that are unlike the bundled ones, each with its declaration.

Between them they break every assumption that a harness might make. None has `.shape` or
`.dtype`.
"""

from .blocks import BLOCKS
from .logspace import LOGSPACE
from .noisy import NOISY
from .optional import OPTIONAL
from .plain import PLAIN
from .planar import PLANAR
from .quantity import QUANTITY

__all__ = [
    "ALL",
    "BLOCKS",
    "LOGSPACE",
    "NOISY",
    "ON_ARRAYS",
    "OPTIONAL",
    "PLAIN",
    "PLANAR",
    "QUANTITY",
]

ALL = [BLOCKS, LOGSPACE, PLANAR, QUANTITY]  # those with a hi type
ON_ARRAYS = [PLAIN, OPTIONAL, NOISY]
