import numpy as np

from hilaws import Dense, Hi, Mapping, Op, Partitioning, Refusal, Subject, expect
from hitypes.qarray import QArrayP, QArraySpec, dequantize, matmul_q, quantize

from .qarray_goldens import GOLDENS


def half_a_level(x):
    """Half the scale, which is never subnormal. The tolerance adds float32's own rounding."""
    peak = np.abs(x).max(-1, keepdims=True, initial=0)
    return np.maximum(peak / 127, np.finfo(np.float32).tiny) / 2


def has_one_scale_a_row(q):
    return (q.qvalue.dtype, q.scale.dtype, q.scale.shape) == (
        np.int8,
        np.float32,
        q.qvalue.shape[:-1],
    )


def has_positive_scales(q):
    return np.asarray(q.scale) > 0


def expect_same_bits(actual, expected, when):
    expect(actual.qvalue, expected.qvalue, f"levels {when}")
    expect(actual.scale, expected.scale, f"scales {when}")


QARRAY = Subject(
    "qarray",
    make=quantize,
    view=dequantize,
    ops=[
        Op(quantize, Dense("... n"), model=lambda x: x, straight_through=True, error=half_a_level),
        Op(dequantize, Hi("... n"), model=lambda q: q),
        Op(matmul_q, Dense("m k"), Hi("k n"), model=lambda x, w: x @ w),
    ],
    invariants=[has_one_scale_a_row, has_positive_scales],
    refusals=[
        Refusal("scalar", quantize, Dense(""), match="rank 0"),
        Refusal("integers", quantize, Dense("n", int), match="float32.*int32"),
        Refusal("float16", quantize, Dense("n", np.float16), match="float32.*float16"),
        Refusal("not_quantized", dequantize, Dense("n"), match="needs a QArray"),
        Refusal("float64_x", matmul_q, Dense("m k", np.float64), Hi("k n"), match="float64"),
        Refusal("complex_x", matmul_q, Dense("m k", complex), Hi("k n"), match="complex64"),
        Refusal("other_k", matmul_q, Dense("m k"), Hi("j n"), match=r"\[m,k\] and \[k,n\]"),
        Refusal("vector_w", matmul_q, Dense("m k"), Hi("k"), match=r"\[m,k\] and \[k,n\]"),
    ],
    mapping=Mapping(QArraySpec()),
    partitioning=Partitioning(QArrayP, split="... m", shard="n"),
    symbolic="... m k n",
    goldens=GOLDENS,
    golden_dir="../../golden_jaxprs/qarray",
    ledger="qarray_ledger.toml",
)
