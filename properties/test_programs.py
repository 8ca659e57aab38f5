import jax
import numpy as np
from jax import P

import hilaws
from hitypes.rank1 import matmul_r1, outer

from .meshes import on_grid
from .subjects import ALL, CONTROL, QARRAY

test_law = hilaws.parametrize(ALL, "programs.each_transformation", "programs.each_checking_mode")
# The pairs are most of the cost. `hilaws check` and `hilaws matrix` run them on the others too.
test_pair = hilaws.parametrize([QARRAY, CONTROL], "programs.each_pair")


def test_a_rank1_can_be_a_residual_of_shard_map():
    def loss(x, v):
        def each(x, v):
            return matmul_r1(x, outer(v, v))

        return jax.shard_map(each, in_specs=P("i"), out_specs=P("i"))(x, v).sum()

    with on_grid():
        x, v = (jax.device_put(np.float32(a), P("i")) for a in ([[1], [1]], [2, 3]))
        np.testing.assert_array_equal(jax.jit(jax.grad(loss))(x, v), [[4], [9]])
