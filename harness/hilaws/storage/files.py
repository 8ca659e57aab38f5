"""Reading users' files with errors that name the cause, and writing ours whole or not at all."""

import inspect
import json
import os
import re
import tomllib
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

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


def descriptor_of(path: Path) -> int | None:
    """The open file that a path such as /dev/stdout or /dev/fd/3 stands for."""
    if re.fullmatch(r"/(dev|proc/self)/fd/\d+", str(path)):
        return int(path.name)
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def write(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    """Replace `path` in one step, so that no reader or crash sees half a file."""
    data = content.encode() if isinstance(content, str) else content
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if (descriptor := descriptor_of(path)) is not None:  # which may be redirected to a log
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
            return
        if path.exists() and not path.is_file():  # such as a named pipe
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch(mode, exist_ok=False)
            draft.write_bytes(data)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from error


T = TypeVar("T")


def to_json(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record), indent=1).decode() + "\n"


def versioned(data: object, supported: int, path: Path) -> dict[str, Any]:
    """The rest of `data`, if its `format` is one that this release reads."""
    if not isinstance(data, dict) or "format" not in data:
        raise SetupError(f"{path}: has no 'format' field")
    if data["format"] != supported:
        raise SetupError(f"{path}: has format {data['format']!r}, but hilaws reads {supported}")
    return {key: value for key, value in data.items() if key != "format"}


def parse(cls: type[T], data: object, where: str) -> T:
    known = inspect.signature(cls).parameters
    if isinstance(data, dict) and (unknown := data.keys() - known):
        raise SetupError(f"{where}: unknown field {min(unknown)!r}")
    try:
        return msgspec.convert(data, cls)
    except msgspec.ValidationError as error:
        raise SetupError(f"{where}: {error}") from error
