"""The optional hooks of a primitive: `dce`, `transpose`, `remat`, `vjp_bwd` and `effects`.

An op may use a primitive in only one of the ways that these are for. So most of the laws take
each primitive that has the hook, on the operands that the op gives it.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from hilaws import _jax
from hilaws.arrays import Arrays, Function, Pytree, Value, floats, is_inexact, widen
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.errors import Inapplicable, tried
from hilaws.execute import running
from hilaws.execute.derivatives import inner, pullback, wide
from hilaws.execute.hivalues import is_hi, is_hi_type
from hilaws.execute.parts import FromParts, ToParts, joined, parts_of, split
from hilaws.laws.trial import Trial
from hilaws.laws.variants import grads, in_mode_of

LAWS: list[Law] = []
ONCE = {"shapes": ["distinct"], "effort": "light", "eager": False}
lowering, autodiff = (partial(collector(x, LAWS), **ONCE) for x in ("lowering", "autodiff"))
MAX_SUBSETS = 16
Use = Callable[[Pytree, list[Value]], list[jax.Array]]  # of a primitive on its operands


def on_each_binding(t: Trial, hook: str, use: Use) -> Function:
    """The program that gives `use` of each of the op's primitives that has its own `hook`."""

    def program(arrays: Arrays) -> Pytree:
        return [use(*binding) for binding in _jax.bindings(lambda: t.call.applied(arrays), hook)]

    return program


def as_arrays(results: Pytree) -> list[jax.Array]:
    return jax.tree.leaves([parts_of(x) if is_hi(x) else x for x in jax.tree.leaves(results)])


def pattern(y: jax.Array) -> jax.Array:
    """Something like `y` that isn't proportional to it, for a cotangent."""
    return jnp.cos(3 * wide(y)).astype(y.dtype)


def _subsets(primitive: Pytree) -> list[tuple[int, ...]]:
    """Of the results: each one alone, then each one left out, then the rest."""
    every = range(len(primitive.out_avals_flat))
    sizes = dict.fromkeys([1, len(every) - 1, *every[2:]])
    subsets = (x for size in sizes if size > 0 for x in itertools.combinations(every, size))
    return list(itertools.islice(subsets, max(MAX_SUBSETS, 2 * len(every))))


@lowering(hook="dce")
def unused_results_can_go(t: Trial) -> None:
    """Under jit, each subset of a primitive's results is the same when the others are dropped."""

    def alone(primitive: Pytree, operands: list[Value]) -> Pytree:
        def some(subset: Sequence[int], *operands: Value) -> Pytree:
            results = jax.tree.leaves(_jax.bound(primitive, operands))
            return as_arrays([results[i] for i in subset])

        return [jax.jit(partial(some, subset))(*operands) for subset in _subsets(primitive)]

    def together(primitive: Pytree, operands: list[Value]) -> Pytree:
        results = jax.tree.leaves(_jax.bound(primitive, operands))
        return [as_arrays([results[i] for i in subset]) for subset in _subsets(primitive)]

    if t.call.has_rule("dce"):
        t.agree(on_each_binding(t, "dce", alone), t.like(on_each_binding(t, "dce", together)))


def _is_a_vector(ty: Pytree) -> bool:
    """Whether its values add and scale as their floats do: it is a tangent type."""
    return bool(tried(lambda: ty.to_tangent_aval() == ty)) if is_hi_type(ty) else is_inexact(ty)


def _floats_of(vector: Value) -> list[jax.Array]:
    return split(vector, floats(jax.typeof(vector).lo_ty()))


def in_some(
    primitive: Pytree, operands: list[Value], chosen: Sequence[int]
) -> tuple[Function, Pytree]:
    """The primitive as a function of the `chosen` operands' floats, and those floats."""

    def f(arrays: Pytree) -> Arrays:
        given = {i: joined(jax.typeof(operands[i]), own) for i, own in zip(chosen, arrays)}
        results = _jax.bound(primitive, [given.get(i, x) for i, x in enumerate(operands)])
        vectors = [y for y in jax.tree.leaves(results) if _is_a_vector(jax.typeof(y))]
        return [x for y in vectors for x in _floats_of(y)]

    return f, [_floats_of(operands[i]) for i in chosen]


def _linear_in(primitive: Pytree, operands: list[Value]) -> list[tuple[int, ...]]:
    """The sets of operands to transpose for. A rule may leave some out, but not all."""

    def is_linear(chosen: tuple[int, ...]) -> bool:
        f, x = in_some(primitive, operands, chosen)
        other = jax.tree.map(pattern, x)
        a, b, both = f(x), f(other), f(jax.tree.map(lambda x, y: -2 * x + y, x, other))
        size = max(abs(widen(np.asarray(y))).max(initial=0) for y in [*a, *b])
        apart = [abs(widen(y - 2 * x - z)).max(initial=0) for x, y, z in zip(a, b, both)]
        return bool(size > 0 and max(apart) <= 16 * max(jnp.finfo(y.dtype).eps for y in a) * size)

    def transposes(chosen: tuple[int, ...]) -> bool:
        f, x = in_some(primitive, operands, chosen)
        jax.eval_shape(jax.linear_transpose(f, x), f(x))
        return True

    vectors = [i for i, x in enumerate(operands) if _is_a_vector(jax.typeof(x))]
    sets = dict.fromkeys([*((i,) for i in vectors), tuple(vectors)])
    linear = [chosen for chosen in sets if chosen and bool(tried(partial(is_linear, chosen)))]
    return [chosen for chosen in linear if bool(tried(partial(transposes, chosen)))] or linear[:1]


@autodiff(hook="transpose")
def transpose_is_the_adjoint(t: Trial) -> None:
    """For a linear primitive f with a rule for it, <linear_transpose(f)(c), x> = <c, f(x)>."""

    def bindings(arrays: Arrays) -> list[tuple[Pytree, list[Value]]]:
        found = _jax.bindings(lambda: t.call.applied(arrays), "transpose")
        return [x for x in found if not isinstance(x[0], FromParts | ToParts)]  # which are ours

    def pairings(transposed: bool, arrays: Arrays) -> Pytree:
        found = []
        for binding, sets in zip(bindings(arrays), linear):
            for f, x in (in_some(*binding, chosen) for chosen in sets):
                c = list(map(pattern, f(x)))
                pair = (jax.linear_transpose(f, x)(c), x) if transposed else (c, f(x))
                found.append(inner(*map(jax.tree.leaves, pair)))
        return found

    if t.call.has_rule("transpose"):
        drawn = t.sibling(t.case.sizes, t.case.choices).samples()  # with no shrunk values
        linear = [_linear_in(*x) for x in bindings(jax.device_put(drawn.example(0)["arrays"]))]
        if any(linear):
            t.agree(partial(pairings, True), t.like(partial(pairings, False)))


@autodiff(hook="vjp_bwd", needs=["grad"], variants=lambda op: [Variant()] * bool(grads(op)))
def gradients_add_to_a_ref(t: Trial) -> None:
    """A gradient that goes into a ref is added to what the ref holds."""

    def accumulated(into_refs: bool, primitive: Pytree, operands: list[Pytree]) -> Pytree:
        moving = [i for i, x in enumerate(operands) if not is_hi(x) and is_inexact(x)]

        def f(*arrays: jax.Array) -> Arrays:
            given = dict(zip(moving, arrays))
            results = _jax.bound(primitive, [given.get(i, x) for i, x in enumerate(operands)])
            return floats(as_arrays(results))

        held = [pattern(operands[i]) for i in moving]
        back: Pytree
        results, back = jax.vjp(f, *(operands[i] for i in moving))
        if not into_refs:
            return list(map(jnp.add, held, back(list(map(pattern, results)))))
        refs = list(map(jax.new_ref, held))
        back.with_refs(*refs)(list(map(pattern, results)))
        return [ref[...] for ref in refs]

    if t.call.has_rule("vjp_bwd"):
        with_refs, without = (
            on_each_binding(t, "vjp_bwd", partial(accumulated, on)) for on in (True, False)
        )
        t.agree(with_refs, t.like(without))


class Policy(Variant, frozen=True):
    saving: str  # the name of one of jax.checkpoint_policies


def _policies(op: ResolvedOp) -> Sequence[Variant]:
    return in_mode_of(op, "grad", [Policy("nothing_saveable"), Policy("everything_saveable")])


@autodiff(hook="remat", needs=["grad"], variants=_policies)
def remat_rules_keep_gradients(t: Trial) -> None:
    """Under `jax_remat3`, a primitive's own way to be recomputed changes no gradient."""
    policy = t.form_as(Policy).saving

    def curved(arrays: Arrays) -> Arrays:  # so that the backward pass needs the results
        return [jnp.sin(y) for y in floats(t.call.plain(arrays))]

    def program(arrays: Arrays, cotangents: Arrays) -> Pytree:
        with _jax.option("jax_remat3")(True):  # type: ignore[misc]
            f = jax.checkpoint(curved, policy=getattr(jax.checkpoint_policies, policy))
            return pullback(f, t.wrt)(arrays, cotangents)

    # The control shows what JAX can't do under this option, whatever the rule.
    if t.call.has_rule("remat") or t.op.subject.name == "control":
        if _jax.option("jax_remat3") is None:
            raise Inapplicable("this JAX has no jax_remat3, and so never calls remat")
        t.agree(program, t.like(pullback(curved, t.wrt)))


class Within(Variant, frozen=True):
    within: Literal["jit", "dead code", "scan", "remat"]


def _surroundings(op: ResolvedOp) -> Sequence[Variant]:
    return [Within(x) for x in ("jit", "dead code", "scan", "remat") if op.refs]


@lowering(hook="effects", variants=_surroundings)
def effects_happen_once(t: Trial) -> None:
    """An op changes its refs exactly once under jit, scan and remat, and as dead code."""
    within = t.form_as(Within).within

    def run(operands: list[Pytree], within: str) -> Arrays:
        args = [_jax.constant_ref(x) if i in t.op.refs else x for i, x in enumerate(operands)]

        def viewed() -> Arrays:
            return floats(jax.tree.leaves(t.call.view(t.call.raw(*args))))

        if within == "scan":
            jax.lax.scan(lambda *_: (None, viewed()), None, length=1)
        elif within == "remat":  # whose backward pass needs the results again
            scaled = jax.checkpoint(lambda s: sum((wide(y).real.sum() * s for y in viewed()), s))
            jax.grad(scaled)(1.0)
        else:
            jax.jit(viewed if within == "jit" else lambda: viewed()[:0])()
        return [args[i][...] for i in t.op.refs]

    def eagerly(samples: Pytree) -> Pytree:
        return running.eagerly(lambda arrays: t.call.applied(arrays)[1][1], samples, {})

    t.agree(lambda arrays: run(t.call.operands(arrays), within), t.oracle_from(eagerly))
