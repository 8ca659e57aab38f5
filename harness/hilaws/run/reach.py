"""Which of the user's hooks and primitives the checks reach, so that a report can name the rest.

Python tells of each call of a hook, at no cost to other code. Python 3.11 can't, and there a
report names none.
"""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from hilaws import _jax
from hilaws.blame.tracebacks import FEATURE_OF_HOOK

_monitoring: Any = getattr(sys, "monitoring", None)
_TOOL = 4  # which Python sets aside for no debugger, profiler or coverage tool
_CONSTRUCTOR = _jax.HiPrim.__init__.__code__
_hooks: dict[CodeType, set[str]] = {}  # by their code, which classes may share
_defined: dict[str, set[str]] = {}  # hooks and primitives, by their module
_reached: set[str] = set()
_told: set[str] = set()  # reached names, and modules, that a result has carried


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _subclasses(cls: type) -> Iterator[type]:
    children: list[type] = type.__subclasses__(cls)
    for child in children:
        if child.__module__.partition(".")[0] not in ("jax", "hilaws"):
            yield child
        yield from _subclasses(child)


def _on_call(code: CodeType, offset: int) -> None:
    if not _jax.is_configured():  # no law is running
        return
    if code is _CONSTRUCTOR:
        _reached.update(map(_name, type(sys._getframe(1).f_locals["self"]).__mro__))
    else:
        _reached.update(_hooks[code])


def watch() -> None:
    """Listen for the hooks of every class that there is so far."""
    if not _monitoring or _monitoring.get_tool(_TOOL) not in (None, "hilaws"):
        return
    if _monitoring.get_tool(_TOOL) is None:
        _monitoring.use_tool_id(_TOOL, "hilaws")
        _monitoring.register_callback(_TOOL, _monitoring.events.PY_START, _on_call)
        _monitoring.set_local_events(_TOOL, _CONSTRUCTOR, _monitoring.events.PY_START)
    for base in (_jax.HiPrim, _jax.HiType, _jax.HiPspec):
        for cls in _subclasses(base):
            defined = _defined.setdefault(cls.__module__, set())
            if base is _jax.HiPrim:
                defined.add(_name(cls))
            for hook in FEATURE_OF_HOOK.keys() & vars(cls).keys():
                f = inspect.unwrap(vars(cls)[hook])
                if inspect.isfunction(f) and not f.__module__.startswith("jax."):
                    if f.__code__ not in _hooks:
                        _monitoring.set_local_events(_TOOL, f.__code__, _monitoring.events.PY_START)
                    _hooks.setdefault(f.__code__, set()).add(f"{_name(cls)}.{hook}")
                    defined.add(f"{_name(cls)}.{hook}")


def news() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What has been reached since the last call, and all that its modules define, if new."""
    reached = {name for name in _reached - _told if name.partition(":")[0] in _defined}
    modules = {name.partition(":")[0] for name in reached} - _told
    _told.update(reached, modules)
    return tuple(sorted(reached)), tuple(sorted(x for module in modules for x in _defined[module]))


@contextmanager
def apart() -> Iterator[None]:
    """A run of its own, amid whatever else this process checks."""
    before = set(_reached), set(_told)
    _reached.clear()
    _told.clear()
    try:
        yield
    finally:
        for names, kept in zip((_reached, _told), before):
            names.clear()
            names.update(kept)
