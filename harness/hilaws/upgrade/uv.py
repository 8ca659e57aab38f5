"""What hilaws asks of uv, which reads the user's own settings for indexes and Pythons."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from uv import find_uv_bin

from hilaws.errors import SetupError

NEWEST_MINIMUM = (3, 12)  # the Python that JAX needs from 0.11.0 on
MAX_RELEASES = 100


class Unsatisfiable(SetupError):
    """The index was reached, and has nothing that fits."""


def run(*arguments: str | Path, given: str = "") -> str:
    environment = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "PYTHONPATH")}
    if "PIP_INDEX_URL" in environment and "UV_INDEX_URL" not in environment:
        environment.setdefault("UV_DEFAULT_INDEX", environment["PIP_INDEX_URL"])
    # pyenv hides all but its selected version from PATH.
    pyenv = Path(environment.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/*/bin")
    environment["PATH"] = os.pathsep.join([environment.get("PATH", ""), *map(str, sorted(pyenv))])
    command = [find_uv_bin(), "--quiet", "--color", "never", *map(str, arguments)]
    done = subprocess.run(command, input=given, env=environment, capture_output=True, text=True)
    if done.returncode:
        message = " ".join(done.stderr.split()) or f"uv stopped with status {done.returncode}"
        raise (Unsatisfiable if "No solution found" in message else SetupError)(message)
    return done.stdout


def python(request: str | None) -> str:
    """One interpreter for every side: the one asked for, else this one if it is new enough."""
    if request is None and sys.version_info >= NEWEST_MINIMUM:
        return sys.executable
    wanted = request or ">={}.{}".format(*NEWEST_MINIMUM)
    try:
        return run("python", "find", "--no-project", wanted).strip()
    except SetupError as error:
        if request is None:  # older releases still run here; a newer one will say what it needs
            return sys.executable
        raise SetupError(f"found no Python {wanted}: {error}") from error


def resolve(
    interpreter: str,
    requirements: Sequence[str],
    *options: str | Path,
    overrides: Sequence[str] = (),
    preferred: Sequence[str] = (),
) -> list[str]:
    """Pins for `requirements` and all that they need, as `preferred` wherever that is possible."""
    with tempfile.TemporaryDirectory() as folder:
        pins, override = Path(folder, "pins.txt"), Path(folder, "overrides.txt")
        pins.write_text("\n".join(pin for pin in preferred if "==" in pin))
        override.write_text("\n".join(overrides))
        run(
            *("pip", "compile", "-", "--python", interpreter, "--output-file", str(pins)),
            *options,
            *(
                "--no-header",
                "--no-annotate",
                *(["--overrides", str(override)] if overrides else []),
            ),
            given="\n".join(requirements),
        )
        return pins.read_text().splitlines()


def name_of(pin: str) -> str:
    return re.split(r"[ =@\[;]", pin)[0]


def releases(interpreter: str, wanted: SpecifierSet) -> list[Version]:
    """The index's releases of JAX in a range, oldest first. uv lists them only one at a time."""
    found: list[Version] = []
    while len(found) <= MAX_RELEASES:
        below = f"<{found[-1]}" if found else ""
        try:
            # As the newest Python, so that no release is left out for needing one.
            options = "--no-deps", "--python-version", "3.99"
            (pin,) = resolve(interpreter, [f"jax{wanted & SpecifierSet(below)}"], *options)
        except Unsatisfiable:
            return found[::-1]
        found.append(Version(pin.partition("==")[2]))
    raise SetupError(f"{wanted} has more than {MAX_RELEASES} releases of JAX")
