"""Dataclasses as JSON, and from parsed JSON and TOML with errors that name the field."""

import inspect
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hilaws.errors import SetupError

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
