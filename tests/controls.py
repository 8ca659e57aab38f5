"""The styles and dtypes in which the control must be right."""

import itertools

from hilaws.control import ARRAY_ATTRIBUTES, Style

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
