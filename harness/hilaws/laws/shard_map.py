"""shard_map: working shard by shard equals working on the whole."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
from jax.sharding import AbstractMesh
from msgspec.structs import replace

from hilaws import _jax
from hilaws._jax import Type
from hilaws.arrays import Arrays, Function, Pytree
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.execute.hivalues import defines, describe, is_hi_type, lo_types, mesh_axes
from hilaws.execute.layouts import array_specs, shard_map_specs
from hilaws.execute.mapping import per_device, varies
from hilaws.laws.claims import expect
from hilaws.laws.lowering import check_types
from hilaws.laws.trial import Trial
from hilaws.laws.variants import grads_and_a_jvp, in_mode_of, layouts
from hilaws.laws.vmap import Mapped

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


def per_shard(t: Trial, jit: bool = True, manual: str = "", **options: Any) -> Function:
    """The op inside shard_map, with hi values crossing into it or made inside it.

    If one mesh axis is named as `manual`, the others stay explicit.
    """
    own = {dim: [a for a in on if manual in ("", a)] for dim, on in t.form.sharded.items()}
    form = replace(t.form, sharded={dim: on for dim, on in own.items() if on})
    options |= {"axis_names": {manual}} if manual else {}
    inside = t.form_as(Sharing).crossing == "arrays"
    body = t.call.plain if inside else t.call.apply
    in_specs, out_specs = (array_specs if inside else shard_map_specs)(t.call, form)

    def program(arrays: Arrays) -> Pytree:
        f = jax.shard_map(body, in_specs=in_specs, out_specs=out_specs, **options)
        operands = [list(arrays)] if inside else t.call.operands(arrays)
        return jax.tree.leaves(t.call.view((jax.jit(f) if jit else f)(*operands)))

    return program


def crossings(op: ResolvedOp) -> list[Sharing]:
    each = splits(op)
    return [_with(x, "hi") for x in each] + [_with(x, "arrays") for x in each[:1]]


def for_each_hi_type(t: Trial, claim: Callable[[AbstractMesh, Type, Pytree], None]) -> None:
    """Call `claim(mesh, type, spec)` on the sharded hi operands and results, while tracing."""
    assert t.mesh
    specs, mesh = shard_map_specs(t.call, t.form), t.mesh.abstract_mesh

    def traced(arrays: Arrays) -> None:
        values = jax.tree.leaves(t.call.applied(arrays))
        for ty, spec in zip(map(jax.typeof, values), jax.tree.leaves(specs), strict=True):
            if is_hi_type(ty):
                claim(mesh, ty, spec)

    t.holds_while_tracing(traced)


def check_shards(mesh: AbstractMesh, ty: Type, spec: Pytree) -> None:
    piece = _shard(mesh, ty, spec)
    parts = [_shard(mesh, *pair) for pair in zip(ty.lo_ty(), spec.to_lo(), strict=True)]
    expect(lo_types(piece), list(map(describe, parts)), f"shard of {ty.str_short()}")
    whole = piece.unshard(mesh, True, spec)
    expect(lo_types(whole), lo_types(ty), f"unshard of {piece.str_short()}")


def check_tangent_specs(mesh: AbstractMesh, ty: Type, spec: Pytree) -> None:
    for kind in ("tangent", "ct"):
        to_aval, to_spec = f"to_{kind}_aval", f"to_{kind}_spec"
        # JAX asks for a spec only in some programs, and those have their own law.
        if getattr(type(spec), to_spec) is not getattr(_jax.HiPspec, to_spec):
            found = _shard(mesh, getattr(ty, to_aval)(), getattr(spec, to_spec)())
            wanted = getattr(_shard(mesh, ty, spec), to_aval)()
            expect(lo_types(found), lo_types(wanted), f"arrays of a shard under {to_spec}")


def _shard(mesh: AbstractMesh, ty: object, spec: Pytree) -> Pytree:
    return _jax.shard(mesh, frozenset(mesh.axis_names), True, spec, ty)


@law(hook=SPECS, variants=splits, shapes=SHAPES, eager=False, foundation=True)
def shard_and_unshard_are_inverse(t: Trial) -> None:
    """`shard` gives the type of one device's parts, and `unshard` takes it back."""
    for_each_hi_type(t, check_shards)


@law(
    hook="to_tangent_spec and to_ct_spec",
    needs=["grad"],
    variants=splits,
    shapes=SHAPES[:1],
    eager=False,
)
def tangent_specs_fit(t: Trial) -> None:
    """A shard's tangent is a shard of the tangent, and so for cotangents."""
    for_each_hi_type(t, check_tangent_specs)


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


def _split_alone(op: ResolvedOp, layout: int) -> Sequence[Variant]:
    """An op that works `across` devices may find its mesh axes in the types' varying ones."""
    plain = [_with(x, "hi") for x in layouts(op, "split")[layout : layout + 1]]
    return plain + in_mode_of(op, "grad", plain)


@law(
    hook=SPECS,
    variants=lambda op: _split_alone(op, 1),
    shapes=SHAPES[:1],
    effort="light",
    eager=False,
)
def works_without_check_vma(t: Trial) -> None:
    """With `check_vma=False`, values and gradients are still the global ones."""
    t.agree(t.derived(per_shard(t, check_vma=False)), t.on_one_device(), mesh=t.mesh)


@law(
    hook=SPECS,
    variants=lambda op: _split_alone(op, 0),
    shapes=SHAPES[:1],
    effort="light",
    eager=False,
)
def works_on_a_partly_manual_mesh(t: Trial) -> None:
    """So they are when only one of two mesh axes is manual."""
    t.agree(t.derived(per_shard(t, manual="i")), t.on_one_device(), mesh=t.mesh)


def _eager(op: ResolvedOp) -> Sequence[Variant]:
    return [form for x in splits(op)[1:2] for form in (_with(x, "arrays"), _with(x, "hi"))]


@law(hook=SPECS, variants=_eager, shapes=SHAPES[:1], effort="light", eager=False)
def runs_eagerly(t: Trial) -> None:
    """shard_map gives the same without jit."""
    t.agree(per_shard(t, jit=False), t.on_one_device(), mesh=t.mesh, jit=False, examples=1)


# With no declaration of how an op splits, each device can still take an example of its own.


def _apart(op: ResolvedOp) -> list[Mapped]:
    """Every operand differs between the devices; then only one of them, and all but one."""
    count, given = len(op.operands), op.subject.given
    mixes = [(True,) * count]
    if count > 1 and not (given and given.alike):
        mixes += [
            tuple((i == j) == on for j in range(count))
            for on in (True, False)
            for i in range(min(count, 4))
        ]
    return [
        Mapped([0 if on else None for on in mix], batch=1, mesh={"i": 2}, sharded={"#0": ["i"]})
        for mix in dict.fromkeys(mixes)
        if op.tries("shard_map")
    ]


@law(
    hook="the varying axes in out_aval, and the sums over replicated operands in vjp_bwd_retval",
    variants=lambda op: _apart(op) + in_mode_of(op, "grad", _apart(op)),
    shapes=SHAPES[:1],
    effort="light",
    eager=False,
)
def devices_equal_the_loop(t: Trial) -> None:
    """With an example on each device, types tell the truth, and results are those of the loop."""
    axes = t.form_as(Mapped).axes
    program = per_device(t.call, axes, t.call.plain)
    if t.mode == "value":
        t.holds_once(lambda arrays: _jax.on_each_expansion(check_types, program, arrays))
    t.agree(t.derived(program), t.loop(varies(axes)), mesh=t.mesh)


def _is_a_stack(whole: Type, piece: Type) -> bool:
    """Whether the whole's tangent holds just the two pieces'. An outer product's holds more."""
    sizes = [sum(x.size for x in ty.to_tangent_aval().lo_ty()) for ty in (whole, piece)]
    return sizes[0] == 2 * sizes[1]


@law(
    hook=f"nospec, {SPECS}",
    variants=lambda op: _apart(op)[:1],
    shapes=SHAPES[:1],
    effort="light",
    eager=False,
)
def nospec_splits_every_part(t: Trial) -> None:
    """Under the spec that `nospec` gives, a value leaves shard_map and comes back the same."""
    assert t.mesh
    mesh, axes = t.mesh.abstract_mesh, t.form_as(Mapped).axes

    def claim(arrays: Arrays) -> None:
        program = jax.make_jaxpr(per_device(t.call, axes, t.call.plain))(arrays).jaxpr
        pieces: list[Pytree] = [x.aval for step in _jax.equations(program) for x in step.outvars]
        for piece in pieces:  # JAX has no way to split a scalar part, or need to split a constant
            if (
                is_hi_type(piece)
                and defines(piece, "nospec")
                and all(x.ndim and _jax.varying(x) for x in piece.lo_ty())
            ):
                spec = piece.nospec(mesh, True, ("i",))
                whole = piece.unshard(mesh, True, spec)
                back = lo_types(_shard(mesh, whole, spec))
                expect(back, lo_types(piece), f"shard of the unshard of {piece.str_short()}")
                check_shards(mesh, whole, spec)
                if defines(piece, "to_tangent_aval") and _is_a_stack(whole, piece):
                    check_tangent_specs(mesh, whole, spec)

    t.holds_once(claim)
