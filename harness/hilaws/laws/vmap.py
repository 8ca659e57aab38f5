"""vmap: mapping an op equals looping over the examples."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from hilaws.arrays import Arrays, Function, Pytree
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.execute.derivatives import linearized
from hilaws.execute.hivalues import is_hi_type, lo_types
from hilaws.execute.mapping import Axes, mapped, spec_for, stacker, varies
from hilaws.laws.claims import expect
from hilaws.laws.trial import Trial
from hilaws.laws.variants import WITH_LONG_AXES, a_few, both_modes, in_mode_of, is_swept

LAWS: list[Law] = []
law = collector("vmap", LAWS)
RANKS = "inc_rank and dec_rank"
MAX_MIXES = 24


class Mapped(Variant, frozen=True):
    axes: list[int | None]  # for each operand


class Nested(Variant, frozen=True):
    varies: list[list[bool]]  # for each operand, along the outer axis and the inner


def _legal(op: ResolvedOp) -> list[list[int]]:
    """The axes on which each operand can be batched."""
    declared = op.subject.mapping.axes if op.subject.mapping else ()
    ranks = [min(len(op.sides[i]) for i in operand.indices) for operand in op.operands]
    return [
        [axis for axis in range(rank + 1) if not operand.maker or axis in declared]
        * operand.is_mappable
        for operand, rank in zip(op.operands, ranks, strict=True)
    ]


def _mixes(op: ResolvedOp, legal: list[list[int]]) -> list[Mapped]:
    """Every choice of axes, or if those are many, each operand's against the others'."""
    choices: list[list[int | None]] = [[*axes, None] for axes in legal]
    mixes = list(itertools.islice(itertools.product(*choices), MAX_MIXES + 1))
    if len(mixes) > MAX_MIXES:
        mixes = [
            tuple(axis if j == i else others[rest] for j, others in enumerate(choices))
            for rest in (0, -1)
            for i, own in enumerate(choices)
            for axis in own
        ]
    return a_few([Mapped(list(m), batch=1) for m in dict.fromkeys(mixes) if set(m) != {None}])


def every_axis(op: ResolvedOp) -> list[Mapped]:
    return _mixes(op, _legal(op))


def leading_mixes(op: ResolvedOp) -> list[Mapped]:
    return _mixes(op, [axes[:1] for axes in _legal(op)])


def _ends(op: ResolvedOp) -> list[Mapped]:
    """All operands on their first legal axes, and all on their last."""
    ends = [[axes[i] if axes else None for axes in _legal(op)] for i in (0, -1)]
    ends = [axes for i, axes in enumerate(ends) if axes not in ends[:i] and set(axes) != {None}]
    return [Mapped(axes, batch=1) for axes in ends]


def rank_rules(t: Trial, axes: Axes, same: Function) -> Function:
    """A claim that each type's rank rules lead between an example and a stack, as `same` sees."""
    stack, specs = stacker(t.call, axes)

    def claim(arrays: Arrays) -> None:
        for one, many, spec in zip(t.call.operands([x[0] for x in arrays]), stack(arrays), specs):
            one, many, size = jax.typeof(one), jax.typeof(many), len(arrays[0])
            if is_hi_type(one) and spec is not None:
                expect(same(one.inc_rank(size, spec)), same(many), f"inc_rank of {one.str_short()}")
                expect(
                    same(many.dec_rank(size, spec)), same(one), f"dec_rank of {many.str_short()}"
                )

    return claim


@law(hook=RANKS, variants=_ends, effort="thorough", eager=False, foundation=True)
def rank_rules_are_inverse(t: Trial) -> None:
    """`inc_rank` gives the type of a stack, and `dec_rank` takes it back to an example's."""
    t.holds_while_tracing(rank_rules(t, t.form_as(Mapped).axes, lambda ty: (ty, lo_types(ty))))


@law(hook="batch", variants=every_axis, effort="thorough", shapes=WITH_LONG_AXES, foundation=True)
def equals_the_loop(t: Trial) -> None:
    """vmap equals the loop, on every legal axis and for every mix of batched operands."""
    axes = t.form_as(Mapped).axes
    t.agree(mapped(t.call, axes), t.loop(varies(axes)))


def _declared_axis(op: ResolvedOp) -> list[Mapped]:
    """Only a declaration says which spec a result has."""
    return [] if op.subject.given else _ends(op)[:1]


@law(hook="the spec that batch returns", variants=_declared_axis, effort="light")
def returns_a_stack(t: Trial) -> None:
    """A hi result leaves vmap as one value, whose view is the stack of the examples' views."""
    stack, specs = stacker(t.call, t.form_as(Mapped).axes)
    out_axes = jax.tree.map(lambda ty: spec_for(t.call, ty, 0), t.call.types[1])

    def program(arrays: Arrays) -> Pytree:
        size = len(arrays[0])
        results = jax.vmap(t.call.apply, specs, out_axes, axis_size=size)(*stack(arrays))
        return jax.tree.leaves(jax.vmap(t.call.view, (out_axes,), axis_size=size)(results))

    t.equals_plain(program, varies(t.form_as(Mapped).axes))


@law(hook="batch, with no batched operand", variants=lambda op: [Variant(batch=1)], effort="light")
def ignores_unbatched_calls(t: Trial) -> None:
    """Inside vmap, a call with no batched operand gives what it gives outside."""

    def program(arrays: Arrays) -> Pytree:
        operands = t.call.operands([x[0] for x in arrays])
        each = jax.vmap(lambda _, *xs: t.call.viewed(*xs), (0, *[None] * len(operands)))
        return each(jnp.arange(len(arrays[0])), *operands)

    t.equals_plain(program, varies([None] * len(t.op.operands)))


class Named(Mapped, frozen=True):
    option: str


def _names(op: ResolvedOp) -> Sequence[Variant]:
    options = "axis_name", "spmd_axis_name"
    return [Named(x.axes, option, batch=1) for x in leading_mixes(op)[-1:] for option in options]


@law(
    hook="batch, and what it does with axis_data",
    variants=_names,
    shapes=["distinct"],
    effort="light",
    eager=False,
)
def takes_a_named_axis(t: Trial) -> None:
    """vmap with an `axis_name`, or an `spmd_axis_name`, equals the loop."""
    form = t.form_as(Named)
    t.agree(mapped(t.call, form.axes, None, **{form.option: "examples"}), t.loop(varies(form.axes)))


@law(
    hook="batch",
    needs=["empty"],
    variants=_declared_axis,
    shapes=["distinct"],
    effort="light",
    eager=False,
)
def maps_no_examples(t: Trial) -> None:
    """vmap over an empty axis gives empty results."""
    program = mapped(t.call, t.form_as(Mapped).axes)
    wanted = [(0, *leaf.shape) for leaf in t.call.result_leaves]

    def claim(arrays: Arrays) -> None:
        lowered = jax.jit(program).lower([x[:0] for x in arrays])
        expect([x.shape for x in lowered.out_info], wanted, "shapes for no examples")

    t.holds_once(claim)


def _nestings(op: ResolvedOp) -> Sequence[Variant]:
    count = len(op.operands)
    whole = [[True, True]] * count
    crossed = [[[i == j, i != j] for j in range(count)] for i in range(count)] if count > 1 else []
    nestings = [
        [[on and x.is_mappable for on in levels] for levels, x in zip(nesting, op.operands)]
        for nesting in [whole, *crossed[:3]]
    ]
    return [Nested(x, batch=2) for x in nestings if all(map(any, zip(*x)))]


@law(hook="batch, on operands that it has batched already", variants=_nestings)
def nests(t: Trial) -> None:
    """vmap of vmap equals two loops, also when each maps other operands."""
    nesting, sizes = t.form_as(Nested).varies, t.batch
    each = [on for on, operand in zip(nesting, t.op.operands) for _ in operand.arrays]

    def program(arrays: Arrays) -> Pytree:
        f: Function = t.call.plain
        for level in (1, 0):
            f = jax.vmap(f, ([0 if on[level] else None for on in each],), axis_size=sizes[level])
        return f([x[tuple(slice(None) if v else 0 for v in on)] for x, on in zip(arrays, each)])

    t.equals_plain(program, nesting)


@law(hook=RANKS, variants=_ends, effort="light")
def maps_a_jitted_function(t: Trial) -> None:
    """vmap of a jitted function with hi arguments equals the loop."""
    jitted = jax.jit(lambda *operands: t.call.viewed(*operands))
    axes = t.form_as(Mapped).axes
    t.agree(mapped(t.call, axes, jitted), t.loop(varies(axes)))


def _derivatives(op: ResolvedOp) -> Sequence[Variant]:
    return in_mode_of(op, "grad", leading_mixes(op)) + in_mode_of(op, "jvp", _ends(op)[-1:])


@law(hook="the derivative rules, on stacked operands", variants=_derivatives, effort="light")
def differentiates(t: Trial) -> None:
    """Derivatives of a vmap are those of the loop, summed for an unbatched operand."""
    axes = t.form_as(Mapped).axes
    t.agree(t.derived(mapped(t.call, axes)), t.loop(varies(axes)))


@law(
    hook="lin and linearized, on stacked operands",
    needs=["linearize"],
    variants=lambda op: in_mode_of(op, "jvp", _ends(op)[:1]) * (not is_swept(op)),
    effort="light",
)
def linearizes(t: Trial) -> None:
    """The linear map of a vmap gives the tangents of the loop."""
    axes = t.form_as(Mapped).axes
    t.agree(linearized(mapped(t.call, axes), t.wrt), t.loop(varies(axes)))


@law(
    hook="batch, inside the derivative rules",
    variants=lambda op: both_modes(op, batch=1) * all(x.is_mappable for x in op.operands),
    effort="light",
)
def maps_derivatives(t: Trial) -> None:
    """vmap of grad, and of jvp, gives each example's own derivative."""
    each = t.derived(t.call.plain)
    if t.mode == "grad":
        t.agree(lambda arrays, cotangents: jax.vmap(each)(arrays, cotangents), t.loop())
    else:
        t.agree(lambda arrays, tangents: jax.vmap(each)(arrays, tangents), t.loop())
