"""Reading users' files, and writing ours whole or not at all."""

import json
import os
import tomllib
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hilaws.errors import SetupError

MAX_BYTES = 64 * 2**20


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"{path}: {getattr(error, 'strerror', error)}") from error


def read_json(path: Path) -> Any:
    return _parsed(path, json.loads, "JSON")


def read_toml(path: Path) -> Any:
    return _parsed(path, tomllib.loads, "TOML")


def _parsed(path: Path, parse: Callable[[str], Any], language: str) -> Any:
    try:
        return parse(read_text(path))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: not valid {language}: {error}") from error


def write(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that no reader or crash sees half a file."""
    data = content.encode() if isinstance(content, str) else content
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from error
