"""Seeded faults: each overrides a piece of a correct type, and says how a law must then fail.

To add one, write the wrong method or function in its type's file here, under `@fault`. It takes
the right one first, and then that one's arguments. `declaring` has the details.
"""

from . import (
    blocks,
    compositions,
    layouts,
    logspace,
    noisy,
    optional,
    plain,
    planar,
    qarray,
    quantity,
    rank1,
    tup,
)
from .seeding import given_test, seeded

__all__ = ["FAULTS", "given_test", "seeded"]

_OF_HI_TYPES = qarray, layouts, rank1, tup, blocks, quantity, logspace, planar, compositions
FAULTS = [fault for module in (*_OF_HI_TYPES, plain, optional, noisy) for fault in module.FAULTS]
