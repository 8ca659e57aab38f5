"""Private modules of JAX's, from which any release may drop a name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from hilaws.errors import MissingName

# Each time that a name was needed and not found. The exception alone may be caught on its way.
missed: list[str] = []
_ABSENT = object()


class Private:
    """A name is looked up when it is used, so one that is gone costs only the laws that use it."""

    def __init__(self, name: str) -> None:
        self._name = name

    @cached_property
    def module(self) -> ModuleType:
        try:
            return import_module(self._name)
        except ModuleNotFoundError:
            return ModuleType(self._name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Python's own protocols
            raise AttributeError(name)
        if (found := getattr(self.module, name, _ABSENT)) is _ABSENT:
            missed.append(f"this JAX has no {self._name}.{name}, which hilaws needs")
            raise MissingName(missed[-1])
        return found

    def when_called(self, name: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: getattr(self, name)(*args, **kwargs)

    def optional(self, name: str) -> Any:
        """For a convenience: None if the name is gone."""
        return getattr(self.module, name, None)

    @contextmanager
    def replacing(self, name: str, value: object) -> Iterator[None]:
        """For a convenience: this does nothing if the name is gone."""
        if (before := getattr(self.module, name, _ABSENT)) is _ABSENT:
            yield
            return
        setattr(self.module, name, value)
        try:
            yield
        finally:
            setattr(self.module, name, before)
