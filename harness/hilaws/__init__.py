"""Property-based laws for JAX hi types.

Names load on first use, because the pytest plugin imports this package in every test run
of the environment and must not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hilaws.api import Broken, check, jax_limits, parametrize, replay
    from hilaws.errors import Mismatch, SetupError
    from hilaws.hivalues import expect
    from hilaws.operands import Dense, Hi, Static
    from hilaws.results import Failure, Report, Result
    from hilaws.subject import Golden, Mapping, Op, Partitioning, Refusal, Subject, Tolerance
    from hilaws.trial import Trial

__all__ = [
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
_MODULES = ("errors", "operands", "subject", "results", "hivalues", "trial", "api")


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if value := getattr(import_module(f"hilaws.{module}"), name, None):
            return value
    raise AttributeError(f"module 'hilaws' has no attribute {name!r}")
