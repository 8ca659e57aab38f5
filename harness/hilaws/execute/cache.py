"""Compiled programs on disk, shared by workers and runs.

JAX makes the keys, from the lowered program, the jaxlib release and the XLA options, so
an edit to a type or an upgrade is a miss. Its own store is not used because it writes
in place, and scans the whole folder under a lock to stay bounded.
"""

import atexit
import hashlib
import os
import platform
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from hilaws.errors import SetupError
from hilaws.storage import files, ownership

VARIABLE = "HILAWS_CACHE_DIR"
MAX_BYTES = 2**30
BUCKETS = 256
CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_dir() -> Path:
    """A folder that no other user can change, since what it holds gets executed.

    If the configured one isn't such a folder, this is one that lasts as long as the process.
    """
    folder = Path(os.environ.get(VARIABLE) or platformdirs.user_cache_path("hilaws"))
    try:
        ownership.make_own_folder(folder)
        _require_own_environments(folder / "environments")
    except OSError as error:
        return _stand_in(folder, str(error))
    return folder.resolve()


def _require_own_environments(folder: Path) -> None:
    ownership.make_own_folder(folder)
    # What uv makes follows the umask, which does no harm in a folder that others can't enter.
    closed = not folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH)
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):  # another run pruned it
            status = entry.lstat()
            harmless = closed and ownership.is_owner(status) and not entry.is_symlink()
            if not (harmless or ownership.is_own(status)):
                raise PermissionError(f"another user owns or can write {entry}")


@cache
def _stand_in(refused: Path, reason: str) -> Path:
    print(f"hilaws: not using the cache in {refused}: {reason}", file=sys.stderr)
    try:
        folder = Path(tempfile.mkdtemp(prefix="hilaws-cache-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        ownership.make_own_folder(folder)
    except OSError:
        return Path(os.devnull)  # below which nothing can be read or made
    return folder


@cache
def machine() -> str:
    """Compiled code is for one kind of processor, and a home folder can be shared by several."""
    import numpy as np  # noqa: PLC0415  (the command line's main process does without it)

    features = np.show_config("dicts")["SIMD Extensions"]
    return hashlib.sha256(repr((platform.machine(), features)).encode()).hexdigest()[:12]


def _checksum(path: Path, value: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + value).digest()


@dataclass(frozen=True)
class ProgramCache:
    """Spreads entries over buckets, and drops a full bucket's least recently used."""

    folder: Path
    max_bytes: int = MAX_BYTES

    def _path(self, key: str) -> Path:
        digest = key.rpartition("-")[2]  # JAX puts the function's name first
        return self.folder / digest[:2] / digest

    def get(self, key: str) -> bytes | None:
        """The entry, unless it is damaged or another user could have written it."""
        path = self._path(key)
        with suppress(OSError):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and ownership.is_own(status):
                ownership.make_own_folder(path.parent)
                os.utime(path)
                data = path.read_bytes()
                checksum, value = data[:CHECKSUM_BYTES], data[CHECKSUM_BYTES:]
                if checksum == _checksum(path, value):
                    return value
        return None

    def put(self, key: str, value: bytes) -> None:
        path = self._path(key)
        # A full disk, or another worker's pruning, costs time but changes no verdict.
        with suppress(OSError, SetupError):
            ownership.make_own_folder(path.parent)
            path.unlink(missing_ok=True)  # a link or a pipe would be written through
            files.write(path, _checksum(path, value) + value, mode=0o600)
            room = self.max_bytes // BUCKETS
            for entry in sorted(os.scandir(path.parent), key=lambda e: -e.stat().st_mtime_ns):
                room -= entry.stat().st_size
                if room < 0:
                    os.unlink(entry)
