import jax
import numpy as np
import pytest
from jax import P

import hilaws
from hitypes.qarray import matmul_q, quantize

from .meshes import GRID, ROWS, on_grid
from .subjects import ALL, QARRAY
from .subjects.qarray import expect_same_bits

test_law = hilaws.parametrize(ALL, "sharding")


def any_axis(op):
    return [{"mesh": GRID, "sharded": {"n": ["j"]}}] + [
        {"mesh": GRID, "sharded": sharded}
        for sharded in ({"...0": ["i"]}, {"...0": ["i"], "n": ["j"]})
        if op.rank
    ]


of_quantize = QARRAY.law(
    "sharding", ops=["quantize"], variants=any_axis, values="edges", effort="light"
)


@of_quantize
def scales_travel_with_their_rows(t):
    """Each device holds the scales of just the rows whose levels it holds."""
    run = t.jit(quantize)

    def claim(arrays):
        q = run(*arrays)
        rows = {shard.device: shard.index[:-1] for shard in q.qvalue.addressable_shards}
        scales = {shard.device: shard.index for shard in q.scale.addressable_shards}
        hilaws.expect(scales, rows, "rows for each device's scales")

    t.holds_once(claim)


@of_quantize
def sharding_changes_no_bit(t):
    """Sharded quantization gives the same bits, and a NaN in one shard reaches its whole row."""
    run = t.jit(quantize)

    def claim(arrays):
        (x,) = arrays
        spoiled = np.array(x)
        spoiled.flat[-1] = np.nan
        for values in (np.asarray(x), spoiled):
            sharded, whole = (run(jax.device_put(values, s)) for s in (x.sharding, P()))
            expect_same_bits(sharded, whole, "when sharded")

    t.holds(claim)


@QARRAY.law("sharding", ops=["matmul_q"], variants=lambda op: [ROWS], effort="light", eager=False)
def row_sharded_layers_do_not_communicate(t):
    """With rows sharded, a layer that quantizes its output compiles without collectives."""

    def claim(arrays):
        layer = jax.jit(lambda x, w: quantize(matmul_q(x, quantize(w))))
        code = layer.lower(*arrays).compile().as_text()
        found = [name for name in ("all-reduce", "all-gather", "all-to-all") if name in code]
        hilaws.expect(found, [], "collectives")

    t.holds_once(claim)


def test_the_type_shows_its_sharding():
    with on_grid():
        q = quantize(jax.device_put(np.ones((8, 3), np.float32), P("i")))
    assert str(jax.typeof(q)) == "q8[8@i,3]"


@pytest.mark.parametrize(
    ("x_spec", "w_spec"), [(P(None, "i"), P("i")), (P(None, "i"), P()), (P(), P("j"))]
)
def test_a_sharded_contraction_is_refused(x_spec, w_spec):
    ones = np.ones((4, 4), np.float32)
    with on_grid(), pytest.raises(ValueError, match="cannot contract over a sharded axis"):
        matmul_q(jax.device_put(ones, x_spec), quantize(jax.device_put(ones, w_spec)))
