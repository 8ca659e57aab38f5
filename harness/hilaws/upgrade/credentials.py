"""Keeping the passwords and tokens that URLs carry out of reports and messages."""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")
HIDDEN = "****"

# A token can stand as the user's name, and an unescaped password can hold "/" or "@".
_USER = re.compile(r"(?<=://)(?:[^/\s:@]*:(?!\d+/)[^\s@]*@(?:[^/\s]*@)?|[^/\s]*@)")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"`<>)]+")
# uv takes a URL that it can't parse for a path, and shows it with one slash after the scheme.
_MANGLED_SCHEME = re.compile(r"(https?):/(?!/)")
_USER_WITHOUT_SCHEME = re.compile(r"[\w.%-]+:[^\s/]+@")
_FOLDERS = re.compile(r"(https?://[^/\s]+/)[^\s?#]+/(?=[^\s/?#'\"`)])")


def redacted(text: str) -> str:
    """Any text, without the user, password and query of its URLs."""
    return _QUERY.sub(rf"\1{HIDDEN}", _USER.sub(f"{HIDDEN}@", text))


def abridged(text: str) -> str:
    """A requirement or a message of uv's. Some indexes take their token as a folder's name."""
    text = redacted(_MANGLED_SCHEME.sub(r"\1://", text))
    text = _USER_WITHOUT_SCHEME.sub(f"{HIDDEN}@", text)
    return _FOLDERS.sub(r"\1.../", text)


def redacted_record(record: T) -> T:
    """A dataclass, with every string in it redacted."""
    return msgspec.convert(_redacted_data(msgspec.to_builtins(record)), type(record))


def _redacted_data(data: object) -> object:
    if isinstance(data, str):
        return redacted(data)
    if isinstance(data, dict):
        return {key: _redacted_data(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redacted_data(value) for value in data]
    return data
