"""What hilaws asks of uv."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from uv import find_uv_bin

from hilaws.errors import SetupError
from hilaws.upgrade import children, credentials, uv_settings

NEWEST_MINIMUM = (3, 12)  # the Python that JAX needs from 0.11.0 on
MAX_RELEASES = 100
ANY_PYTHON = ("--python-version", "3.99")


class Unsatisfiable(SetupError):
    """The index was reached, and has nothing that fits."""


def run(
    *arguments: str | Path, given: str = "", without: tuple[str, ...] = (), quiet: bool = True
) -> str:
    """Run uv with the user's settings that hilaws honours, but `without` those named."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "uv.toml")
        settings.write_text(uv_settings.as_toml(without), encoding="utf-8")
        options = ["--color", "never", "--config-file", str(settings)]
        if quiet:
            options.append("--quiet")
        variables = uv_settings.variables(without)
        done = children.run([find_uv_bin(), *options, *arguments], variables, given)
    if done.returncode:
        said = credentials.abridged(" ".join(done.stderr.split()))
        message = said or f"uv stopped with status {done.returncode}"
        raise (Unsatisfiable if "No solution found" in message else SetupError)(message)
    return done.stdout


def python(request: str | None) -> str:
    """One interpreter for every side: the one asked for, else this one if it is new enough."""
    if request is None and sys.version_info >= NEWEST_MINIMUM:
        return sys.executable
    wanted = request or ">={}.{}".format(*NEWEST_MINIMUM)
    try:
        # --quiet would silence the answer too.
        return run("python", "find", "--no-project", wanted, quiet=False).strip()
    except SetupError as error:
        if request is None:  # older releases still run here; a newer one will say what it needs
            return sys.executable
        raise SetupError(f"found no Python {wanted}: {error}") from error


def version_of(interpreter: str) -> str:
    code = "import platform; print(platform.python_version())"
    return children.run([interpreter, "-I", "-c", code], os.environ, given="").stdout.strip()


def resolve(
    interpreter: str,
    requirements: Sequence[str],
    *options: str | Path,
    overrides: Sequence[str] = (),
    preferred: Sequence[str] = (),
    without: tuple[str, ...] = (),
) -> list[str]:
    """Pins for `requirements` and all that they need, as `preferred` wherever that is possible."""
    with tempfile.TemporaryDirectory() as folder:
        pins, override = Path(folder, "pins.txt"), Path(folder, "overrides.txt")
        pins.write_text("\n".join(pin for pin in preferred if "==" in pin))
        override.write_text("\n".join(overrides))
        run(
            *("pip", "compile", "-", "--python", interpreter, "--output-file", str(pins)),
            *("--no-header", "--no-annotate", *options),
            *(["--overrides", str(override)] if overrides else []),
            given="\n".join(requirements),
            without=without,
        )
        return pins.read_text().splitlines()


def newest(interpreter: str, wanted: SpecifierSet, *options: str) -> Version | None:
    """The newest release of JAX in a range, whether or not it can be installed here."""
    options = "--no-deps", *ANY_PYTHON, *options
    try:
        (pin,) = resolve(interpreter, [f"jax{wanted}"], *options, without=uv_settings.CUTOFFS)
    except Unsatisfiable:
        return None
    return Version(pin.partition("==")[2])


def releases(interpreter: str, wanted: SpecifierSet) -> list[Version]:
    """The index's releases of JAX in a range, oldest first. uv lists them only one at a time."""
    found: list[Version] = []
    while len(found) <= MAX_RELEASES:
        below = f"<{found[-1]}" if found else ""
        if (release := newest(interpreter, wanted & SpecifierSet(below))) is None:
            return found[::-1]
        found.append(release)
    raise SetupError(f"{wanted} has more than {MAX_RELEASES} releases of JAX")
