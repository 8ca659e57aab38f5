"""What to say of an exception that nothing expected, and whose fault it is."""

import sys
import traceback
from itertools import dropwhile
from typing import Literal

from hilaws.blame.failures import Failure
from hilaws.report.results import Result
from hilaws.run.messages import SCOUT

OUR_FAULT = "this is hilaws's own fault, and no verdict on your type. Please report it:"
_LIBRARIES = {"hilaws", "jax", "jaxlib", "numpy", "ml_dtypes", "msgspec", "hypothesis"}


def own_crash(error: BaseException) -> str:
    return f"{OUR_FAULT}\n{_traceback(error)}"


def broken(
    check: str, error: str, message: str, blame: Literal["hilaws", "unknown"] = "unknown"
) -> Result:
    """The result of a check that reached none of its own."""
    return Result(check.removesuffix(SCOUT), "failed", failure=Failure(error, message, blame=blame))


def result_for(check: str, error: BaseException) -> Result:
    """For an exception that ended a check outside any attempt of its law."""
    name, module = type(error).__name__, type(error).__module__
    # hilaws neither exits nor skips, and outside an attempt it only has JAX trace a type.
    if not isinstance(error, Exception) or _package(module) in ("_pytest", "unittest"):
        return broken(check, name, f"the check was left without a verdict\n{_traceback(error)}")
    if any(map(_is_user_s, dropwhile(lambda package: package != "jax", _packages(error)))):
        return broken(check, name, _traceback(error))
    return broken(check, name, own_crash(error), "hilaws")


def while_listing(error: BaseException) -> str:
    """For an exception from the listing of checks, which calls parts of their declarations."""
    if any(map(_is_user_s, _packages(error))):
        return f"the checks could not be listed:\n{_traceback(error)}"
    return own_crash(error)


def _packages(error: BaseException) -> list[str]:
    frames = traceback.walk_tb(error.__traceback__)
    return [_package(frame.f_globals.get("__name__", "")) for frame, _ in frames]


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_user_s(package: str) -> bool:
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def _traceback(error: BaseException) -> str:
    return "".join(traceback.format_exception(error)).rstrip()
