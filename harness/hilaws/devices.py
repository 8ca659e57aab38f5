"""Eight CPU devices, and meshes over them."""

import math
from collections.abc import Mapping
from contextlib import suppress

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from hilaws.errors import SetupError

DEVICES = 8


def require_devices() -> None:
    """Ask JAX for the devices, and refuse to go on if it has started without them."""
    if jax.config.jax_num_cpu_devices < DEVICES:
        with suppress(RuntimeError):  # JAX has started: the count below decides.
            jax.config.update("jax_num_cpu_devices", DEVICES)
    # Handing a small program to another thread costs several times what it takes to run.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if (found := len(jax.devices("cpu"))) < DEVICES:
        raise SetupError(
            f"hilaws needs {DEVICES} CPU devices, but JAX has already started with {found}. "
            f"Set JAX_NUM_CPU_DEVICES={DEVICES} in the environment, or put "
            f"jax.config.update('jax_num_cpu_devices', {DEVICES}) at the top of conftest.py, "
            "before anything makes an array."
        )


def explicit_mesh(axes: Mapping[str, int]) -> Mesh:
    devices = jax.devices("cpu")[: math.prod(axes.values())]
    grid = np.array(devices).reshape(tuple(axes.values()))
    return Mesh(grid, tuple(axes), axis_types=(AxisType.Explicit,) * len(axes))
