"""Property-based laws for JAX hi types.

Names load on first use, because the pytest plugin imports this package in every test run
of the environment and must not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hilaws.api import Broken, check, jax_limits, parametrize, replay
    from hilaws.blame.failures import Failure
    from hilaws.blame.stand_ins import CONTROL
    from hilaws.declare.operands import Dense, Hi, Static
    from hilaws.declare.subject import (
        Golden,
        Mapping,
        Op,
        Partitioning,
        Refusal,
        Subject,
        Tolerance,
    )
    from hilaws.errors import Mismatch, SetupError
    from hilaws.laws.claims import expect
    from hilaws.laws.trial import Trial
    from hilaws.report.results import Report, Result

__all__ = [
    "CONTROL",
    "Broken",
    "Dense",
    "Failure",
    "Golden",
    "Hi",
    "Mapping",
    "Mismatch",
    "Op",
    "Partitioning",
    "Refusal",
    "Report",
    "Result",
    "SetupError",
    "Static",
    "Subject",
    "Tolerance",
    "Trial",
    "check",
    "expect",
    "jax_limits",
    "parametrize",
    "replay",
]
_MODULES = (
    *("errors", "declare.operands", "declare.subject", "laws.claims", "laws.trial"),
    *("report.results", "blame.stand_ins", "api"),
)


def __getattr__(name: str) -> object:
    for module in _MODULES if name in __all__ else ():
        if value := getattr(import_module(f"hilaws.{module}"), name, None):
            return value
    raise AttributeError(f"module 'hilaws' has no attribute {name!r}")
