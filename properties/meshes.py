"""Meshes for the suites' own laws and examples."""

import jax
from jax.sharding import AxisType

GRID = {"i": 2, "j": 4}
ROWS = {"mesh": GRID, "sharded": {"m": ["i", "j"]}}


def on_grid():
    return jax.set_mesh(jax.make_mesh((2, 4), ("i", "j"), axis_types=(AxisType.Explicit,) * 2))
