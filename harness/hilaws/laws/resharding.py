"""Moving hi values between layouts: `reshard`, and `from_lo` for meshes whose axes change kind."""

from collections.abc import Sequence
from functools import partial

import jax
from msgspec.structs import replace

from hilaws import _jax
from hilaws.arrays import Arrays, Pytree
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.errors import Inapplicable
from hilaws.execute.hivalues import defines, is_hi_type, lo_types, mesh_axes
from hilaws.execute.layouts import shard_map_specs
from hilaws.laws.claims import expect
from hilaws.laws.trial import Trial
from hilaws.laws.variants import layouts

LAWS: list[Law] = []
law = partial(
    collector("sharding", LAWS),
    needs=["shard_map"],
    shapes=["distinct"],
    effort="light",
    eager=False,
)


def _layouts(op: ResolvedOp) -> Sequence[Variant]:
    return [] if op.on_arrays or op.subject.given else layouts(op, "split across")[:1]


def _require(t: Trial, *hooks: str) -> None:
    for ty in filter(is_hi_type, jax.tree.leaves(t.call.types)):
        if not hasattr(_jax.HiType, "reshard"):
            raise Inapplicable("this JAX can't reshard a hi value")
        for hook in hooks:
            if not defines(ty, hook):
                raise Inapplicable(f"{type(ty).__name__} has no {hook}")


@law(hook="reshard", variants=_layouts)
def reshard_moves_values(t: Trial) -> None:
    """`jax.reshard` gathers a hi value, and spreads it again, with the same contents."""
    _require(t, "reshard")
    spread, whole = (shard_map_specs(t.call, x) for x in (t.form, replace(t.form, sharded={})))

    def there_and_back(value: Pytree, spread: Pytree, whole: Pytree) -> Pytree:
        if not is_hi_type(before := jax.typeof(value)):
            return value
        gathered = jax.reshard(value, whole)
        axes = [
            axis
            for x in jax.typeof(gathered).lo_ty()
            for axis in jax.tree.leaves(tuple(x.sharding.spec))
        ]
        expect(axes, [], f"mesh axes for {before.str_short()} once it is gathered")
        back = jax.reshard(gathered, spread)
        expect(lo_types(jax.typeof(back)), lo_types(before), "arrays once it is spread again")
        return back

    def program(arrays: Arrays) -> Pytree:
        operands = map(there_and_back, t.call.operands(arrays), spread[0], whole[0])
        result = jax.tree.map(there_and_back, t.call.apply(*operands), spread[1], whole[1])
        return jax.tree.leaves(t.call.view(result))

    t.agree(program, t.on_one_device(), mesh=t.mesh)


@law(hook="from_lo", variants=_layouts)
def from_lo_inverts_to_lo(t: Trial) -> None:
    """A HiPspec can be made from its parts' specs, also once those have lost a mesh axis."""
    specs = [
        x for x in jax.tree.leaves(shard_map_specs(t.call, t.form)) if not isinstance(x, jax.P)
    ]
    inherited = getattr(_jax.HiPspec, "from_lo", None)

    def axes(parts: Sequence[jax.P]) -> list[list[tuple[str, ...]]]:
        return [mesh_axes(part, max(map(len, parts)) + 8) for part in parts]

    def claim(arrays: Arrays) -> None:
        for spec in specs:
            if getattr(type(spec), "from_lo", None) is inherited:
                raise Inapplicable(f"{type(spec).__name__} has no from_lo")
            for lost in ("", *t.form.mesh):
                parts = [
                    jax.P(
                        *(tuple(a for a in on if a != lost) or None for on in mesh_axes(x, len(x)))
                    )
                    for x in spec.to_lo()
                ]
                found = spec.from_lo(parts).to_lo()
                expect(axes(found) == axes(parts), True, f"{found} from {parts}")

    t.holds_once(claim)


class Nesting(Variant, frozen=True):
    explicit_inside: bool


def _nestings(op: ResolvedOp) -> Sequence[Variant]:
    return [
        Nesting(on, mesh=x.mesh, sharded=x.sharded) for x in _layouts(op) for on in (False, True)
    ]


@law(hook="reshard and from_lo", variants=_nestings)
def axes_change_kind(t: Trial) -> None:
    """An op gives the same inside `auto_axes`, and inside `explicit_axes` inside that."""
    _require(t, "reshard", "sharding")
    in_specs, out_specs = shard_map_specs(t.call, t.form)
    explicit_inside = t.form_as(Nesting).explicit_inside

    def program(arrays: Arrays) -> Pytree:
        f = t.call.apply
        if explicit_inside:
            f = jax.sharding.explicit_axes(f, in_sharding=in_specs)
        result = jax.sharding.auto_axes(f, out_sharding=out_specs)(*t.call.operands(arrays))
        return jax.tree.leaves(t.call.view(result))

    t.agree(program, t.on_one_device(), mesh=t.mesh)
