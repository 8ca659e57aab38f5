"""An op with its sizes and static parameters chosen: the pieces that programs are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import jax
from jax.sharding import PartitionSpec

from hilaws._jax import Jaxpr, ShapedArray, Type, equations, has_own, primitive_of, x64_if
from hilaws.arrays import Arrays, Function, Pytree, Value
from hilaws.declare import shapes
from hilaws.declare.law import Sharded
from hilaws.declare.operands import Dense, Key, Static, asked_for
from hilaws.declare.resolving import Choices, Operand, ResolvedOp
from hilaws.declare.subject import Op
from hilaws.errors import SetupError, tried
from hilaws.execute.hivalues import is_hi, is_hi_type
from hilaws.execute.parts import parts_of
from hilaws.generate.cases import Case


@dataclass(frozen=True, eq=False)
class Call:
    """Every program is `arrays -> operands -> result -> viewed leaves`, or a rewrite of it."""

    op: ResolvedOp
    sizes: shapes.Sizes
    choices: Choices

    def __repr__(self) -> str:
        return f"{self.op.declared.name} with sizes {self.sizes} and choices {self.choices}"

    def operands(self, arrays: Arrays) -> list[Value]:
        return [build(*arrays[span]) for build, span in self.builders]

    def view(self, tree: Pytree) -> Pytree:
        return jax.tree.map(lambda x: self.viewer(x) if is_hi(x) else x, tree)

    @property
    def viewer(self) -> Function:
        return self.op.subject.view or parts_of

    def viewed(self, *operands: Value) -> list[jax.Array]:
        """The leaves of the result's view."""
        return jax.tree.leaves(self.view(self.apply(*operands)))

    def plain(self, arrays: Arrays) -> list[jax.Array]:
        return self.viewed(*self.operands(arrays))

    def applied(self, arrays: Arrays) -> tuple[list[Value], Pytree]:
        operands = self.operands(arrays)
        return operands, self.apply(*operands)

    def values(self, arrays: Arrays) -> tuple[list[Value], Pytree]:
        """The hi operands and the result."""
        operands, result = self.applied(arrays)
        return [operands[i] for i in self.made], result

    def observed(self, arrays: Arrays) -> Pytree:
        """What a model needs: the views of the hi operands, and of the result."""
        return self.view(self.values(arrays))

    def operand_views(self, arrays: Arrays) -> list[Pytree]:
        """The first half of `observed`. Most ops have it in common with their maker."""
        operands = self.operands(arrays)
        return self.view([operands[i] for i in self.made])

    def enter(self, arrays: Arrays) -> list[Value]:
        """The first half of `plain`, cut where there are hi values."""
        operands = self.operands(arrays)
        return operands if self.made else [self.apply(*operands)]

    def leave(self, state: Sequence[Value]) -> list[jax.Array]:
        """The second half of `plain`."""
        return self.viewed(*state) if self.made else jax.tree.leaves(self.view(state))

    @property
    def made(self) -> list[int]:
        """Which of the operands come from a maker."""
        return [i for i, operand in enumerate(self.op.operands) if operand.maker]

    @cached_property
    def raw(self) -> Function:
        """The op, with its static parameters filled in."""
        op = self.op.declared
        return self._bound(op, op.statics, self.sizes)

    @cached_property
    def apply(self) -> Function:
        """`raw`, on values alone: a ref goes in as its contents, and comes out as a result."""
        return _with_refs(self.raw, self.op.refs) if self.op.refs else self.raw

    @cached_property
    def builders(self) -> list[tuple[Function, slice]]:
        return [
            (
                self._bound(x.maker, dict(x.statics), self._sizes_for(x)) if x.maker else _itself,
                x.span,
            )
            for x in self.op.operands
        ]

    def _sizes_for(self, operand: Operand) -> shapes.Sizes:
        """The call's, and over them those of the operand's maker, in its own names."""
        own = self.op.made_with(operand, self.sizes) if operand.maker else None
        return {**self.sizes, **(own or {})}

    @cached_property
    def model(self) -> Function:
        assert self.op.declared.model
        return self.like_a_model(self.op.declared.model)

    def like_a_model(self, f: Function) -> Function:
        """The op's model or error bound, with the static parameters that it asks for."""
        offered = self.op.named(self.choices, self.sizes, for_model=True)
        return self._modelled(f, self.op.declared, offered, self.sizes)

    def maker_model(self, index: int) -> Function:
        """A maker knows nothing of the op that takes its value."""
        operand = self.op.operands[index]
        maker, sizes = operand.maker, self._sizes_for(operand)
        assert maker and maker.model
        offered = self.op.named_for(operand, self.choices, sizes, for_model=True)
        return self._modelled(maker.model, maker, offered, sizes)

    def _modelled(
        self, f: Function, op: Op, offered: dict[str, object], sizes: shapes.Sizes
    ) -> Function:
        fixed = {i: x.value(self._choice(x), sizes, True) for i, x in _positional_statics(op)}
        return _fill(f, fixed, asked_for(f, offered, len(op.operands)))

    def _bound(self, op: Op, statics: dict[str, Static], sizes: shapes.Sizes) -> Function:
        fixed = {i: x.value(self._choice(x), sizes) for i, x in _positional_statics(op)}
        keys = [i for i, x in enumerate(op.operands) if isinstance(x, Key)]
        f = _with_keys(op.fn, keys) if keys else op.fn
        return _fill(f, fixed, {k: x.value(self._choice(x), sizes) for k, x in statics.items()})

    def _choice(self, static: Static) -> int:
        return self.choices[list(self.op.statics).index(static)]

    @cached_property
    def shapes(self) -> list[shapes.Shape]:
        return [shapes.fill(array.shape, self.sizes) for array in self.op.arrays]

    def bounded(self) -> list[Dense]:
        """The arrays' declarations, with each bound that names a dimension filled in."""
        found = []
        for operand in self.op.operands:
            sizes = self._sizes_for(operand)
            for spec in operand.arrays:
                if isinstance(spec.high, str) and spec.high not in sizes:
                    raise SetupError(f"{self.op.declared.name} has no dimension {spec.high!r}")
                found.append(
                    replace(spec, high=sizes[spec.high]) if isinstance(spec.high, str) else spec
                )
        return found

    def specs(self, sharded: Sharded, batch: Sequence[str] = ()) -> list[PartitionSpec]:
        """How each array is laid out, given the mesh axes of some dimensions."""
        found = []
        for i, sides in enumerate(self.op.sides):
            names = [side.name or shapes.place(i, axis) for axis, side in enumerate(sides)]
            own = [side.mesh_axes or sharded.get(name, ()) for side, name in zip(sides, names)]
            found.append(partition_spec([*(sharded.get(name, ()) for name in batch), *own]))
        return found

    @property
    def array_types(self) -> list[jax.ShapeDtypeStruct]:
        return list(map(jax.ShapeDtypeStruct, self.shapes, (a.dtype for a in self.op.arrays)))

    def traced(self, f: Function) -> Pytree:
        """The pytree of types that `f` returns on unsharded arrays."""
        with x64_if(self.op.x64):
            traced = jax.jit(lambda *xs: f(xs)).trace(*self.array_types)
        return jax.tree.unflatten(traced.out_tree, traced.jaxpr.out_avals)

    @cached_property
    def views(self) -> Pytree:
        """The types of what `observed` returns."""
        return self.traced(self.observed)

    @property
    def result_view(self) -> Pytree:
        """The pytree of types of the result's view."""
        return self.views[1]

    def view_of_operand(self, operand: int) -> Pytree:
        return self.views[0][self.made.index(operand)]

    @property
    def result_leaves(self) -> list[ShapedArray]:
        """The types of what `plain` returns."""
        return jax.tree.leaves(self.result_view)

    @cached_property
    def types(self) -> tuple[list[Type], Pytree]:
        """The types of the operands, and of the result."""
        return self.traced(self.applied)

    @cached_property
    def _jaxpr(self) -> Jaxpr:
        with x64_if(self.op.x64):
            return jax.make_jaxpr(self.applied)(self.array_types).jaxpr

    @cached_property
    def hi_types(self) -> list[Type]:
        """Those of its operands and results, and of the values that it makes on the way."""
        variables = [*self._jaxpr.outvars, *(x for y in equations(self._jaxpr) for x in y.outvars)]
        return [x.aval for x in variables if is_hi_type(x.aval)]

    def has_rule(self, hook: str) -> bool:
        """Whether one of its primitives has its own `hook`."""
        return any(has_own(primitive_of(x), hook) for x in equations(self._jaxpr))

    def contracted(self) -> list[str]:
        """The dimensions that the result's shapes don't depend on."""
        sizes, own = dict(self.sizes), [x.shape for x in self.result_leaves]
        doubled = {dim: sizes | {dim: 2 * sizes[dim]} for dim in self.op.dims}
        calls = {
            dim: call_of(self.op, tuple(x.items()), self.choices) for dim, x in doubled.items()
        }
        leaves = {
            dim: tried(partial(getattr, call, "result_leaves")) for dim, call in calls.items()
        }
        return [dim for dim, found in leaves.items() if found and [x.shape for x in found] == own]


@lru_cache(maxsize=256)
def call_of(op: ResolvedOp, sizes: tuple[tuple[str, int], ...], choices: Choices) -> Call:
    """The one Call of a signature, which keeps what has been traced of it."""
    return Call(op, dict(sizes), choices)


def call_for(op: ResolvedOp, case: Case) -> Call:
    return call_of(op, tuple((dim, case.sizes[dim]) for dim in op.dims), case.choices)


def partition_spec(axes: Sequence[Sequence[str]]) -> PartitionSpec:
    return PartitionSpec(*(on[0] if len(on) == 1 else tuple(on) or None for on in axes))


def _itself(x: Value) -> Value:
    return x


def _with_keys(f: Function, positions: list[int]) -> Function:
    def with_keys(*args: Pytree, **statics: object) -> Pytree:
        wrap = partial(jax.random.wrap_key_data, impl="threefry2x32")
        return f(*(wrap(x) if i in positions else x for i, x in enumerate(args)), **statics)

    return with_keys


def _with_refs(f: Function, positions: list[int]) -> Function:
    def with_refs(*operands: Pytree) -> Pytree:
        args = [jax.new_ref(x) if i in positions else x for i, x in enumerate(operands)]
        return f(*args), [args[i][...] for i in positions]

    return with_refs


def _positional_statics(op: Op) -> list[tuple[int, Static]]:
    return [(i, x) for i, x in enumerate(op.operands) if isinstance(x, Static)]


def _fill(f: Function, fixed: dict[int, object], keywords: dict[str, object]) -> Function:
    if not fixed:
        return partial(f, **keywords) if keywords else f

    def with_statics(*operands: Value) -> Pytree:
        arguments = list(operands)
        for position, value in fixed.items():
            arguments.insert(position, value)
        return f(*arguments, **keywords)

    with_statics.func = f  # type: ignore[attr-defined]  # as on a partial, for messages
    return with_statics
