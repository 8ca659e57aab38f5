"""Whether a case asks anything of its op that the op has taken on.

Sharding is tried on ops that never claimed it. Such an op may refuse a layout, and its hi types
may know nothing of meshes. Neither is a fault. Nor is a model that stops short of long axes.
"""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax.sharding import NamedSharding

from hilaws import _jax
from hilaws._jax import Type
from hilaws.arrays import Arrays, floats
from hilaws.errors import Inapplicable, tried
from hilaws.execute.hivalues import defines, is_hi_type
from hilaws.execute.layouts import explicit_collectives
from hilaws.execute.mapping import per_device
from hilaws.generate.sizing import LONG
from hilaws.laws.trial import Trial
from hilaws.laws.vmap import Mapped

REFUSES = "the op refuses this sharding"
MAX_LONG_VIEW = 2**20  # elements


def require_applicable(t: Trial) -> None:
    """Raises `Inapplicable`."""
    if t.wrt and not floats(t.call.result_leaves):
        raise Inapplicable("the op returns no floats, so it has no derivative")
    if t.law.over != "ops" or t.law.own:
        return
    if "long" in t.law.shapes and not (t.batch or t.op.subject.given):
        _require_room(t)
    if t.op.on_arrays and not t.op.subject.given:
        reason = t.op.lacks(t.law.family, *t.law.needs, trying=False)
        if reason and any(map(is_hi_type, jax.tree.leaves(t.call.types[1]))):
            raise Inapplicable(reason)
    if t.mesh and t.op.tries(t.law.family):
        for ty in t.call.hi_types:
            if not tried(partial(_holds_a_sharding, t, ty)):
                raise Inapplicable(f"{type(ty).__name__} holds no sharding")
            if t.law.family == "shard_map" and not defines(ty, "shard"):
                raise Inapplicable(f"{type(ty).__name__} has no shard rule")
        if "#0" not in t.form.sharded:
            _require_layout(t)
        elif t.law.family == "shard_map":
            _require_devices_apart(t)


def _require_room(t: Trial) -> None:
    if all(n <= LONG // 4 for shape in t.call.shapes for n in shape):
        return
    views = tried(lambda: jax.tree.leaves(t.call.views)) or []
    if any(view.size > MAX_LONG_VIEW for view in views):
        raise Inapplicable("a long axis would make its views too large")
    if not t.op.lacks("model") and not t.model.takes(t.samples()):
        raise Inapplicable("the model takes no long axis")


def _holds_a_sharding(t: Trial, ty: Type) -> bool:
    assert t.mesh
    whole = NamedSharding(t.mesh, jax.P())
    parts = [jax.device_put(np.zeros(x.shape, x.dtype), whole) for x in ty.lo_ty()]
    return any(not x.sharding.mesh.empty for x in jax.typeof(ty.raise_val(*parts)).lo_ty())


def _require_layout(t: Trial) -> None:
    """An op that takes a layout eagerly has accepted it, whatever happens under jit."""
    example = [x[(0,) * len(t.batch)] for x in t.samples().example(0)["arrays"]]

    def takes_it() -> bool:
        with t.running(t.mesh):
            arrays = jax.device_put(example, t.call.specs(t.form.sharded))
            if t.wrt and tried(lambda: _tangent_types(t, arrays)) is None:
                return False
            if tried(lambda: _lowered(t.call.plain, arrays)):
                return True
            return tried(lambda: [t.call.applied(arrays)]) is not None

    key = "takes", repr((t.form.mesh, t.form.sharded, bool(t.wrt)))
    if key not in t.graph.memo:
        t.graph.memo[key] = takes_it()
    if not t.graph.memo[key]:
        raise Inapplicable(REFUSES)


def _tangent_types(t: Trial, arrays: Arrays) -> list[object]:
    """An outer product can have both factors on one mesh axis, but its dense tangent can't."""
    types = jax.make_jaxpr(lambda xs: t.call.applied(xs))(arrays).out_avals
    return [ty.to_tangent_aval() for ty in types if defines(ty, "to_tangent_aval")]


def _require_devices_apart(t: Trial) -> None:
    program = per_device(t.call, t.form_as(Mapped).axes, t.call.plain)
    with t.running(t.mesh):
        arrays = jax.device_put(t.samples().example(0)["arrays"], list(t.shardings["arrays"]))
        traced = tried(lambda: jax.jit(program).trace(arrays))
        lowered = traced and tried(lambda: _jax.lo_jaxpr(traced))
    if traced is None:
        raise Inapplicable(REFUSES)
    if explicit_collectives(lowered or traced.jaxpr):
        raise Inapplicable("an op with its own collectives would mix the devices' examples")


def _lowered(f: Callable[..., object], arrays: object) -> _jax.Jaxpr:
    return _jax.lo_jaxpr(jax.jit(lambda xs: f(xs)).trace(arrays))
