"""Compiled programs on disk, shared by workers and runs.

JAX makes the keys, from the lowered program, the jaxlib release and the XLA options, so
an edit to a type or an upgrade is a miss. Its own store is not used because it writes
in place, and scans the whole folder under a lock to stay bounded.
"""

import hashlib
import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from hilaws import files
from hilaws.errors import SetupError

MAX_BYTES = 2**30
BUCKETS = 256


def cache_dir() -> Path:
    return Path(os.environ.get("HILAWS_CACHE_DIR") or platformdirs.user_cache_path("hilaws"))


@cache
def machine() -> str:
    """Compiled code is for one kind of processor, and a home folder can be shared by several."""
    features = np.show_config("dicts")["SIMD Extensions"]
    return hashlib.sha256(repr((platform.machine(), features)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class ProgramCache:
    """Spreads entries over buckets, and drops a full bucket's least recently used."""

    folder: Path
    max_bytes: int = MAX_BYTES

    def _path(self, key: str) -> Path:
        digest = key.rpartition("-")[2]  # JAX puts the function's name first
        return self.folder / digest[:2] / digest

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        with suppress(OSError):
            os.utime(path)
            return path.read_bytes()
        return None

    def put(self, key: str, value: bytes) -> None:
        path = self._path(key)
        # A full disk, or another worker's pruning, costs time but changes no verdict.
        with suppress(OSError, SetupError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)  # entries are machine code
            files.write(path, value)
            room = self.max_bytes // BUCKETS
            for entry in sorted(os.scandir(path.parent), key=lambda e: -e.stat().st_mtime_ns):
                room -= entry.stat().st_size
                if room < 0:
                    os.unlink(entry)
