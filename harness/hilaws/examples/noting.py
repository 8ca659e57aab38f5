"""Noting the hi primitives that other code binds, without changing what that code does.

A note holds no tracer and no device array. This module loads while JAX is being imported, perhaps
by another module of hilaws, so it can import none that needs JAX but `_jax`.
"""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jax
import numpy as np

from hilaws import _jax
from hilaws.errors import tried

CALLS = 3  # of each class
MAX_ELEMENTS = 2**18


@dataclass(frozen=True)
class Slot:
    """In a constructor's arguments: an operand, by its `id` at first and then by its position."""

    operand: int
    as_type: bool = False


@dataclass(frozen=True)
class Noted:
    primitive: Any
    made_from: Any  # its constructor's arguments, if they can be given again
    types: Sequence[Any]
    parts: Sequence[list[np.ndarray[Any, Any]] | None]  # of each operand, unless it was traced
    signature: str
    site: str

    @property
    def traced(self) -> int:
        return sum(parts is None for parts in self.parts)


def class_name(primitive: object) -> str:
    return f"{type(primitive).__module__}.{type(primitive).__qualname__}"


def is_leaf(value: object) -> bool:
    """So that walking over arguments runs none of the user's code."""
    return type(value) not in (tuple, list, dict)


@dataclass
class Notes:
    of_jax: bool = False  # whether JAX's own primitives count
    only: str | None = None  # a signature
    site: str = ""  # the test that is running
    kept: dict[str, dict[str, Noted]] = field(default_factory=dict)  # by class and signature
    refused: dict[str, str] = field(default_factory=dict)  # why a call of a class wasn't kept

    def calls(self, name: str) -> list[Noted]:
        return sorted(self.kept.get(name, {}).values(), key=lambda noted: noted.traced)

    def add(self, primitive: Any, operands: Sequence[Any]) -> None:
        name = class_name(primitive)
        package = name.partition(".")[0]
        if package == "hilaws" or (package == "jax" and not self.of_jax):
            return
        kept = self.kept.setdefault(name, {})
        if len(kept) == CALLS and not any(noted.traced for noted in kept.values()):
            return
        try:
            self._keep(kept, primitive, operands)
        except Exception as error:  # from the user's hooks, which the test may never have called
            self.refused[name] = f"noting it raised {error!r}"

    def _keep(self, kept: dict[str, Noted], primitive: Any, operands: Sequence[Any]) -> None:
        types = [jax.typeof(x) for x in operands]
        if reason := _obstacle(primitive, types):
            self.refused[class_name(primitive)] = reason
            return
        signature = _signature(primitive, types)
        traced = sum(isinstance(x, jax.core.Tracer) for x in operands)
        # A call with real values takes the place of one whose values would be made up.
        rival = kept.get(signature)
        if rival is None and len(kept) == CALLS:
            rival = max(kept.values(), key=lambda noted: noted.traced)
        if self.only not in (None, signature) or (rival and rival.traced <= traced):
            return
        parts = list(map(_on_the_host, operands, types))
        noted = Noted(
            primitive, _made_from(primitive, operands), types, parts, signature, self.site
        )
        kept.pop(rival.signature if rival else "", None)
        kept[signature] = noted


def _obstacle(primitive: Any, types: Sequence[Any]) -> str:
    if getattr(primitive, "effects", None):
        return "it has effects, which a check would repeat"
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(vars(primitive), is_leaf)):
        return "it holds a tracer"
    parts = [part for ty in types for part in ty.lo_ty()]
    if not all(isinstance(part, _jax.ShapedArray) for part in parts):
        return "it takes a ref, or something else that is no array"
    if not all(isinstance(n, int) for part in parts for n in part.shape):
        return "its operands have symbolic shapes"
    if sum(math.prod(part.shape) for part in parts) > MAX_ELEMENTS:
        return f"its operands have more than {MAX_ELEMENTS:,} elements"
    return ""


def _signature(primitive: Any, types: Sequence[Any]) -> str:
    def shown(ty: Any) -> str:
        parts = ", ".join(f"{x.dtype}{list(x.shape)}" for x in ty.lo_ty())
        return parts if isinstance(ty, _jax.ShapedArray) else f"{type(ty).__name__}({parts})"

    params = [f"{key}={getattr(x, '__name__', x)!r}" for key, x in primitive.params.items()]
    return " ".join(_jax.without_addresses(", ".join([*map(shown, types), *params])).split())[:2000]


def _on_the_host(value: Any, ty: Any) -> list[np.ndarray[Any, Any]] | None:
    parts = [value] if isinstance(value, jax.core.Tracer) else ty.lower_val(value)
    if any(isinstance(x, jax.core.Tracer) for x in parts):
        return None
    with jax.transfer_guard("allow"):
        return [
            np.array(_jax.bits_of(x), _jax.bits_type(part).dtype)
            for x, part in zip(parts, ty.lo_ty())
        ]


# A primitive holds its operands' types, so for other types it must be constructed again.

_constructions: dict[int, Any] = {}  # by the id of the primitive


def _is_a_value(x: object) -> bool:
    return isinstance(x, jax.Array | jax.core.Tracer) or _jax.is_hi_value(x)


def _on_construction(primitive: object, args: Any, kwargs: Any) -> None:
    def record() -> None:
        given = jax.tree.map(
            lambda x: Slot(id(x)) if _is_a_value(x) else x, (args, kwargs), is_leaf=is_leaf
        )
        weakref.finalize(primitive, _constructions.pop, id(primitive), None)
        _constructions[id(primitive)] = given

    if _notes and not _jax.is_configured():
        tried(record)


def _made_from(primitive: object, operands: Sequence[Any]) -> Any:
    positions = {id(x): i for i, x in enumerate(operands)}

    def placed(x: object) -> object:
        return Slot(positions[x.operand]) if isinstance(x, Slot) else x

    return tried(lambda: jax.tree.map(placed, _constructions[id(primitive)], is_leaf=is_leaf))


def _on_bind(primitive: object, operands: Sequence[Any]) -> None:
    # Laws bind primitives too, and so may a hook that is called for a note, or another thread.
    if _notes and not _jax.is_configured() and _busy.acquire(blocking=False):
        try:
            _notes.add(primitive, operands)
        finally:
            _busy.release()


_busy = threading.Lock()
_notes: Notes | None = None


@cache
def _install() -> None:
    _jax.watch_primitives(_on_construction, _on_bind)


@contextmanager
def taking(notes: Notes) -> Iterator[Notes]:
    global _notes
    _install()
    before, _notes = _notes, notes
    try:
        yield notes
    finally:
        _notes = before
