"""Autodiff: every derivative matches finite differences, in every mode and at second order."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import msgspec

from hilaws._jax import Type
from hilaws.arrays import Arrays, Function, Pytree, floats, is_inexact
from hilaws.declare.law import Law, Mode, Variant, collector, from_data
from hilaws.declare.resolving import ResolvedOp
from hilaws.execute.derivatives import (
    bent,
    inner,
    linearized,
    merge,
    pick,
    pullback,
    pushforward,
    restricted,
    wide,
)
from hilaws.execute.hivalues import describe
from hilaws.laws.base_trial import Measure
from hilaws.laws.claims import expect
from hilaws.laws.trial import Trial
from hilaws.laws.variants import WITH_LONG_AXES, a_few, all_of, both_modes, grads, in_mode_of
from hilaws.oracles.graph_model import curved, paired, weighted
from hilaws.oracles.plain_program import oracle_from

LAWS: list[Law] = []
law = collector("autodiff", LAWS)
VJP, JVP = "vjp_fwd and vjp_bwd_retval", "jvp"


def subsets(mode: Mode, *also: str) -> Callable[[ResolvedOp], Sequence[Variant]]:
    """Each set of operands to differentiate; of more than three, each one in and out."""

    def variants(op: ResolvedOp) -> Sequence[Variant]:
        groups = op.movable(mode, *also)
        sizes = [n for n in range(len(groups), 0, -1) if n == 1 or n >= len(groups) - 1]
        chosen = [c for n in sizes for c in itertools.combinations(groups, n)]
        return a_few([Variant(mode=mode, wrt=list(itertools.chain(*c))) for c in chosen])

    return variants


def slope(t: Trial) -> Measure:
    """Reduces gradients to the derivative along each example's tangent."""
    wrt = t.wrt
    return lambda grads, inputs: paired(grads, pick(inputs["tangents"], wrt))


@law(
    hook=VJP,
    needs=["grad"],
    variants=subsets("grad"),
    effort="thorough",
    shapes=WITH_LONG_AXES,
    values="tame",
    foundation=True,
    judges=lambda variant: "grad",
)
def grad_matches_finite_differences(t: Trial) -> None:
    """Gradients, along random directions, match finite differences, for each subset of operands."""
    t.matches_differences(pullback(t.call.plain, t.wrt), weighted, slope(t))


@law(
    hook=JVP,
    needs=["jvp"],
    variants=subsets("jvp"),
    effort="thorough",
    shapes=WITH_LONG_AXES,
    values="tame",
    foundation=True,
    judges=lambda variant: "jvp",
)
def jvp_matches_finite_differences(t: Trial) -> None:
    """Tangents match finite differences, for each subset of the operands."""
    t.matches_differences(pushforward(t.call.plain, t.wrt), lambda results, _: results)


def _across_the_range(op: ResolvedOp) -> Sequence[Variant]:
    return [] if op.subject.given else both_modes(op)


@law(
    hook="the derivative rules, at large and small values",
    variants=_across_the_range,
    effort="light",
    shapes=["distinct"],
    values="scaled",
    eager=False,
)
def holds_across_the_range(t: Trial) -> None:
    """Far from 1, derivatives are finite where the slope is, and roughly that slope."""
    if t.mode == "grad":
        t.matches_differences(pullback(t.call.plain, t.wrt), weighted, slope(t))
    else:
        t.matches_differences(pushforward(t.call.plain, t.wrt), lambda results, _: results)


@law(
    hook=f"{JVP}, or {VJP}", needs=["grad", "jvp"], variants=subsets("grad", "jvp"), effort="light"
)
def vjp_is_the_adjoint_of_jvp(t: Trial) -> None:
    """<vjp(c), v> = <c, jvp(v)>."""
    forward = t.oracle_from(lambda samples: weighted(t.run_plain(samples, "jvp"), samples.inputs))
    t.agree(pullback(t.call.plain, t.wrt), forward, slope(t))


@law(hook="lin and linearized", needs=["linearize"], variants=subsets("jvp", "linearize"))
def linearize_equals_jvp(t: Trial) -> None:
    """The linear map from `linearize` gives the tangents that `jvp` gives."""
    t.agree(linearized(t.call.plain, t.wrt), t.on_one_device())


@law(hook="state that a rule changes or reads", variants=both_modes, effort="light", eager=False)
def derivatives_ignore_jit(t: Trial) -> None:
    """A derivative is the same eagerly as under jit, even one that is rounded."""
    t.tolerance = replace(t.tolerance, grad_noise=0)
    t.agree(t.derived(t.call.plain), t.on_one_device(), jit=False, examples=2)


class ByRule(Variant, frozen=True):
    rule: str


def _rules(op: ResolvedOp) -> Sequence[Variant]:
    rules = [rule for rule in ("grad", "jvp", "linearize") if op.movable(rule)]
    return [ByRule(rule, wrt=all_of(op, rule)) for rule in rules]


@law(hook="the first result of vjp_fwd, jvp or lin", variants=_rules)
def primal_results_are_unchanged(t: Trial) -> None:
    """The value that a derivative rule computes on the way is the op's own."""
    rule = t.form_as(ByRule).rule

    def program(arrays: Arrays) -> Pytree:
        f, moved = restricted(t.call.plain, arrays, t.wrt), pick(arrays, t.wrt)
        if rule == "jvp":
            return jax.jvp(f, [moved], [moved])[0]
        return (jax.vjp if rule == "grad" else jax.linearize)(f, moved)[0]

    t.agree(program, oracle_from(lambda samples: floats(t.run_plain(samples))))


class SecondOrder(Variant, frozen=True):
    modes: tuple[str, str]  # the outer one first


def _orders(op: ResolvedOp) -> Sequence[Variant]:
    pairs = [("grad", "grad"), ("jvp", "grad"), ("jvp", "jvp"), ("grad", "jvp")]
    each = [(pair, [i for i in all_of(op, *pair) if i not in op.handles]) for pair in pairs]
    return [SecondOrder(pair, wrt=wrt) for pair, wrt in each if wrt]


@law(
    hook="the derivative rules' own operations",
    needs=["second_order"],
    judges=lambda variant: from_data(variant, SecondOrder).modes[1],
    variants=_orders,
)
def second_order_matches_finite_differences(t: Trial) -> None:
    """Second derivatives, in each order of the two modes, match finite differences."""
    modes = t.form_as(SecondOrder).modes

    def program(arrays: Arrays, tangents: Arrays, cotangents: Arrays) -> Pytree:
        f, along = restricted(t.call.plain, arrays, t.wrt), pick(tangents, t.wrt)

        def derive(mode: str, g: Function) -> Pytree:
            if mode == "jvp":
                return lambda moved: jax.jvp(g, [moved], [along])[1]
            return lambda moved: inner(jax.grad(g)(moved), along)

        def loss(moved: Arrays) -> Pytree:
            return bent(f(moved), cotangents)

        return derive(modes[0], derive(modes[1], loss))(pick(arrays, t.wrt))

    t.matches_differences(program, curved, order=2)


def tangent_types(t: Trial) -> Callable[[Arrays], None]:
    """A claim that differentiates in the trial's mode, and holds the rules to the types."""
    sharded = bool(t.mesh)

    def parts(ty: Type) -> list[str]:  # JAX keeps the tangent of an integer on the host, unsharded
        return [describe(x) for x in ty.lo_ty() if is_inexact(x) or not sharded]

    def pairs(arrays: Arrays) -> Pytree:
        moved = pick(arrays, t.wrt)
        if t.mode == "jvp":
            return jax.jvp(lambda m: t.call.values(merge(arrays, t.wrt, m)), [moved], [moved])
        state, back = jax.vjp(lambda m: t.call.enter(merge(arrays, t.wrt, m)), moved)
        results, pull = jax.vjp(lambda s: floats(t.call.leave(s)), state)
        (cotangent,) = pull(results)
        return (state, moved), (cotangent, *back(cotangent))

    def claim(arrays: Arrays) -> None:
        for primal, tangent in zip(*map(jax.tree.leaves, pairs(arrays)), strict=True):
            ty = jax.typeof(primal)
            wanted = ty.to_tangent_aval() if t.mode == "jvp" else ty.to_ct_aval()
            expect(parts(jax.typeof(tangent)), parts(wanted), f"{t.mode} type for {ty.str_short()}")

    return claim


@law(hook="to_tangent_aval and to_ct_aval", variants=both_modes, eager=False)
def tangents_have_their_types(t: Trial) -> None:
    """Tangents have the type `to_tangent_aval()`, and cotangents `to_ct_aval()`."""
    t.holds_while_tracing(tangent_types(t))


def _whole(op: ResolvedOp) -> Sequence[Variant]:
    """Variants that differentiate with respect to the hi values themselves."""
    makers = [x.maker for x in op.operands if x.maker]
    return [v for v in both_modes(op) if not any(v.mode in m.unsupported for m in makers)]


@law(hook="vspace_zero and vspace_add", variants=_whole, effort="light")
def unused_values_get_zeros(t: Trial) -> None:
    """A hi value that is never used, or is constant, has a zero derivative that rules accept."""

    def stages(arrays: Arrays) -> Pytree:
        def first(moved: Arrays) -> Pytree:
            state = t.call.enter(merge(arrays, t.wrt, moved))
            return state, t.call.enter(merge(arrays, t.wrt, moved)), t.call.enter(arrays)

        def second(states: Pytree) -> Pytree:
            used, _, constant = states
            return [
                a + b for a, b in zip(floats(t.call.leave(used)), floats(t.call.leave(constant)))
            ]

        return first, second

    def forward(arrays: Arrays, tangents: Arrays) -> Pytree:
        first, second = stages(arrays)
        states, moves = jax.jvp(first, [pick(arrays, t.wrt)], [pick(tangents, t.wrt)])
        return jax.jvp(second, [states], [moves])[1]

    def backward(arrays: Arrays, cotangents: Arrays) -> Pytree:
        first, second = stages(arrays)
        states, back = jax.vjp(first, pick(arrays, t.wrt))
        return back(*jax.vjp(second, states)[1](list(cotangents)))[0]

    t.agree(forward if t.mode == "jvp" else backward, t.on_one_device())


@law(hook="vspace_add", variants=both_modes, effort="light")
def reused_values_accumulate(t: Trial) -> None:
    """The cotangents of a hi value that is used twice, once through jit, add up."""

    def program(arrays: Arrays) -> Pytree:
        state = t.call.enter(arrays)
        once, again = t.call.leave(state), jax.jit(lambda s: t.call.leave(s))(state)
        return [3 * wide(a) - 2 * wide(b) for a, b in zip(floats(once), floats(again))]

    t.equals_plain(program)


@law(hook=f"symbolic zeros in {VJP}", needs=["grad"], variants=grads, effort="light")
def dropped_results_are_symbolic_zeros(t: Trial) -> None:
    """Gradients through each result alone add up to the whole, and dropped calls add nothing."""

    def program(arrays: Arrays) -> Pytree:
        unused = floats(t.call.plain(arrays))
        return [
            floats(t.call.plain(arrays))[i] + jax.lax.stop_gradient(y) for i, y in enumerate(unused)
        ]

    t.equals_plain(program)


class Checkpoint(Variant, frozen=True):
    outside: bool = msgspec.field(name="hi arguments")  # whether hi values are made outside it


def _remat(op: ResolvedOp) -> Sequence[Variant]:
    return in_mode_of(op, "grad", [Checkpoint(outside=False), Checkpoint(outside=True)])


@law(hook="jvp, which remat transposes", needs=["remat"], variants=_remat, effort="light")
def remat_keeps_gradients(t: Trial) -> None:
    """`jax.checkpoint` changes no gradient, with hi values inside it or as its arguments."""
    outside = t.form_as(Checkpoint).outside

    def program(arrays: Arrays) -> Pytree:
        if outside:
            return jax.checkpoint(lambda state: t.call.leave(state))(t.call.enter(arrays))
        return jax.checkpoint(lambda xs: t.call.plain(xs))(arrays)

    t.equals_plain(program)
