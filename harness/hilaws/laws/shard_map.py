"""shard_map: working shard by shard equals working on the whole."""

from collections.abc import Callable
from typing import Any

import jax

from hilaws import _jax
from hilaws.calls import Arrays
from hilaws.hivalues import describe, expect, lo_types, mesh_axes
from hilaws.laws._variants import in_modes, layouts
from hilaws.laws.lowering import check_types
from hilaws.layouts import shard_map_specs, view_specs
from hilaws.outline import Outline
from hilaws.registry import Variants, law
from hilaws.trial import Trial

SHAPES = ("distinct", "square", "ones")
SPECS = "shard, unshard and the HiPspec"


def splits(op: Outline) -> Variants:
    return layouts(op, "split across")


def per_shard(t: Trial, jit: bool = True) -> Callable[[Arrays], Any]:
    """The op inside shard_map, with hi values crossing into it or made inside it."""
    inside = t.variant["crossing"] == "arrays"
    specs = (t.call.specs(t.variant["sharded"]),), jax.tree.leaves(view_specs(t)[1])
    body, (in_specs, out_specs) = (
        (t.call.plain, specs) if inside else (t.call.apply, shard_map_specs(t))
    )

    def program(arrays: Arrays) -> Any:
        f = jax.shard_map(body, in_specs=in_specs, out_specs=out_specs)
        operands = [list(arrays)] if inside else t.call.operands(arrays)
        return jax.tree.leaves(t.call.view((jax.jit(f) if jit else f)(*operands)))

    return program


def crossings(op: Outline) -> Variants:
    each = splits(op)
    return [x | {"crossing": "hi"} for x in each] + [x | {"crossing": "arrays"} for x in each[:1]]


def for_each_hi_type(t: Trial, claim: Callable[[Any, Any, Callable[..., Any]], None]) -> None:
    """Call `claim(type, spec, shard)` on the sharded hi operands and results, while tracing."""
    specs, mesh = shard_map_specs(t), t.mesh.abstract_mesh

    def shard(ty: Any, spec: Any) -> Any:
        return _jax.shard(mesh, frozenset(mesh.axis_names), True, spec, ty)

    def traced(arrays: Arrays) -> None:
        operands = t.call.operands(arrays)
        values = jax.tree.leaves((operands, t.call.apply(*operands)))
        for ty, spec in zip(map(jax.typeof, values), jax.tree.leaves(specs), strict=True):
            if isinstance(ty, _jax.HiType):
                claim(ty, spec, shard)

    t.holds_once(lambda arrays: jax.make_jaxpr(traced)(arrays))


@law("shard_map", hook=SPECS, variants=splits, shapes=SHAPES, eager=False, foundation=True)
def shard_and_unshard_are_inverse(t: Trial) -> None:
    """`shard` gives the type of one device's parts, and `unshard` takes it back."""
    mesh = t.mesh.abstract_mesh

    def claim(ty: Any, spec: Any, shard: Callable[..., Any]) -> None:
        piece = shard(ty, spec)
        parts = [shard(*pair) for pair in zip(ty.lo_ty(), spec.to_lo(), strict=True)]
        expect(lo_types(piece), list(map(describe, parts)), f"shard of {ty.str_short()}")
        whole = piece.unshard(mesh, True, spec)
        expect(lo_types(whole), lo_types(ty), f"unshard of {piece.str_short()}")

    for_each_hi_type(t, claim)


@law(
    "shard_map",
    hook="to_tangent_spec and to_ct_spec",
    needs=["grad"],
    variants=splits,
    shapes=SHAPES[:1],
    eager=False,
)
def tangent_specs_fit(t: Trial) -> None:
    """A shard's tangent is a shard of the tangent, and so for cotangents."""

    def claim(ty: Any, spec: Any, shard: Callable[..., Any]) -> None:
        for kind in ("tangent", "ct"):
            to_aval, to_spec = f"to_{kind}_aval", f"to_{kind}_spec"
            # JAX asks for a spec only in some programs, and those have their own law.
            if getattr(type(spec), to_spec) is not getattr(_jax.HiPspec, to_spec):
                found = shard(getattr(ty, to_aval)(), getattr(spec, to_spec)())
                wanted = getattr(shard(ty, spec), to_aval)()
                expect(lo_types(found), lo_types(wanted), f"arrays of a shard under {to_spec}")

    for_each_hi_type(t, claim)


@law("shard_map", hook="the varying axes in out_aval", variants=splits, shapes=SHAPES, eager=False)
def tracks_varying_axes(t: Trial) -> None:
    """Inside shard_map, types vary over the mesh axes that their arrays vary over."""
    in_specs, out_specs = t.call.specs(t.variant["sharded"]), jax.tree.leaves(view_specs(t)[1])

    def body(arrays: Arrays) -> Any:
        results = t.call.plain(arrays)
        for result, spec in zip(results, out_specs, strict=True):
            wanted = sorted(axis for on in mesh_axes(spec, len(spec)) for axis in on)
            expect(sorted(_jax.varying(jax.typeof(result))), wanted, "varying axes for the result")
        return results

    def claim(arrays: Arrays) -> None:
        whole = jax.shard_map(body, in_specs=(in_specs,), out_specs=out_specs)
        _jax.on_each_expansion(check_types, whole, arrays)

    t.holds_once(claim)


@law("shard_map", hook=SPECS, variants=crossings, shapes=SHAPES, effort="light")
def equals_the_global_op(t: Trial) -> None:
    """An op inside a jitted shard_map gives what it gives on the whole arrays."""
    t.equals_plain(per_shard(t))


def _derivatives(op: Outline) -> Variants:
    each = crossings(op)
    return [x | mode for mode in in_modes(op, "grad") for x in each] + [
        x | mode for mode in in_modes(op, "jvp") for x in each[:1]
    ]


@law(
    "shard_map",
    hook="the sums over replicated operands in vjp_bwd_retval, and to_ct_spec",
    variants=_derivatives,
    shapes=SHAPES,
    effort="light",
)
def gradients_equal_the_global_ones(t: Trial) -> None:
    """Derivatives through shard_map are the global ones, for replicated operands too."""
    t.equals_plain(per_shard(t))


def _eager(op: Outline) -> Variants:
    return [x | {"crossing": how} for x in splits(op)[1:2] for how in ("arrays", "hi")]


@law("shard_map", hook=SPECS, variants=_eager, shapes=SHAPES[:1], effort="light", eager=False)
def runs_eagerly(t: Trial) -> None:
    """shard_map gives the same without jit."""
    t.agree(per_shard(t, jit=False), t.loop(), jit=False, examples=1)
