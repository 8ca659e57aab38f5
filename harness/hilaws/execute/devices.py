"""Eight CPU devices, and meshes over them."""

import math
import os
from collections.abc import Mapping
from functools import cache

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from hilaws import _jax
from hilaws.errors import SetupError

DEVICES = 8
_UNSET = -1
_count_is_ours = False


def _xla_flags_ask() -> bool:
    return "--xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")


def ask_for_devices() -> None:
    """Have JAX start with the devices, unless the user has asked for a number. Starts nothing."""
    global _count_is_ours
    give_way_to_xla_flags()
    asked = jax.config.jax_num_cpu_devices != _UNSET or _xla_flags_ask()
    if not asked and not _jax.has_started():
        jax.config.update("jax_num_cpu_devices", DEVICES)
        _count_is_ours = True


def give_way_to_xla_flags() -> None:
    """Take our request back if the user has since set XLA's flag, which it would override."""
    global _count_is_ours
    standing = _count_is_ours and jax.config.jax_num_cpu_devices == DEVICES
    if standing and _xla_flags_ask() and not _jax.has_started():
        jax.config.update("jax_num_cpu_devices", _UNSET)
        _count_is_ours = False


def dedicate() -> None:
    """Set JAX up for a process that runs nothing but laws. Starts nothing."""
    if _jax.has_started():
        return
    ask_for_devices()
    if not (jax.config.jax_platforms or os.environ.get("JAX_PLATFORM_NAME")):
        jax.config.update("jax_platforms", "cpu")  # JAX starts all of its backends together
    # Handing a small program to another thread costs several times what it takes to run.
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def require_devices() -> None:
    """Start JAX, and refuse to go on if it has no CPU."""
    give_way_to_xla_flags()
    try:
        jax.devices("cpu")
    except RuntimeError as error:
        raise SetupError(f"hilaws needs JAX's CPU backend; see JAX_PLATFORMS. {error}") from error


@cache
def _own_devices() -> list[jax.Device]:
    """For a JAX that started with too few. Nothing else in the process sees them."""
    return _jax.new_cpu_devices(DEVICES)


def explicit_mesh(axes: Mapping[str, int]) -> Mesh:
    devices = jax.devices("cpu")
    devices = (devices if len(devices) >= DEVICES else _own_devices())[: math.prod(axes.values())]
    grid = np.array(devices).reshape(tuple(axes.values()))
    return Mesh(grid, tuple(axes), axis_types=(AxisType.Explicit,) * len(axes))
