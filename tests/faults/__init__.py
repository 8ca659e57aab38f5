"""Seeded faults: each is one edit to the source of a correct type, and the law that catches it."""

from . import others, qarray
from .seeding import Fault, seeded

__all__ = ["FAULTS", "Fault", "seeded"]

FAULTS = [*qarray.FAULTS, *others.FAULTS]
