"""The control, declared in any style and dtype."""

import itertools
from functools import partial

import jax.numpy as jnp
import numpy as np

from hilaws import Dense, Hi, Mapping, Op, Partitioning, Subject
from hilaws.control import ARRAY_ATTRIBUTES, BoxP, BoxSpec, Style, box, unbox

DTYPES = [
    *("float32", "float64", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"),
    *("complex64", "complex128", "int32", "int4", "bool"),
]
_ATTRIBUTES = [(), ("mat", "vma"), ("shape", "ndim", "dtype"), ARRAY_ATTRIBUTES]
STYLES = [
    Style(attributes, attributes, hi_tangents, hi_residuals)
    for attributes, hi_tangents, hi_residuals in itertools.product(
        _ATTRIBUTES, (False, True), (False, True)
    )
]
# Each style once, and each dtype at least once.
COVER = list(zip(STYLES, itertools.cycle(DTYPES)))


def control(style, dtype):
    make = partial(box, style=style)

    def scale_rows(value, factors):
        return make(unbox(value) * factors[:, None])

    dtype = jnp.dtype(dtype)
    return Subject(
        f"control_{dtype.name}_{STYLES.index(style)}",
        make=make,
        view=unbox,
        ops=[
            Op(make, Dense("... n", dtype), model=lambda x: x, name="box"),
            Op(scale_rows, Hi("m n"), Dense("m", dtype), model=lambda x, f: x * f[:, np.newaxis]),
        ],
        mapping=Mapping(BoxSpec, axes=(0, 1)),
        partitioning=Partitioning(partial(BoxP, hi_tangents=style.hi_tangents), split="... m n"),
    )
