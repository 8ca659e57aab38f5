"""shard_map: working shard by shard equals working on the whole."""

from collections.abc import Callable, Sequence
from typing import Literal

import jax

from hilaws import _jax
from hilaws._jax import Type
from hilaws.arrays import Arrays, Function, Pytree
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.execute.hivalues import describe, is_hi_type, lo_types, mesh_axes
from hilaws.execute.layouts import array_specs, shard_map_specs
from hilaws.laws.claims import expect
from hilaws.laws.lowering import check_types
from hilaws.laws.trial import Trial
from hilaws.laws.variants import grads_and_a_jvp, layouts

LAWS: list[Law] = []
law = collector("shard_map", LAWS)
SHAPES = ("distinct", "square", "ones")
SPECS = "shard, unshard and the HiPspec"


class Sharing(Variant, frozen=True):
    crossing: Literal["hi", "arrays"]  # what goes into the shard_map


def _with(layout: Variant, crossing: Literal["hi", "arrays"]) -> Sharing:
    return Sharing(crossing, mesh=layout.mesh, sharded=layout.sharded)


def splits(op: ResolvedOp) -> Sequence[Variant]:
    return layouts(op, "split across")


def per_shard(t: Trial, jit: bool = True) -> Function:
    """The op inside shard_map, with hi values crossing into it or made inside it."""
    inside = t.form_as(Sharing).crossing == "arrays"
    body = t.call.plain if inside else t.call.apply
    in_specs, out_specs = (array_specs if inside else shard_map_specs)(t.call, t.form)

    def program(arrays: Arrays) -> Pytree:
        f = jax.shard_map(body, in_specs=in_specs, out_specs=out_specs)
        operands = [list(arrays)] if inside else t.call.operands(arrays)
        return jax.tree.leaves(t.call.view((jax.jit(f) if jit else f)(*operands)))

    return program


def crossings(op: ResolvedOp) -> list[Sharing]:
    each = splits(op)
    return [_with(x, "hi") for x in each] + [_with(x, "arrays") for x in each[:1]]


def for_each_hi_type(t: Trial, claim: Callable[[Type, Pytree, Function], None]) -> None:
    """Call `claim(type, spec, shard)` on the sharded hi operands and results, while tracing."""
    assert t.mesh
    specs, mesh = shard_map_specs(t.call, t.form), t.mesh.abstract_mesh

    def shard(ty: Type, spec: Pytree) -> Pytree:
        return _jax.shard(mesh, frozenset(mesh.axis_names), True, spec, ty)

    def traced(arrays: Arrays) -> None:
        values = jax.tree.leaves(t.call.applied(arrays))
        for ty, spec in zip(map(jax.typeof, values), jax.tree.leaves(specs), strict=True):
            if is_hi_type(ty):
                claim(ty, spec, shard)

    t.holds_while_tracing(traced)


@law(hook=SPECS, variants=splits, shapes=SHAPES, eager=False, foundation=True)
def shard_and_unshard_are_inverse(t: Trial) -> None:
    """`shard` gives the type of one device's parts, and `unshard` takes it back."""
    assert t.mesh
    mesh = t.mesh.abstract_mesh

    def claim(ty: Type, spec: Pytree, shard: Function) -> None:
        piece = shard(ty, spec)
        parts = [shard(*pair) for pair in zip(ty.lo_ty(), spec.to_lo(), strict=True)]
        expect(lo_types(piece), list(map(describe, parts)), f"shard of {ty.str_short()}")
        whole = piece.unshard(mesh, True, spec)
        expect(lo_types(whole), lo_types(ty), f"unshard of {piece.str_short()}")

    for_each_hi_type(t, claim)


@law(
    hook="to_tangent_spec and to_ct_spec",
    needs=["grad"],
    variants=splits,
    shapes=SHAPES[:1],
    eager=False,
)
def tangent_specs_fit(t: Trial) -> None:
    """A shard's tangent is a shard of the tangent, and so for cotangents."""

    def claim(ty: Type, spec: Pytree, shard: Function) -> None:
        for kind in ("tangent", "ct"):
            to_aval, to_spec = f"to_{kind}_aval", f"to_{kind}_spec"
            # JAX asks for a spec only in some programs, and those have their own law.
            if getattr(type(spec), to_spec) is not getattr(_jax.HiPspec, to_spec):
                found = shard(getattr(ty, to_aval)(), getattr(spec, to_spec)())
                wanted = getattr(shard(ty, spec), to_aval)()
                expect(lo_types(found), lo_types(wanted), f"arrays of a shard under {to_spec}")

    for_each_hi_type(t, claim)


@law(hook="the varying axes in out_aval", variants=splits, shapes=SHAPES, eager=False)
def tracks_varying_axes(t: Trial) -> None:
    """Inside shard_map, types vary over the mesh axes that their arrays vary over."""
    in_specs, out_specs = array_specs(t.call, t.form)

    def body(arrays: Arrays) -> Pytree:
        results = t.call.plain(arrays)
        for result, spec in zip(results, out_specs, strict=True):
            wanted = sorted(axis for on in mesh_axes(spec, len(spec)) for axis in on)
            expect(sorted(_jax.varying(jax.typeof(result))), wanted, "varying axes for the result")
        return results

    def claim(arrays: Arrays) -> None:
        whole = jax.shard_map(body, in_specs=in_specs, out_specs=out_specs)
        _jax.on_each_expansion(check_types, whole, arrays)

    t.holds_once(claim)


@law(hook=SPECS, variants=crossings, shapes=SHAPES, effort="light")
def equals_the_global_op(t: Trial) -> None:
    """An op inside a jitted shard_map gives what it gives on the whole arrays."""
    t.agree(per_shard(t), t.on_one_device(), mesh=t.mesh)


@law(
    hook="the sums over replicated operands in vjp_bwd_retval, and to_ct_spec",
    variants=lambda op: grads_and_a_jvp(op, crossings(op)),
    shapes=SHAPES,
    effort="light",
)
def gradients_equal_the_global_ones(t: Trial) -> None:
    """Derivatives through shard_map are the global ones, for replicated operands too."""
    t.agree(t.derived(per_shard(t)), t.on_one_device(), mesh=t.mesh)


def _eager(op: ResolvedOp) -> Sequence[Variant]:
    return [form for x in splits(op)[1:2] for form in (_with(x, "arrays"), _with(x, "hi"))]


@law(hook=SPECS, variants=_eager, shapes=SHAPES[:1], effort="light", eager=False)
def runs_eagerly(t: Trial) -> None:
    """shard_map gives the same without jit."""
    t.agree(per_shard(t, jit=False), t.on_one_device(), mesh=t.mesh, jit=False, examples=1)
