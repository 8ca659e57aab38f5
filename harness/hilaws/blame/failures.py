"""A failure, as plain data."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from hilaws.generate.cases import Case

# How the reason starts for a failure that is known from evidence alone.
UNLISTED = "JAX fails here with the control type or plain arrays too, though no ledger says why"


class Kind(StrEnum):
    """The ways to fail. A value is what `error` holds, which for an exception is its class."""

    EXCEPTION = ""
    WRONG_ANSWER = "Mismatch"
    GOLDEN_BEHAVIOUR = "GoldenMismatch"
    GOLDEN_TEXT = "TextMismatch"
    STALE = "Stale"  # a golden or a ledger entry that no longer holds
    CRASH = "Crash"
    TIMEOUT = "Timeout"


@dataclass(frozen=True)
class Failure:
    error: str
    message: str
    place: str = ""  # where an exception was raised
    blame: Literal["type", "jax", "hilaws", "unknown"] = "type"
    control: str = ""  # how the control type fails, if it shows JAX to be at fault
    hook: str = ""
    case: Case | None = None
    program: str = ""  # such as jit(vmap(dequantize))
    setting: str = ""  # the case, in words
    expected: str = ""
    actual: str = ""
    case_file: str = ""
    script_file: str = ""
    ledger: str = ""  # why it is known: the reason of its entry, if a ledger has one
    primitive: str = ""  # the class of the hi primitive at fault, or the candidates
    advice: str = ""
    cause: str = ""  # the same for failures of a subject that evidence ties together

    @property
    def kind(self) -> Kind:
        return Kind(self.error) if self.error in list(Kind) else Kind.EXCEPTION

    @property
    def problem(self) -> str:
        return f"{self.error}: {self.message}"
