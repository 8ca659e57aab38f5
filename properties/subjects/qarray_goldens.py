"""The QArray programs whose jaxprs are kept in golden_jaxprs/qarray."""

import jax
from jax import P

from hilaws import Dense, Golden, Hi
from hitypes.qarray import QArrayP, QArraySpec, dequantize, matmul_q, quantize

LINE, GRID = {"i": 4}, {"i": 2, "j": 4}
LEADING, ROWS, WHOLE = QArraySpec(), QArrayP(P("i")), QArrayP(P())


def round_trip(x):
    return dequantize(quantize(x))


def gradient(f):
    return lambda *xs: jax.grad(lambda *xs: f(*xs).sum(), range(len(xs)))(*xs)


def matmul_per_shard(x, w):
    return jax.shard_map(matmul_q, in_specs=(P("i"), WHOLE), out_specs=P("i"))(x, w)


def layers(x, stack):
    return jax.lax.scan(lambda x, w: (matmul_q(x, w), None), x, stack, length=2)[0]


def quantize_steps(xs):
    return jax.lax.scan(lambda _, x: (None, quantize(x)), None, xs)[1]


GOLDENS = [
    Golden("quantize_unsharded", quantize, Dense("8 3")),
    Golden("quantize_rows", quantize, Dense("8@i 3"), mesh=LINE),
    Golden("quantize_columns", quantize, Dense("3 8@i"), mesh=LINE),
    Golden("quantize_grid", quantize, Dense("4@i 8@j"), mesh=GRID),
    Golden("quantize_rows_on_both_axes", quantize, Dense("8@i*j 3"), mesh=GRID),
    Golden("dequantize_rows", dequantize, Hi("8@i 3"), mesh=LINE),
    Golden("dequantize_columns", dequantize, Hi("3 8@i"), mesh=LINE),
    Golden("dequantize_grid", dequantize, Hi("4@i 8@j"), mesh=GRID),
    Golden("matmul_rows", matmul_q, Dense("8@i 3"), Hi("3 5"), mesh=LINE),
    Golden("matmul_columns", matmul_q, Dense("5 3"), Hi("3 8@i"), mesh=LINE),
    Golden("matmul_grid", matmul_q, Dense("4@i 3"), Hi("3 8@j"), mesh=GRID),
    Golden("grad_round_trip_rows", gradient(round_trip), Dense("8@i 3"), mesh=LINE),
    Golden("grad_matmul_rows", gradient(matmul_q), Dense("8@i 3"), Hi("3 5"), mesh=LINE),
    Golden("grad_matmul_grid", gradient(matmul_q), Dense("4@i 3"), Hi("3 8@j"), mesh=GRID),
    Golden("vmap_quantize", jax.vmap(quantize, out_axes=LEADING), Dense("8@i 2 3"), mesh=LINE),
    Golden("vmap_matmul_x", jax.vmap(matmul_q, (0, None)), Dense("8@i 2 3"), Hi("3 5"), mesh=LINE),
    Golden(
        "vmap_matmul_w",
        jax.vmap(matmul_q, (None, LEADING), axis_size=8),
        Dense("2 3"),
        Hi("8@i 3 5"),
        mesh=LINE,
    ),
    Golden("scan_layers", layers, Dense("8@i 3"), Hi("2 3 3"), mesh=LINE),
    Golden("scan_quantize", quantize_steps, Dense("2 8@i 3"), mesh=LINE),
    Golden(
        "shard_map_quantize",
        jax.shard_map(quantize, in_specs=P("i"), out_specs=ROWS),
        Dense("8@i 3"),
        mesh=LINE,
    ),
    Golden(
        "shard_map_dequantize",
        jax.shard_map(dequantize, in_specs=QArrayP(P("i", "j")), out_specs=P("i", "j")),
        Hi("4@i 8@j 3"),
        mesh=GRID,
    ),
    Golden("shard_map_matmul", matmul_per_shard, Dense("8@i 3"), Hi("3 5"), mesh=LINE),
    Golden("shard_map_grad", gradient(matmul_per_shard), Dense("8@i 3"), Hi("3 5"), mesh=LINE),
]
