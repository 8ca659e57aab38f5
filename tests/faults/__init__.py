"""Seeded faults: each is one edit to the source of a correct type, and the law that catches it."""

from . import compositions, others, qarray
from .seeding import Fault, seeded

__all__ = ["FAULTS", "Fault", "seeded"]

FAULTS = [*qarray.FAULTS, *others.FAULTS, *compositions.FAULTS]
