"""Hypothesis strategies for a subject's hi values, and for the operands of its ops.

Each new signature costs a compilation, so shapes and static parameters come from a short list.
Every element is drawn, and shrinks towards zero. All draws are made of booleans, for the reason
that `generate.draws` gives.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

from hilaws._jax import x64_if
from hilaws.arrays import Stack, Value
from hilaws.declare.operands import Dense, Hi, Key, Ref, Static
from hilaws.declare.resolving import resolve
from hilaws.declare.subject import Op, Subject
from hilaws.errors import SetupError
from hilaws.execute.calls import Call
from hilaws.generate.draws import Draw, below
from hilaws.generate.planning import choices_for
from hilaws.generate.sizing import Row, sizes_for
from hilaws.generate.values import finish, integers_of

__all__ = ["Operands", "operands", "values"]

# The rank of `...` and the kind of shape, in the order in which they shrink.
_SHAPES = ((0, "ones"), (0, "distinct"), (1, "square"), (1, "distinct"), (2, "distinct"))
_SIZES = Draw(distinct=(4, 3, 2, 5, 6, 7), side=2, large=9, edges=())
_IRRATIONAL = (math.sqrt(5) - 1) / 2  # its multiples fill a mantissa from a few drawn bits
_BIT = st.booleans()


class Operands(NamedTuple):
    """One valid call of an op's function: `fn(*args, **kwargs)`."""

    args: tuple[Value, ...]
    kwargs: dict[str, Value]


def operands(subject: Subject, op: str, *, edges: bool = True) -> st.SearchStrategy[Operands]:
    """Arguments for the op of this name. Without `edges`, floats stay of ordinary size."""
    declared = {one.name: one for one in subject.ops}
    if op not in declared:
        raise SetupError(f"{subject.name} has no op {op!r}, only {', '.join(declared)}")
    return _operands(_signatures(subject, declared[op]), edges)


def values(subject: Subject, *, edges: bool = True) -> st.SearchStrategy[Value]:
    """Hi values: what the subject's `make` returns for valid operands."""
    make = subject.maker(Hi())

    def made(drawn: Operands) -> Value:
        with x64_if(resolve(subject, make, 0).x64):
            return make.fn(*drawn.args, **drawn.kwargs)

    return _operands(_signatures(subject, make), edges).map(made)


def _signatures(subject: Subject, op: Op) -> list[Call]:
    """A valid call for each kind of shape, and for each choice of each static parameter."""
    found: dict[str, Call] = {}
    seen: set[tuple[int, int]] = set()
    for rank, shape in _SHAPES:
        resolved, first = resolve(subject, op, rank), True
        for choices in choices_for(resolved):
            # Axes of size 1 hide too much to be the only ones that a choice meets.
            new = set() if shape == "ones" else set(enumerate(choices)) - seen
            sizes = sizes_for(Row(resolved, choices, shape), _SIZES) if first or new else None
            if sizes is not None:
                found[repr((sizes, choices))] = Call(resolved, sizes, choices)
                first, seen = False, seen | new
    if not found:
        raise SetupError(f"found no valid shapes for {op.name}: check its patterns and where=")
    return list(found.values())


@st.composite
def _operands(draw: st.DrawFn, calls: list[Call], edges: bool) -> Operands:
    call = calls[draw(below(len(calls)))]
    arrays = [_array(draw, spec, shape, edges) for spec, shape in zip(call.bounded(), call.shapes)]
    with x64_if(call.op.x64):
        built = iter(call.operands(jax.device_put(arrays)))
    op = call.op.declared
    choices = dict(zip(call.op.statics, call.choices))

    def argument(spec: object) -> Value:
        if isinstance(spec, Static):
            return spec.value(choices[spec], call.sizes)
        value: Any = next(built)
        if isinstance(spec, Key):
            return jax.random.wrap_key_data(value, impl="threefry2x32")
        return jax.new_ref(value) if isinstance(spec, Ref) else value

    return Operands(
        tuple(map(argument, op.operands)), {k: argument(x) for k, x in op.statics.items()}
    )


def _array(draw: st.DrawFn, spec: Dense, shape: tuple[int, ...], edges: bool) -> Stack:
    def floats() -> Stack:
        rows = range(math.prod(shape[:-1]))
        return np.array([_row(draw, spec, math.prod(shape[-1:]), edges) for _ in rows])

    if jnp.issubdtype(spec.dtype, np.complexfloating):
        flat = floats() + 1j * floats()
    elif jnp.issubdtype(spec.dtype, np.floating):
        flat = floats()
    else:
        flat = np.array([_integer(draw, spec) for _ in range(math.prod(shape))])
    return finish(flat.reshape(shape), spec, outer=0, rounded=False)


def _integer(draw: st.DrawFn, spec: Dense) -> int:
    if spec.dtype == bool:
        return draw(_BIT)
    valid = integers_of(spec)
    simplest = min(max(0, valid[0]), valid[-1])
    count = valid.stop - valid.start
    return valid[(simplest - valid.start + draw(below(count))) % count]


def _row(draw: st.DrawFn, spec: Dense, length: int, edges: bool) -> list[float]:
    """Floats within the bounds. An edge is a scale for the whole row, or one special element."""
    info, (low, high) = jnp.finfo(spec.dtype), _bounds(spec)
    tiny = float(info.tiny)
    scale, row = 1.0, []
    if edges and draw(_BIT):
        power = 2.0 ** (info.minexp + draw(below(info.maxexp - info.minexp)))
        scale = (0.0, power, power, 32 * tiny, float(info.max) / 4)[draw(below(5))]
    for _ in range(length):
        if edges and draw(_BIT) and draw(_BIT) and draw(_BIT):
            x = (0.0, 0.5, -0.5, 1 + float(info.eps), tiny, -tiny, high, low)[draw(below(8))]
        else:
            x = draw(below(4)) + draw(below(64)) * _IRRATIONAL % 1
            x = -x if draw(_BIT) else x
            if not low <= x <= high and low < high:  # fold it in, from the bound nearer to zero
                inward = abs(x) % (high - low)
                x = low + inward if abs(low) < abs(high) else high - inward
            x *= scale
        row.append(min(max(x, low), high))
    return row


def _bounds(spec: Dense) -> tuple[float, float]:
    """The declared bounds, moved inwards to finite numbers that the dtype holds exactly."""
    info = jnp.finfo(spec.dtype)
    number, top = info.dtype.type, float(info.max)
    low = -top if spec.low is None else max(spec.low, -top)
    high = top if spec.high is None else min(float(spec.high), top)
    least, most = number(low), number(high)
    return (
        float(np.nextafter(least, most) if float(least) < low else least),
        float(np.nextafter(most, least) if float(most) > high else most),
    )
