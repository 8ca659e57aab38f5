"""Reading users' files, and writing ours whole or not at all."""

import json
import os
import tomllib
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hilaws.errors import SetupError

MAX_MIB = 64


def read_text(path: Path, max_mib: int = MAX_MIB) -> str:
    try:
        if path.stat().st_size > max_mib << 20:
            raise SetupError(f"{path}: larger than the limit of {max_mib} MiB")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"{path}: {getattr(error, 'strerror', error)}") from error


def read_json(path: Path, max_mib: int = MAX_MIB) -> Any:
    return _parsed(read_text(path, max_mib), json.loads, "JSON", path)


def read_toml(path: Path) -> Any:
    return _parsed(read_text(path), tomllib.loads, "TOML", path)


def _parsed(text: str, parse: Callable[[str], Any], language: str, path: Path) -> Any:
    try:
        return parse(text)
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
