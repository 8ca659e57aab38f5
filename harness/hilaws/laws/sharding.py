"""Explicit sharding: types tell the truth about layout, and layout changes no value."""

from collections.abc import Sequence

import jax
from msgspec.structs import replace

from hilaws import _jax
from hilaws._jax import ShapedArray
from hilaws.arrays import Arrays, floats
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.declare.subject import Golden
from hilaws.execute.hivalues import hi_leaves, lo_types, mesh_axes
from hilaws.execute.layouts import array_specs, compiled_collectives
from hilaws.execute.mapping import mapped, varies
from hilaws.laws import goldens
from hilaws.laws.autodiff import tangent_types
from hilaws.laws.claims import expect
from hilaws.laws.lowering import check_types
from hilaws.laws.trial import Trial
from hilaws.laws.variants import grads_and_a_jvp, in_mode_of, layouts
from hilaws.laws.vmap import Mapped, leading_mixes, rank_rules

LAWS: list[Law] = []
law = collector("sharding", LAWS)
TYPING = "the sharding in out_aval and lo_ty"
SHAPES = ("distinct", "square", "ones")


@law(hook=TYPING, variants=layouts, shapes=SHAPES, effort="light", foundation=True)
def types_match_the_buffers(t: Trial) -> None:
    """The shardings in traced types are those of the arrays that `expand` really makes."""
    values = t.jit(t.call.values)

    def claim(arrays: Arrays) -> None:
        _jax.on_each_expansion(check_types, t.call.observed, arrays)
        traced = jax.make_jaxpr(lambda xs: t.call.values(xs))(arrays).out_avals
        for ty, value in zip(traced, jax.tree.leaves(values(arrays)), strict=True):
            parts = jax.typeof(value).lower_val(value)
            found = [part.sharding.shard_shape(part.shape) for part in parts]
            wanted = [aval.sharding.shard_shape(aval.shape) for aval in ty.lo_ty()]
            expect(found, wanted, f"shapes of the shards of {ty.str_short()}")

    t.holds_once(claim)


@law(hook="__eq__ of the type", variants=layouts, shapes=SHAPES[:1], eager=False)
def sharded_types_are_distinct(t: Trial) -> None:
    """A sharded value's type differs from that of the same value unsharded."""

    def claim(arrays: Arrays) -> None:
        whole = [jax.device_put(x, jax.P()) for x in arrays]
        types = [
            jax.make_jaxpr(lambda xs: t.call.values(xs))(xs).out_avals for xs in (arrays, whole)
        ]
        for a, b in zip(*types, strict=True):
            if lo_types(a) != lo_types(b):
                expect(a == b, False, f"equality of types with {lo_types(a)} and {lo_types(b)}")

    t.holds_once(claim)


@law(variants=layouts, shapes=SHAPES, values="tame")
def values_equal_unsharded(t: Trial) -> None:
    """On 1-D and 2-D meshes, an op gives the values that it gives on one device."""
    t.agree(t.call.plain, t.on_one_device(), mesh=t.mesh)


def _derivatives(op: ResolvedOp) -> Sequence[Variant]:
    return grads_and_a_jvp(op, layouts(op))


@law(hook="the derivative rules", variants=_derivatives, shapes=SHAPES, effort="light")
def gradients_equal_unsharded(t: Trial) -> None:
    """On 1-D and 2-D meshes, an op has the derivatives that it has on one device."""
    t.agree(t.derived(t.call.plain), t.on_one_device(), mesh=t.mesh)


@law(
    hook="to_tangent_aval and to_ct_aval",
    variants=lambda op: in_mode_of(op, "grad", layouts(op)) + in_mode_of(op, "jvp", layouts(op)),
    shapes=SHAPES[:1],
    eager=False,
)
def tangents_keep_the_sharding(t: Trial) -> None:
    """A sharded value's tangent type is sharded as its view is, and the rules give that type."""

    def axes(types: list[ShapedArray]) -> list[str]:
        return sorted(
            {axis for x in floats(types) for axis in jax.tree.leaves(tuple(x.sharding.spec))}
        )

    def traced(arrays: Arrays) -> None:
        for value in hi_leaves(t.call.values(arrays)):
            ty, view = jax.typeof(value), jax.tree.leaves(t.call.view(value))
            tangent = ty.to_tangent_aval() if t.mode == "jvp" else ty.to_ct_aval()
            if floats(tangent.lo_ty()):
                wanted = axes([jax.typeof(x) for x in view])
                lost = [axis for axis in wanted if axis not in axes(tangent.lo_ty())]
                expect(lost, [], f"mesh axes lost in the {t.mode} type for {ty.str_short()}")
        of_the_rules(arrays)

    of_the_rules = tangent_types(t)
    if t.call.hi_types or not t.op.tries("sharding"):  # JAX lets an array's tangent lie otherwise
        t.holds_while_tracing(traced)


def _split(op: ResolvedOp) -> Sequence[Variant]:
    return layouts(op, "split")


@law(hook=TYPING, variants=_split, shapes=SHAPES[:1], effort="light", eager=False)
def split_dimensions_stay_put(t: Trial) -> None:
    """Along a `split` dimension the result stays sharded, and nothing is communicated."""
    wanted = [mesh_axes(spec, len(spec)) for spec in array_specs(t.call, t.form)[1]]

    def claim(arrays: Arrays) -> None:
        traced = jax.jit(lambda *xs: t.call.plain(xs)).trace(*arrays)
        found = [mesh_axes(x.sharding.spec, x.ndim) for x in traced.jaxpr.out_avals]
        expect(found, wanted, "mesh axes for the axes of the result's view")
        expect(compiled_collectives(traced.lower().compile()), [], "collectives")

    t.holds_once(claim)


def _sharded_batch(op: ResolvedOp) -> Sequence[Variant]:
    mixes = leading_mixes(op)[: 1 if op.subject.given and op.subject.given.alike else None]
    return [Mapped(x.axes, batch=1, mesh={"i": 4}, sharded={"#0": ["i"]}) for x in mixes]


@law(hook="batch", needs=["vmap"], variants=_sharded_batch, shapes=SHAPES, effort="light")
def vmap_over_a_sharded_axis(t: Trial) -> None:
    """vmap over a sharded axis equals the loop."""
    axes = t.form_as(Mapped).axes
    t.agree(mapped(t.call, axes), t.loop(varies(axes)), mesh=t.mesh)


@law(
    hook="inc_rank and dec_rank",
    needs=["vmap"],
    variants=lambda op: [replace(x, batch=1) for x in layouts(op) if leading_mixes(op)],
    shapes=SHAPES[:1],
    eager=False,
)
def rank_rules_keep_shardings(t: Trial) -> None:
    """Stacking a sharded value, or taking one from a stack, keeps its sharding."""
    axes = leading_mixes(t.op)[0].axes
    stacked = mapped(t.call, axes)
    t.holds_while_tracing(rank_rules(t, axes, lo_types))
    t.holds_once(lambda arrays: _jax.on_each_expansion(check_types, stacked, arrays))


def _mesh(op: ResolvedOp) -> Sequence[Variant]:
    assert isinstance(op.declared, Golden)
    return [Variant(mesh=op.declared.mesh)]


@law(hook="the diff", over="goldens", variants=_mesh, shapes=SHAPES[:1], eager=False)
def matches_its_golden(t: Trial) -> None:
    """A named program has the types, collectives and jaxpr text that were accepted."""

    def claim(arrays: Arrays) -> None:
        t.text = goldens.render(t.call.apply, jax.jit(t.call.operands)(arrays))
        goldens.verify(t.op.subject, t.op.declared.name, t.text, t.accept)

    t.holds_once(claim)
