"""What a check computed, kept so that releases can be compared bit by bit."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Observed: TypeAlias = np.ndarray[Any, Any]
TEXT = "text"
MAX_VALUES = 2048  # for each case


def ordinals(x: Observed) -> Observed:
    """Integers that differ by as many ulps as the values do. All NaNs are alike, as are ±0."""
    x = np.ascontiguousarray(x).ravel()[:MAX_VALUES]
    if x.dtype.kind in "biu":
        return x.astype(np.int64)
    x = x.view(x.real.dtype) if x.dtype.kind == "c" else x
    bits = x.view(f"i{x.itemsize}")
    size = (bits & np.iinfo(bits.dtype).max).astype(np.int64)
    return np.where(x != x, np.iinfo(bits.dtype).max, np.where(bits < 0, -size, size))


def of_case(
    key: str, inputs: Sequence[Observed], outputs: Sequence[Observed]
) -> dict[str, Observed]:
    """Named for the inputs too, which another NumPy might draw differently."""
    digest = hashlib.sha256(b"".join(x.tobytes() for x in inputs)).hexdigest()[:8]
    return {f"{key}-{digest}": np.concatenate(list(map(ordinals, outputs)))} if outputs else {}


def _path(folder: Path, check_id: str) -> Path:
    return folder / f"{hashlib.sha256(check_id.encode()).hexdigest()[:24]}.npz"


def save(folder: Path, check_id: str, observed: dict[str, Observed]) -> None:
    if observed:
        np.savez(_path(folder, check_id), allow_pickle=False, **observed)


def load(folder: Path, check_id: str) -> dict[str, Observed]:
    if not (path := _path(folder, check_id)).exists():
        return {}
    with np.load(path, allow_pickle=False) as found:
        return dict(found)
