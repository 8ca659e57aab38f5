"""An op with its sizes and static parameters chosen: the pieces that programs are made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
from jax.sharding import PartitionSpec

from hilaws import _jax, shapes
from hilaws.errors import SetupError, tried
from hilaws.hivalues import is_hi
from hilaws.operands import Dense, Static, asked_for
from hilaws.outline import Choices, Outline
from hilaws.places import is_own_primitive
from hilaws.subject import Op

Arrays = Sequence[Any]
Sharded = dict[str, list[str]]  # dimension: mesh axes


@dataclass(frozen=True, eq=False)
class Call:
    """Every program is `arrays -> operands -> result -> viewed leaves`, or a rewrite of it."""

    outline: Outline
    sizes: shapes.Sizes
    choices: Choices

    def operands(self, arrays: Arrays) -> list[Any]:
        return [build(*arrays[span]) for build, span in self.builders]

    def view(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: self.view_one(x) if is_hi(x) else x, tree)

    def viewed(self, *operands: Any) -> list[Any]:
        """The leaves of the result's view."""
        return jax.tree.leaves(self.view(self.apply(*operands)))

    def plain(self, arrays: Arrays) -> list[Any]:
        return self.viewed(*self.operands(arrays))

    def values(self, arrays: Arrays) -> tuple[list[Any], Any]:
        """The hi operands and the result."""
        operands = self.operands(arrays)
        return [x for x in operands if is_hi(x)], self.apply(*operands)

    def observed(self, arrays: Arrays) -> Any:
        """What a model needs: the views of the hi operands, and of the result."""
        return self.view(self.values(arrays))

    def operand_views(self, arrays: Arrays) -> list[Any]:
        """The first half of `observed`. Most ops have it in common with their maker."""
        return self.view([x for x in self.operands(arrays) if is_hi(x)])

    def enter(self, arrays: Arrays) -> list[Any]:
        """The first half of `plain`, cut where there are hi values."""
        operands = self.operands(arrays)
        return operands if self.takes_hi else [self.apply(*operands)]

    def leave(self, state: Sequence[Any]) -> list[Any]:
        """The second half of `plain`."""
        return self.viewed(*state) if self.takes_hi else jax.tree.leaves(self.view(state))

    @property
    def takes_hi(self) -> bool:
        return self.outline.takes_hi

    @property
    def view_one(self) -> Callable[[Any], Any]:
        return self.outline.subject.view

    @cached_property
    def apply(self) -> Callable[..., Any]:
        """The op, with its static parameters filled in."""
        op = self.outline.op
        return self._bound(op.fn, op, op.statics)

    @cached_property
    def builders(self) -> list[tuple[Callable[..., Any], slice]]:
        return [
            (self._bound(x.maker.fn, x.maker, dict(x.statics)) if x.maker else _itself, x.span)
            for x in self.outline.operands
        ]

    def for_model(self, f: Callable[..., Any], op: Op, statics: dict[str, Static]) -> Any:
        """A model or error bound of `op`, with the static parameters that it asks for."""
        if op is self.outline.op and statics is op.statics:
            offered = self.outline.named(self.choices, for_model=True)
        else:  # a maker knows nothing of the op that takes its value
            offered = self.outline.named_for(op, statics, self.choices, for_model=True)
        fixed = {i: x.model[self._choice(x)] for i, x in _positional_statics(op)}
        return _fill(f, fixed, asked_for(f, offered, len(op.operands)))

    def _bound(self, f: Callable[..., Any], op: Op, statics: dict[str, Static]) -> Any:
        fixed = {i: x.choices[self._choice(x)] for i, x in _positional_statics(op)}
        return _fill(f, fixed, {k: x.choices[self._choice(x)] for k, x in statics.items()})

    def _choice(self, static: Static) -> int:
        return self.choices[list(self.outline.statics).index(static)]

    @cached_property
    def shapes(self) -> list[shapes.Shape]:
        return [shapes.fill(array.shape, self.sizes) for array in self.outline.arrays]

    def bounded(self) -> list[Dense]:
        """The arrays' declarations, with each bound that names a dimension filled in."""
        found = []
        for operand in self.outline.operands:
            own = self.outline.made_with(operand, self.sizes) if operand.maker else None
            sizes = {**self.sizes, **(own or {})}
            for spec in operand.arrays:
                if isinstance(spec.high, str) and spec.high not in sizes:
                    raise SetupError(f"{self.outline.op.name} has no dimension {spec.high!r}")
                found.append(
                    replace(spec, high=sizes[spec.high]) if isinstance(spec.high, str) else spec
                )
        return found

    def specs(self, sharded: Sharded, batch: Sequence[str] = ()) -> list[PartitionSpec]:
        """How each array is laid out, given the mesh axes of some dimensions."""
        front = [shapes.Side(1, name) for name in batch]
        return [
            partition_spec([side.mesh_axes or sharded.get(side.name or "", ()) for side in axes])
            for axes in ([*front, *sides] for sides in self.outline.sides)
        ]

    @property
    def _arrays(self) -> list[jax.ShapeDtypeStruct]:
        return list(map(jax.ShapeDtypeStruct, self.shapes, (a.dtype for a in self.outline.arrays)))

    def traced(self, f: Callable[[Arrays], Any]) -> Any:
        """The pytree of types that `f` returns on unsharded arrays."""
        with self.outline.dtypes_enabled():
            traced = jax.jit(lambda *xs: f(xs)).trace(*self._arrays)
        return jax.tree.unflatten(traced.out_tree, traced.jaxpr.out_avals)

    @cached_property
    def views(self) -> Any:
        """The types of what `observed` returns."""
        return self.traced(self.observed)

    @property
    def result_view(self) -> Any:
        """The pytree of types of the result's view."""
        return self.views[1]

    def primitives(self) -> tuple[list[str], list[str]]:
        """The classes of the hi primitives that the op binds, and that `plain` does."""

        def bound(f: Callable[..., Any], types: Callable[[], Any]) -> list[str]:
            with self.outline.dtypes_enabled():
                traced = tried(lambda: jax.jit(lambda *xs: f(*xs)).trace(*types()))
            found = map(_jax.primitive_of, _jax.equations(traced.jaxpr)) if traced else ()
            classes = dict.fromkeys(type(x) for x in found if x is not None)
            return [cls.__name__ for cls in classes if is_own_primitive(cls)]

        return bound(self.apply, lambda: self.types[0]), bound(self.plain, lambda: [self._arrays])

    @property
    def result_leaves(self) -> list[Any]:
        """The types of what `plain` returns."""
        return jax.tree.leaves(self.result_view)

    @cached_property
    def types(self) -> tuple[list[Any], Any]:
        """The types of the operands, and of the result."""

        def both(arrays: Arrays) -> Any:
            operands = self.operands(arrays)
            return operands, self.apply(*operands)

        operands, result = self.traced(both)
        return operands, result


def partition_spec(axes: Sequence[Sequence[str]]) -> PartitionSpec:
    return PartitionSpec(*(on[0] if len(on) == 1 else tuple(on) or None for on in axes))


def _itself(x: Any) -> Any:
    return x


def _positional_statics(op: Op) -> list[tuple[int, Static]]:
    return [(i, x) for i, x in enumerate(op.operands) if isinstance(x, Static)]


def _fill(f: Callable[..., Any], fixed: dict[int, Any], keywords: dict[str, Any]) -> Any:
    if not fixed:
        return partial(f, **keywords) if keywords else f

    def with_statics(*operands: Any) -> Any:
        arguments = list(operands)
        for position, value in fixed.items():
            arguments.insert(position, value)
        return f(*arguments, **keywords)

    with_statics.func = f  # type: ignore[attr-defined]  # as on a partial, for messages
    return with_statics
