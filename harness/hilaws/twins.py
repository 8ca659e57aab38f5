"""A subject's op, restated on the control type: the same operands, shapes and cases."""

import copy
import string
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hilaws import _jax, shapes
from hilaws.calls import Call
from hilaws.control import ARRAY_ATTRIBUTES, BoxP, BoxSpec, Style, box, unbox
from hilaws.errors import tried
from hilaws.hivalues import is_hi
from hilaws.operands import Dense, Hi, Static
from hilaws.subject import Mapping, Op, Partitioning, Subject, Tolerance


def styles_for(types: Callable[[], list[Any]]) -> list[Style]:
    """Controls that look like the first of these hi types to JAX."""
    hi = tried(lambda: [ty for ty in types() if isinstance(ty, _jax.HiType)])
    if hi is None:  # the op can't even be traced, which the control can
        return []
    styles = tried(lambda: _styles_like(hi[0])) or [Style()]
    # A type can hold others, which have attributes of their own.
    holder = replace(styles[-1], attributes=ARRAY_ATTRIBUTES, value_attributes=ARRAY_ATTRIBUTES)
    return list(dict.fromkeys([*styles, holder]))


def _styles_like(ty: Any) -> list[Style]:
    hi_tangents = isinstance(tried(ty.to_tangent_aval), _jax.HiType)  # it may have none
    value = ty.raise_val(*(np.zeros(x.shape, x.dtype) for x in ty.lo_ty()))
    alike = Style(_attributes(ty), _attributes(value), hi_tangents)
    return [alike, replace(alike, hi_residuals=True)]


def _attributes(x: Any) -> tuple[str, ...]:
    return tuple(name for name in ARRAY_ATTRIBUTES if hasattr(x, name))


def _like(op: Op, fn: Any, model: Any) -> Op:
    twin = copy.copy(op)
    twin.fn, twin.model = fn, model
    twin.straight_through, twin.error, twin.tolerance = False, None, None
    return twin


def twin_of(call: Call, style: Style | None) -> tuple[Subject, Op]:
    """The call's op on a control of this style, or with none, on plain arrays."""
    subject, op = call.outline.subject, call.outline.op
    hi_result = any(isinstance(ty, _jax.HiType) for ty in jax.tree.leaves(call.types[1]))

    def pack(x: Any) -> Any:
        return box(x, style) if style else x

    def maker(original: Op) -> Op:
        at = [isinstance(x, Dense) for x in original.operands].index(True)
        return _like(
            original,
            lambda *xs, **_: pack(_real(xs[at])),
            lambda *xs, **_: xs[at].real + 0.0,
        )

    formula = _formula([call.outline.sides[x.span.start] for x in call.outline.operands])

    def arrays(arguments: Any) -> list[Any]:
        return [x for x, spec in zip(arguments, op.operands) if not isinstance(spec, Static)]

    def product(*arguments: Any, **_: Any) -> Any:
        dense = [unbox(x) if is_hi(x) else _real(x) for x in arrays(arguments)]
        result = jnp.einsum(formula, *(2 * x for x in dense))  # an array op on each, as in most ops
        return pack(result) if hi_result else result

    twin = _like(
        op, product, lambda *xs, **_: np.einsum(formula, *(2.0 * x.real for x in arrays(xs)))
    )
    twin.operands = tuple(
        Hi(*x.arrays, make=maker(subject.maker(x)), **x.statics) if isinstance(x, Hi) else x
        for x in op.operands
    )
    view = subject.op_of(subject.view)
    twin.unsupported = op.unsupported | (view.unsupported if view else frozenset())
    # The case says which dimensions are sharded.
    spec = partial(BoxP, hi_tangents=bool(style and style.hi_tangents))
    partitioning = subject.partitioning and Partitioning(spec)
    return Subject(
        subject.name,
        make=maker(subject.maker(Hi())),  # type: ignore[arg-type]
        view=unbox,
        ops=[twin],
        mapping=subject.mapping and Mapping(BoxSpec, subject.mapping.axes),
        partitioning=partitioning,
        unsupported=subject.unsupported,
        tolerance=Tolerance(),
    ), twin


def _real(x: Any) -> Any:
    """`x` as real floats, as wide as any of the op's arrays may be."""
    return x.real.astype(float)


def _formula(operands: list[tuple[shapes.Side, ...]]) -> str:
    """An einsum that keeps every named dimension, so the result depends on each of them."""
    letters: dict[shapes.Side, str] = {}
    inputs = [
        "".join(letters.setdefault(side, string.ascii_letters[len(letters)]) for side in sides)
        for sides in operands
    ]
    kept = {side.name: letter for side, letter in reversed(letters.items()) if side.name}
    return f"{','.join(inputs)}->{''.join(sorted(kept.values()))}"
