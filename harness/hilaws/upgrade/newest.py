"""Whether a side that asks for the newest release got it, and what held it back if not."""

import sys

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from hilaws.errors import SetupError
from hilaws.upgrade import uv, uv_settings


def held_back(interpreter: str, requirement: str, got: Version | None) -> str:
    """Why `got` is not the newest release that fits `requirement`. Empty if it is."""
    wanted = Requirement(requirement).specifier
    if got is None or any(s.operator in ("==", "===") and "*" not in s.version for s in wanted):
        return ""
    if uv_settings.offline():
        return f"uv is set to be offline, so a newer release than {got} can't be ruled out"
    newest = uv.newest(interpreter, wanted)
    if newest and newest > got:
        return f"held back from {newest} by {_causes(interpreter, newest)}"
    if (elsewhere := _newest_on_any_index(interpreter, wanted)) and elsewhere > got:
        return f"held back from {elsewhere} by uv's index-strategy: an earlier index lacks it"
    return ""


def _newest_on_any_index(interpreter: str, wanted: SpecifierSet) -> Version | None:
    """By default uv looks no further than the first index that has a package."""
    try:
        return uv.newest(interpreter, wanted, "--index-strategy", "unsafe-best-match")
    except SetupError as error:  # a later index may be out of reach, as behind a firewall
        print(f"looked for newer releases on the first index only: {error}", file=sys.stderr)
        return None


def _causes(interpreter: str, release: Version) -> str:
    """Each limit is tried alone, with the others lifted."""

    def refusal(*options: str, without: tuple[str, ...] = ()) -> str:
        try:
            uv.resolve(interpreter, [f"jax=={release}"], *options, without=without)
        except uv.Unsatisfiable as error:
            return str(error)
        return ""

    causes = []
    if refusal("--no-deps", without=uv_settings.CUTOFFS):
        causes.append(f"Python {uv.version_of(interpreter)} (choose another with --python)")
    if refusal("--no-deps", *uv.ANY_PYTHON):
        causes.append("uv's exclude-newer setting")
    return " and ".join(causes) or f"what it depends on: {refusal(without=uv_settings.OVERRIDES)}"
