"""Removing an earlier report, which would pass for that of a run that could not finish."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hilaws.errors import SetupError
from hilaws.storage import files

MAX_MIB = 512
_MARKDOWN = rb"## JAX .+ to .+: (safe|NOT SAFE|UNKNOWN)\b"
_HTML = rb"(?s:<!doctype html>.*<title>hilaws: )"


def remove_report(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Remove the file if hilaws wrote it, and it is none of `inputs`. A link to it stays."""
    if not os.path.isfile(path) or files.descriptor_of(path) is not None:
        return
    if any(os.path.exists(other) and path.samefile(other) for other in inputs):
        return
    if _is_report(path):
        try:
            path.resolve().unlink()
        except OSError:  # its folder is read-only
            with suppress(OSError):
                path.write_bytes(b"")


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if re.match(b"|".join([_MARKDOWN, _HTML]), file.read(4096)):
                return True
        data = files.read_json(path, MAX_MIB)
    except (OSError, SetupError):
        return False
    fields = set(data) if isinstance(data, dict) else set()
    return fields >= {"format", "jax", "results"} or fields >= {"format", "changes", "sides"}
