"""What to say of an exception that nothing expected, and whose fault it is."""

import re
import sys
import traceback
from itertools import dropwhile
from typing import TYPE_CHECKING, Literal

from hilaws.blame.failures import Failure
from hilaws.processes import SCOUT
from hilaws.report.results import Result

if TYPE_CHECKING:
    import pytest

OUR_FAULT = "this is hilaws's own fault, and no verdict on your type. Please report it:"
_LIBRARIES = {"hilaws", "jax", "jaxlib", "numpy", "ml_dtypes", "msgspec", "hypothesis"}


def own_crash(error: BaseException) -> str:
    return f"{OUR_FAULT}\n{_traceback(error)}"


def broken(
    check: str, error: str, message: str, blame: Literal["hilaws", "unknown"] = "unknown"
) -> Result:
    """The result of a check that reached none of its own."""
    return Result(check.removesuffix(SCOUT), "failed", failure=Failure(error, message, blame=blame))


def check_of(report: "pytest.TestReport") -> str | None:
    """The id of the check that an item runs, if any. A crashed worker's report has no keywords."""
    found = re.search(r"\[([^/]+/\w+\.\w+/[^/]+)\]$", report.nodeid)
    return found[1] if found and ("hilaws" in report.keywords or not report.keywords) else None


def result_for(check: str, error: BaseException) -> Result:
    """For an exception that ended a check outside any trial of its law."""
    name, module = type(error).__name__, type(error).__module__.partition(".")[0]
    # hilaws neither exits nor skips, and outside a trial it only has JAX trace a type.
    if not isinstance(error, Exception) or module in ("_pytest", "unittest"):
        return broken(check, name, f"the check was left without a verdict\n{_traceback(error)}")
    under_jax = dropwhile(lambda line: line[0] != "jax", lines_of(error))
    if any(_is_user_s(package) for package, _ in under_jax):
        return broken(check, name, _traceback(error))
    return broken(check, name, own_crash(error), "hilaws")


def while_listing(error: BaseException) -> str:
    """For an exception from the listing of checks, which calls parts of their declarations."""
    if any(_is_user_s(package) for package, _ in lines_of(error)):
        return f"the checks could not be listed:\n{_traceback(error)}"
    return own_crash(error)


def lines_of(error: BaseException) -> list[tuple[str, str]]:
    """For each frame of the traceback, its top-level package and its `file:line`."""
    return [
        (f.f_globals.get("__name__", "").partition(".")[0], f"{f.f_code.co_filename}:{number}")
        for f, number in traceback.walk_tb(error.__traceback__)
    ]


def _is_user_s(package: str) -> bool:
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def _traceback(error: BaseException) -> str:
    return "".join(traceback.format_exception(error)).rstrip()
