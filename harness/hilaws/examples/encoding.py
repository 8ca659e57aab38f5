"""Arguments as JSON data, for the calls that are plain enough to be saved with a case."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hilaws.arrays import Pytree
from hilaws.errors import SetupError
from hilaws.examples.arguments import kind_of, on_the_host, restored
from hilaws.generate import values

MAX_SAVED_ELEMENTS = 2**16


class NotData(Exception):
    """An argument can be made again only by running the code that made it."""


def encoded(value: Pytree) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and np.isfinite(value)):
        return value
    if kind in (tuple, list):
        return {kind.__name__: list(map(encoded, value))}
    if kind is dict and all(type(key) is str for key in value):
        return {"dict": {key: encoded(item) for key, item in value.items()}}
    numeric = kind is np.ndarray and value.dtype.kind in "biufc"
    if (numeric or isinstance(value, jax.Array)) and value.size <= MAX_SAVED_ELEMENTS:
        x = on_the_host(value)
        form = {"dtype": x.dtype.name, "shape": list(x.shape), "kind": kind_of(value)}
        return form | {"array": values.to_json(x)}
    raise NotData


def decoded(data: Any) -> Pytree:
    try:
        return _decoded(data)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise SetupError(f"the saved arguments can't be read: {error!r}") from error


def _decoded(data: Any) -> Pytree:
    if not isinstance(data, dict):
        return data
    if "array" in data:
        like = np.broadcast_to(np.zeros((), jnp.dtype(data["dtype"])), data["shape"])
        with jax.enable_x64(like.dtype.name.endswith(("t64", "128"))):
            return restored(jnp.asarray(values.from_json(data["array"], like)), data["kind"])
    if "dict" in data:
        return {key: _decoded(item) for key, item in data["dict"].items()}
    return (
        tuple(map(_decoded, data["tuple"]))
        if "tuple" in data
        else list(map(_decoded, data["list"]))
    )
