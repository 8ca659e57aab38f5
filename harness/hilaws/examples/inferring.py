"""A subject from one example call, so that every law can run on it with nothing declared."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hilaws import _jax
from hilaws._jax import is_hi_value, x64_if
from hilaws.arrays import Function, Pytree, Stack, Value, floats, widen
from hilaws.declare.operands import Dense, Example, Hi
from hilaws.declare.resolving import resolve
from hilaws.declare.subject import Given, Mapping, Op, Subject, Tolerance
from hilaws.errors import SetupError, tried
from hilaws.examples.arguments import (
    Arguments,
    is_key,
    kind_of,
    on_plain_arrays,
    on_the_host,
    restored,
)
from hilaws.execute.calls import Call
from hilaws.execute.hivalues import defines
from hilaws.execute.parts import from_parts, handle_types, lowered
from hilaws.generate import neighbours
from hilaws.oracles.precision import Precision
from hilaws.run import engine, reach
from hilaws.run.options import Options

NEIGHBOURS = 15
NEIGHBOUR_ELEMENTS = 2**22  # over all of them
MAX_VARIATIONS = 4


def from_example(
    fn: Function,
    /,
    *args: Pytree,
    model: Function | None = None,
    view: Function | None = None,
    straight_through: bool = False,
    error: Function | None = None,
    tolerance: Tolerance | None = None,
    unsupported: Collection[str] = (),
    ledger: Path | str | None = None,
    name: str | None = None,
    **kwargs: Pytree,
) -> Subject:
    """The subject that `check_op` checks: `fn`, near these arguments. Other keywords go to `fn`."""
    for option, hook in (("the first argument", fn), ("model=", model), ("error=", error)):
        if not callable(hook) and (hook is not None or hook is fn):
            raise SetupError(f"{option} must be a function, but got {hook!r}")
    name = name or name_of(fn)
    with engine.prepared(Options()), reach.apart():
        arguments = Arguments.of(args, kwargs)
        operands = [_operand(value, view) for value in arguments.operands]
        kinds = list(map(kind_of, arguments.operands))
        op = Op(
            on_plain_arrays(arguments.passed_to(fn), kinds, copying=False),
            *operands,
            name=name,
            model=model and arguments.passed_to(model),
            straight_through=straight_through,
            error=error and arguments.passed_to(error),
            tolerance=tolerance,
        )
        subject = Subject(
            name,
            ops=[op],
            view=view,
            mapping=Mapping(_leading_axis),
            unsupported=unsupported,
            ledger=ledger and Path(ledger).resolve(),
        )
        call = Call(resolve(subject, op, 0), {}, ())
        with x64_if(call.op.x64):
            results, donates = _first_call(op, arguments)
            if model and not view and any(map(is_hi_value, [*arguments.operands, *results])):
                raise SetupError(f"{name} takes or returns a hi value, so its model needs view=")
            op.fn = on_plain_arrays(arguments.passed_to(fn), kinds, copying=donates)
            _add_neighbours(call, arguments.elements)
            if not (model or tolerance):
                op.tolerance = _for_its_own_precision(call)
            others = (on_plain_arrays(f, kinds, False) for f in _variations(fn, arguments))
            variations = [f for f in others if _lowered(call, f) is not None]
    hi_values = list(filter(is_hi_value, arguments.operands))
    saved = {"name": name, "signature": arguments.signature}
    return replace(subject, given=Given(arguments.signature, hi_values, variations, saved=saved))


def name_of(fn: Function) -> str:
    while isinstance(fn, partial):
        fn = fn.func
    name = re.sub(r"\W", "", str(getattr(fn, "__name__", type(fn).__name__)))[:80]
    return "function" if name in ("", "lambda", "control") else name


def _leading_axis(axis: int, ty: Any) -> object:
    return ty.leading_axis_spec()


def _is_mappable(ty: Any) -> bool:
    """Whether a stack of values is the stacks of their parts, as scan takes it to be."""
    if not defines(ty, "leading_axis_spec"):
        return False
    stacked = tried(lambda: ty.inc_rank(2, ty.leading_axis_spec()).lo_ty()) or []
    grown = {x.ndim - part.ndim for x, part in zip(stacked, ty.lo_ty())}
    return grown != {0, 1}  # with anything else amiss, a law will say what


def _operand(value: Value, view: Function | None) -> Dense | Hi:
    if not is_hi_value(value):
        return Example.of(on_the_host(value)[None], role="part" if is_key(value) else "array")
    ty = jax.typeof(value)
    try:
        parts, mappable = lowered(value), _is_mappable(ty)
        given = [Example.of(on_the_host(x)[None], role="part", mappable=mappable) for x in parts]
    except Exception as error:
        raise SetupError(
            f"a {type(value).__name__} can't be lowered to arrays: {error!r}"
        ) from error
    handles = [
        Example.of(np.zeros((1, *x.shape), x.dtype), role="handle") for x in handle_types(ty)
    ]
    count, kinds = len(handles), list(map(kind_of, parts))

    def make(*arrays: jax.Array) -> Value:
        return from_parts(ty, arrays[:count], list(map(restored, arrays[count:], kinds)))

    seen = view and tried(lambda: jax.tree.map(np.asarray, view(value)))
    # Finite differences never move this operand, so its model needs only the right shapes.
    maker = Op(make, *handles, *given, model=lambda *arrays: seen)
    return Hi(*handles, *given, make=maker)


def _first_call(op: Op, arguments: Arguments) -> tuple[list[Value], bool]:
    """The results on the example as it was given, and whether the op donates its arrays."""
    copies = [x if is_hi_value(x) else jax.device_put(on_the_host(x)) for x in arguments.operands]
    try:
        results = jax.tree.leaves(jax.block_until_ready(op.fn(*copies)))
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
        raise SetupError(
            f"{op.name} can't take its example ({arguments.signature}): {said}"
        ) from error
    for x in results:
        if not (isinstance(x, jax.Array) or is_hi_value(x)):
            raise SetupError(f"{op.name} returns a {type(x).__name__}, which JAX can't trace")
    if not any(is_hi_value(x) or np.isfinite(widen(x)).any() for x in results):
        raise SetupError(
            f"{op.name} returns no finite number for its example, so nothing to compare"
        )
    return results, any(isinstance(x, jax.Array) and x.is_deleted() for x in copies)


def _add_neighbours(call: Call, elements: int) -> None:
    """Give each array the neighbours that the op takes eagerly, and with results as finite."""
    specs = [x for x in call.op.arrays if isinstance(x, Example)]
    example, rng = [x.values[0, ...] for x in specs], np.random.default_rng(0)
    structures = [
        neighbours.structure_of(x) if spec.role == "array" else neighbours.ENCODED
        for x, spec in zip(example, specs)
    ]

    def finite(arrays: list[Stack]) -> list[Stack] | None:
        results = tried(lambda: list(map(widen, call.plain(jax.device_put(arrays)))))  # type: ignore[arg-type]
        return results and list(map(np.isfinite, results))

    def near(ways: Sequence[bool | None]) -> list[Stack] | None:
        each = zip(example, structures, ways)
        arrays = [x if way is None else neighbours.neighbour(x, s, way, rng) for x, s, way in each]
        found = finite(arrays) if wanted else None
        same = found and all(
            a.shape == b.shape and np.all(a >= b) for a, b in zip(found, wanted or [])
        )
        return arrays if same else None

    def way_for(i: int) -> bool | None:
        alone = ([way if j == i else None for j in range(len(specs))] for way in (False, True))
        return next((ways[i] for ways in alone if near(ways) and near(ways)), None)

    wanted = finite(example)
    count = max(3, min(NEIGHBOURS, NEIGHBOUR_ELEMENTS // max(elements, 1)))
    found = list(filter(None, (near([False] * len(specs)) for _ in range(count))))
    if wanted and len(found) <= count // 2:
        ways = [way_for(i) for i in range(len(specs))]
        found = list(filter(None, (near(ways) for _ in range(count))))
    for spec, structure, *rows in zip(specs, structures, example, *found):
        spec.surround(np.stack(rows), structure.along, structure.is_mask)


def _lowered(call: Call, f: Function) -> _jax.Jaxpr | None:
    jitted = jax.jit(lambda arrays: f(*call.operands(arrays)))
    return tried(lambda: _jax.lo_jaxpr(jitted.trace(call.array_types)))


def _for_its_own_precision(call: Call) -> Tolerance | None:
    """Nothing says that the op shouldn't work in 16 bits. If it does, so may its rules."""
    if (jaxpr := _lowered(call, call.apply)) is None:
        return None
    computed = [x.aval for equation in _jax.equations(jaxpr) for x in equation.outvars]
    arrays = [x for x in computed if isinstance(x, _jax.ShapedArray)]
    halves = [x.dtype for x in floats(arrays) if x.dtype.itemsize == 2]
    ends: list[Any] = [*call.op.arrays, *(x.aval for x in jaxpr.outvars)]
    if not (halves and any(x.dtype.itemsize > 2 for x in floats(ends))):
        return None
    rounding = Precision.of(halves).rounding
    return Tolerance(rtol=rounding, grad_rtol=rounding)


def _variations(fn: Function, arguments: Arguments) -> Iterator[Function]:
    """With another number for one static argument, a primitive must not equal the first."""
    numbers = [(i, x) for i, x in enumerate(arguments.leaves) if type(x) in (bool, int, float)]
    for i, x in numbers[:MAX_VARIATIONS]:
        yield arguments.passed_to(fn, {i: not x if type(x) is bool else x + 1})
