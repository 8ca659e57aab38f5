"""vmap: mapping an op equals looping over the examples."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp

from hilaws import _jax
from hilaws.calls import Arrays
from hilaws.derivatives import in_mode
from hilaws.hivalues import expect, lo_types
from hilaws.laws._variants import in_modes
from hilaws.mapping import mapped, spec_for, stacker, varies
from hilaws.outline import Outline
from hilaws.registry import Variants, law
from hilaws.trial import Trial

RANKS = "inc_rank and dec_rank"
MAX_MIXES = 24


def _legal(op: Outline) -> list[list[int]]:
    """The axes on which each operand can be batched."""
    declared = op.subject.mapping.axes if op.subject.mapping else ()
    ranks = [min(len(op.sides[i]) for i in operand.indices) for operand in op.operands]
    return [
        [axis for axis in range(rank + 1) if not operand.maker or axis in declared]
        for operand, rank in zip(op.operands, ranks, strict=True)
    ]


def _mixes(op: Outline, legal: list[list[int]]) -> Variants:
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
    return [{"batch": 1, "axes": list(m)} for m in dict.fromkeys(mixes) if set(m) != {None}]


def every_axis(op: Outline) -> Variants:
    return _mixes(op, _legal(op))


def leading_mixes(op: Outline) -> Variants:
    return _mixes(op, [axes[:1] for axes in _legal(op)])


def _ends(op: Outline) -> Variants:
    """All operands on their first legal axes, and all on their last."""
    ends = [[axes[i] if axes else None for axes in _legal(op)] for i in (0, -1)]
    return [{"batch": 1, "axes": axes} for i, axes in enumerate(ends) if axes not in ends[:i]]


@law("vmap", hook=RANKS, variants=_ends, effort="thorough", eager=False, foundation=True)
def rank_rules_are_inverse(t: Trial) -> None:
    """`inc_rank` gives the type of a stack, and `dec_rank` takes it back to an example's."""
    stack, specs = stacker(t.call, t.variant["axes"])
    size, example = t.batch[0], t.call.operands

    def traced(arrays: Arrays) -> None:
        for one, many, spec in zip(example([x[0] for x in arrays]), stack(arrays), specs):
            one, many = jax.typeof(one), jax.typeof(many)
            if isinstance(one, _jax.HiType) and spec is not None:
                expect(one.inc_rank(size, spec), many, f"inc_rank of {one.str_short()}")
                expect(many.dec_rank(size, spec), one, f"dec_rank of {many.str_short()}")
                expect(lo_types(one.inc_rank(size, spec)), lo_types(many), "lo_ty after inc_rank")

    t.holds_once(lambda arrays: jax.make_jaxpr(traced)(arrays))


@law("vmap", hook="batch", variants=every_axis, effort="thorough", foundation=True)
def equals_the_loop(t: Trial) -> None:
    """vmap equals the loop, on every legal axis and for every mix of batched operands."""
    t.equals_plain(mapped(t.call, t.variant["axes"]), varies(t.variant["axes"]))


@law("vmap", hook="the spec that batch returns", variants=lambda op: _ends(op)[:1], effort="light")
def returns_a_stack(t: Trial) -> None:
    """A hi result leaves vmap as one value, whose view is the stack of the examples' views."""
    stack, specs = stacker(t.call, t.variant["axes"])
    out_axes = jax.tree.map(lambda ty: spec_for(t.call, ty, 0), t.call.types[1])

    def program(arrays: Arrays) -> Any:
        size = len(arrays[0])
        results = jax.vmap(t.call.apply, specs, out_axes, axis_size=size)(*stack(arrays))
        return jax.tree.leaves(jax.vmap(t.call.view, (out_axes,), axis_size=size)(results))

    t.equals_plain(program, varies(t.variant["axes"]))


@law(
    "vmap",
    hook="batch, with no batched operand",
    variants=lambda op: [{"batch": 1}],
    effort="light",
)
def ignores_unbatched_calls(t: Trial) -> None:
    """Inside vmap, a call with no batched operand gives what it gives outside."""

    def program(arrays: Arrays) -> Any:
        operands = t.call.operands([x[0] for x in arrays])
        each = jax.vmap(lambda _, *xs: t.call.viewed(*xs), (0, *[None] * len(operands)))
        return each(jnp.arange(len(arrays[0])), *operands)

    t.equals_plain(program, varies([None] * len(t.outline.operands)))


def _nestings(op: Outline) -> Variants:
    count = len(op.operands)
    whole = [[True, True]] * count
    crossed = [[[i == j, i != j] for j in range(count)] for i in range(count)] if count > 1 else []
    return [{"batch": 2, "varies": nesting} for nesting in [whole, *crossed[:3]]]


@law("vmap", hook="batch, on operands that it has batched already", variants=_nestings)
def nests(t: Trial) -> None:
    """vmap of vmap equals two loops, also when each maps other operands."""
    nesting, sizes = t.variant["varies"], t.batch
    each = [on for on, operand in zip(nesting, t.outline.operands) for _ in operand.arrays]

    def program(arrays: Arrays) -> Any:
        f: Any = t.call.plain
        for level in (1, 0):
            f = jax.vmap(f, ([0 if on[level] else None for on in each],), axis_size=sizes[level])
        return f([x[tuple(slice(None) if v else 0 for v in on)] for x, on in zip(arrays, each)])

    t.equals_plain(program, nesting)


@law("vmap", hook=RANKS, variants=_ends, effort="light")
def maps_a_jitted_function(t: Trial) -> None:
    """vmap of a jitted function with hi arguments equals the loop."""
    jitted = jax.jit(lambda *operands: t.call.viewed(*operands))
    t.equals_plain(mapped(t.call, t.variant["axes"], jitted), varies(t.variant["axes"]))


def _derivatives(op: Outline) -> Variants:
    mixes = leading_mixes(op)
    return [mode | mix for mode in in_modes(op, "grad") for mix in mixes] + [
        mode | mix for mode in in_modes(op, "jvp") for mix in _ends(op)[-1:]
    ]


@law(
    "vmap", hook="the derivative rules, on stacked operands", variants=_derivatives, effort="light"
)
def differentiates(t: Trial) -> None:
    """Derivatives of a vmap are those of the loop, summed for an unbatched operand."""
    t.equals_plain(mapped(t.call, t.variant["axes"]), varies(t.variant["axes"]))


@law(
    "vmap",
    hook="batch, inside the derivative rules",
    variants=lambda op: in_modes(op, "grad", "jvp", batch=1),
    effort="light",
)
def maps_derivatives(t: Trial) -> None:
    """vmap of grad, and of jvp, gives each example's own derivative."""
    each = in_mode(t.mode, t.call.plain, t.wrt)
    if t.mode == "grad":
        t.agree(lambda arrays, cotangents: jax.vmap(each)(arrays, cotangents), t.loop())
    else:
        t.agree(lambda arrays, tangents: jax.vmap(each)(arrays, tangents), t.loop())
