"""What a check computed, kept so that releases can be compared bit by bit."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Observed: TypeAlias = np.ndarray[Any, Any]
TEXT = "text"
MAX_VALUES = 2048  # for each output of a case


def ordinals(x: Observed) -> Observed:
    """Integers that differ by as many ulps as the values do. All NaNs are alike, as are ±0."""
    x = np.ascontiguousarray(x).ravel()[:MAX_VALUES]
    if x.dtype.kind in "biu":
        return x.astype(np.int64)
    x = x.view(x.real.dtype) if x.dtype.kind == "c" else x
    bits = x.view(f"i{x.itemsize}")
    size = (bits & np.iinfo(bits.dtype).max).astype(np.int64)
    return np.where(x != x, np.iinfo(bits.dtype).max, np.where(bits < 0, -size, size))


def _recorded(stack: Observed) -> Observed:
    """Each value's ordinal and size, and the largest finite size in its example."""
    ordinal = ordinals(stack)
    rows = np.ascontiguousarray(stack).reshape(len(stack), -1)
    rows = rows[: -(-MAX_VALUES // rows.shape[1])]
    rows = (rows.view(rows.real.dtype) if rows.dtype.kind == "c" else rows).astype(np.float64)
    largest = np.where(np.isfinite(rows), abs(rows), 0).max(axis=1, keepdims=True)
    sizes = (x.ravel()[: len(ordinal)] for x in np.broadcast_arrays(rows, largest))
    return np.rec.fromarrays([ordinal, *sizes], names="ordinal,value,largest")


def relative_change(a: Observed, b: Observed) -> float:
    """The worst, as a share of the largest value. One that is no longer finite counts as 1."""
    changed = a["ordinal"] != b["ordinal"]
    with np.errstate(all="ignore"):
        shares = abs(a["value"] - b["value"]) / np.maximum(a["largest"], b["largest"])
    return float(np.nan_to_num(shares[changed], nan=1, posinf=1).max(initial=0))


def of_case(
    key: str, inputs: Sequence[Observed], outputs: Sequence[Observed]
) -> dict[str, Observed]:
    """Named `case-inputs-output-dtype`. Another NumPy might draw other inputs."""
    digest = hashlib.sha256(b"".join(x.tobytes() for x in inputs)).hexdigest()[:8]
    stacks = enumerate(map(np.atleast_1d, outputs))
    return {f"{key}-{digest}-{i}-{x.dtype}": _recorded(x) for i, x in stacks if x.size}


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
