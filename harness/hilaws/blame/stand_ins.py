"""The control's declaration, and any check restated on it."""

import copy
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from hilaws._jax import Type
from hilaws.arrays import Function, Pytree, Stack, Value
from hilaws.control import ARRAY_ATTRIBUTES, BoxP, BoxSpec, Style, box, unbox
from hilaws.declare import shapes
from hilaws.declare.operands import Dense, Hi, Key, Ref, Static
from hilaws.declare.subject import Mapping, Op, Partitioning, Subject
from hilaws.errors import tried
from hilaws.execute.calls import Call
from hilaws.execute.graphs import Graph
from hilaws.execute.hivalues import is_hi, is_hi_type
from hilaws.execute.parts import blank
from hilaws.generate.cases import Case
from hilaws.laws.base_trial import BaseTrial
from hilaws.laws.checks import Check, OpCheck
from hilaws.programs.checks import ProgramCheck
from hilaws.programs.specs import Spec, single_nodes


@lru_cache(maxsize=64)
def control(style: Style | None, dtype: DTypeLike = "float32") -> Subject:
    """The control in this style, or with none, a subject whose values are plain arrays."""
    make: Function = partial(box, style=style) if style else lambda x: x
    view: Function = unbox if style else lambda x: x
    if style == Style():
        make = box  # which users' own declarations name

    def scale_rows(value: Value, factors: jax.Array) -> Value:
        return make(view(value) * factors[:, None])

    spec = partial(BoxP, hi_tangents=bool(style and style.hi_tangents))
    return Subject(
        "control",
        make=make,
        view=view,
        ops=[
            Op(make, Dense("... n", dtype), model=lambda x: x, name="box"),
            Op(view, Hi("... n"), model=lambda x: x, name="unbox"),
            Op(
                scale_rows,
                Hi("m n"),
                Dense("m", dtype),
                model=lambda x, factors: x * factors[:, None],
            ),
        ],
        mapping=Mapping(BoxSpec, axes=(0, 1)),
        partitioning=Partitioning(spec, split="... m n"),
    )


CONTROL = control(Style())


def styles_for(graph: Graph) -> list[Style]:
    """The styles in which the control looks to JAX like the graph's first hi type."""
    types = tried(lambda: jax.tree.leaves([(call.types, call.hi_types) for call in graph.calls]))
    if types is None:  # the op can't even be traced, which the control can
        return []
    styles = tried(lambda: _styles_like(next(filter(is_hi_type, types)))) or [Style()]
    # A type can hold others, which have attributes of their own.
    holder = replace(styles[-1], attributes=ARRAY_ATTRIBUTES, value_attributes=ARRAY_ATTRIBUTES)
    return list(dict.fromkeys([*styles, holder]))


def _styles_like(ty: Type) -> list[Style]:
    value = blank(ty)
    of_type, of_value = (tuple(a for a in ARRAY_ATTRIBUTES if hasattr(x, a)) for x in (ty, value))
    alike = Style(of_type, of_value, hi_tangents=is_hi_type(tried(ty.to_tangent_aval)))
    return [alike, replace(alike, hi_residuals=True)]


def restated(check: Check, trial: BaseTrial, style: Style | None) -> Iterator[tuple[Check, Case]]:
    """The same case on the control: a program on each of its ops, or a law on a like op."""
    subject = control(style)
    if isinstance(check, ProgramCheck):
        for node in single_nodes(subject)[::-1]:
            spec = replace(Spec.of(trial.case), nodes=(node,))
            yield replace(check, subject=subject), spec.put_in(trial.case)
    elif isinstance(check, OpCheck) and check.is_generic:
        subject = _with_an_op_like(trial.graph.calls[0], subject)
        yield replace(check, subject=subject, op=subject.ops[0]), replace(trial.case, values={})


def _with_an_op_like(call: Call, stand_in: Subject) -> Subject:
    """The stand-in with one op, which has the call's operands and so takes the same cases."""
    subject, op = call.op.subject, call.op.declared
    make, view = stand_in.make, stand_in.view
    assert make and view
    firsts = [
        next((i for i in x.indices if not isinstance(call.op.arrays[i], Key)), None)
        for x in call.op.operands
    ]
    sides = [call.op.sides[i] for i in firsts if i is not None]
    holds_hi = bool(call.hi_types) and not call.op.takes_hi and call.op.on_arrays
    returns_hi = any(map(is_hi_type, jax.tree.leaves(call.types[1])))

    def maker(original: Op) -> Op:
        at = [isinstance(x, Dense) and not isinstance(x, Key) for x in original.operands].index(
            True
        )
        return _like(original, lambda *xs, **_: make(_real(xs[at])), lambda *xs, **_: _real(xs[at]))

    def arrays(arguments: Sequence[Pytree]) -> list[Pytree]:
        pairs = zip(arguments, op.operands)
        return [
            x[...] if isinstance(y, Ref) else x for x, y in pairs if not isinstance(y, Static | Key)
        ]

    def refs(arguments: Sequence[Pytree]) -> list[Pytree]:
        return [x for x, spec in zip(arguments, op.operands) if isinstance(spec, Ref)]

    def product(*arguments: Value, **_: object) -> Value:
        dense = [view(x) if is_hi(x) else _real(x) for x in arrays(arguments)]
        result = combined(jnp, [view(make(x)) for x in dense] if holds_hi else dense)
        for ref in refs(arguments):
            ref[...] = ref[...] + ref[...]
        return make(result) if returns_hi else result

    def model(*arguments: Stack, **_: object) -> Pytree:
        return combined(np, [_real(x) for x in arrays(arguments)]), [2 * x for x in refs(arguments)]

    def combined(numpy: ModuleType, dense: list[Pytree]) -> Pytree:
        """With an array op on each operand, as in most ops."""
        if subject.given:  # whose axes have no names, and may be many
            total = sum(numpy.sin(2 * x).sum() for x in dense)
            return numpy.sin(total) * dense[0]
        return numpy.einsum(_formula(sides), *(2 * x for x in dense))

    like = _like(op, product, model)
    like.operands = tuple(
        Hi(*x.arrays, make=maker(subject.maker(x)), **x.statics) if isinstance(x, Hi) else x
        for x in op.operands
    )
    return replace(
        stand_in,
        make=subject.make and maker(subject.maker(Hi())),  # type: ignore[arg-type]
        ops=[like],
        mapping=subject.mapping and Mapping(BoxSpec, subject.mapping.axes),
        # The case says which dimensions are sharded.
        partitioning=stand_in.partitioning and Partitioning(stand_in.partitioning.spec),
    )


def _like(op: Op, fn: Function, model: Function) -> Op:
    like = copy.copy(op)
    like.fn, like.model = fn, model
    like.straight_through, like.unbiased, like.error, like.tolerance = False, False, None, None
    return like


def _real(x: Pytree) -> Pytree:
    """In float32 if it is no wider, so that a model overflows where the control does."""
    return x.real if x.real.dtype == np.float64 else x.real.astype(np.float32)


def _formula(operands: list[tuple[shapes.Side, ...]]) -> str:
    """An einsum that keeps every named dimension, so the result depends on each of them."""
    letters: dict[shapes.Side, str] = {}
    inputs = [
        "".join(letters.setdefault(side, string.ascii_letters[len(letters)]) for side in sides)
        for sides in operands
    ]
    kept = {side.name: letter for side, letter in reversed(letters.items()) if side.name}
    return f"{','.join(inputs)}->{''.join(sorted(kept.values()))}"
