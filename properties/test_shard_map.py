import jax
import numpy as np
import pytest
from jax import P

import hilaws
from hitypes.qarray import QArrayP, dequantize, matmul_q, quantize

from .meshes import GRID, on_grid
from .subjects import ALL, QARRAY
from .subjects.qarray import expect_same_bits

test_law = hilaws.parametrize(ALL, "shard_map")


def by_rows(op):
    return [{"mesh": GRID, "sharded": {"...0": axes}} for axes in (["j"], ["i", "j"]) if op.rank]


@QARRAY.law(
    "shard_map", ops=["quantize"], variants=by_rows, values="edges", effort="light", eager=False
)
def shard_by_shard_equals_the_whole(t):
    """Quantizing each device's rows gives the QArray of the whole array, bit for bit."""
    rows = P(tuple(t.variant["sharded"]["...0"]))
    in_pieces = t.jit(lambda x: jax.shard_map(quantize, in_specs=rows, out_specs=QArrayP(rows))(x))
    t.holds(lambda arrays: expect_same_bits(in_pieces(*arrays), quantize(*arrays), "in shard_map"))


@pytest.mark.parametrize(
    ("f", "out_specs", "message"),
    [
        (lambda x: dequantize(quantize(x)), P(), "replicat"),
        (lambda x: matmul_q(np.ones((1, 1), np.float32), quantize(x)), P(), "replicat"),
        (quantize, QArrayP(P()), r"varies over the mesh axes \['i'\]"),
    ],
)
def test_shards_that_differ_are_not_replicated(f, out_specs, message):
    with on_grid(), pytest.raises(ValueError, match=message):
        x = jax.device_put(np.float32([[1], [10]]), P("i"))
        jax.jit(jax.shard_map(f, in_specs=P("i"), out_specs=out_specs))(x)


@pytest.mark.parametrize(
    ("x", "spec"), [([1, 2, 30, 40], P("i")), ([[1, 2, 30, 40]], P(None, "i"))]
)
def test_the_quantized_axis_cannot_be_split(x, spec):
    with on_grid():
        x = jax.device_put(np.float32(x), spec)
        with pytest.raises(ValueError, match="cannot split the quantized axis"):
            jax.jit(jax.shard_map(quantize, in_specs=spec, out_specs=QArrayP(spec)))(x)
        with pytest.raises(ValueError, match="cannot split the quantized axis"):
            jax.jit(jax.shard_map(dequantize, in_specs=QArrayP(spec), out_specs=spec))(quantize(x))


@pytest.mark.parametrize(("spec", "message"), [(P(), "replicat"), (P("i"), "too long")])
def test_no_out_spec_carries_the_scale_of_a_single_row(spec, message):
    """Why QArray's ledger lists such a residual: plain JAX has no spec for a varying scalar."""
    with on_grid(), pytest.raises(ValueError, match=message):
        x = jax.device_put(np.float32([1, 10]), P("i"))
        jax.jit(jax.shard_map(lambda row: row.max(), in_specs=P("i"), out_specs=spec))(x)
