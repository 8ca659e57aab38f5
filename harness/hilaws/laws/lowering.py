"""Lowering: a hi value and its arrays are the same thing, under jit or not."""

import itertools
from collections.abc import Sequence

import jax
import msgspec

from hilaws import _jax
from hilaws._jax import Type
from hilaws.arrays import Arrays, Function, Pytree, Value
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.execute.hivalues import describe, hi_leaves, is_hi, is_hi_type, lo_types, relowered
from hilaws.execute.parts import blank, resized
from hilaws.laws.claims import expect, expect_same_fields
from hilaws.laws.trial import Trial
from hilaws.laws.variants import is_swept
from hilaws.oracles.plain_program import oracle_from


def relatives(t: Trial, sizes: int | None = None) -> list[tuple[Function, Arrays]]:
    """`Call.values` and arrays for it: of the trial's case, then of cases that are like it.

    Those have another choice for one static parameter, or one of the last `sizes`
    dimensions doubled. The final one has all of these changes.
    """
    case, counts = t.case, [len(static.choices) for static in t.op.statics]
    doubled = {dim: 2 * case.sizes[dim] for dim in t.op.dims[::-1][:sizes]}
    changes = [
        ((*case.choices[:i], choice, *case.choices[i + 1 :]), case.sizes)
        for i, count in enumerate(counts)
        for choice in range(count)
    ]
    changes += [(case.choices, case.sizes | {dim: size}) for dim, size in doubled.items()]
    changes += [(tuple((c + 1) % n for c, n in zip(case.choices, counts)), case.sizes | doubled)]
    others = [
        t.sibling(new, choices)
        for choices, new in changes
        if (choices, new) != (case.choices, case.sizes) and t.op.admits(new, choices)
    ]
    found = [
        (x.call.values, jax.device_put(x.samples().example(0)["arrays"])) for x in [t, *others]
    ]
    variations = t.op.subject.given.variations if t.op.subject.given else ()
    return found + [(_applying(f, t.call.operands), found[0][1]) for f in variations]


def _applying(f: Function, operands: Function) -> Function:
    return lambda arrays: f(*operands(arrays))


def _is_concrete(value: Value) -> bool:
    return not any(isinstance(x, jax.core.Tracer) for x in jax.typeof(value).lower_val(value))


LAWS: list[Law] = []
law = collector("lowering", LAWS)
HOOKS = "lower_val and raise_val"


def check_parts(primitive: object, declared: Type, value: Value) -> None:
    ty = jax.typeof(value)
    parts = [describe(jax.typeof(part)) for part in ty.lower_val(value)]
    expect(parts, lo_types(ty), f"parts for the lo_ty of what {type(primitive).__name__} returns")


def check_out_aval(primitive: object, declared: Type, value: Value) -> None:
    ty, what = jax.typeof(value), f"for the out_aval of {type(primitive).__name__}"
    expect(lo_types(ty), lo_types(declared), f"arrays {what}")
    # Types that wrap an array's type also hold its mesh, which JAX lets differ.
    if is_hi(value) and all(x.sharding.mesh.empty for x in ty.lo_ty() + declared.lo_ty()):
        expect(ty, declared, f"type {what}")


def check_types(primitive: object, declared: Type, value: Value) -> None:
    check_parts(primitive, declared, value)
    check_out_aval(primitive, declared, value)


@law(hook="lo_ty", effort="thorough", eager=False, foundation=True)
def parts_match_lo_ty(t: Trial) -> None:
    """A value's parts have the count, shapes and dtypes that `lo_ty` gives."""
    t.holds_once(lambda arrays: _jax.on_each_expansion(check_parts, t.call.observed, arrays))


@law(hook="out_aval", effort="thorough", eager=False, foundation=True)
def out_aval_is_true(t: Trial) -> None:
    """Each primitive's `out_aval` is the type of what its `expand` returns."""
    t.holds_once(lambda arrays: _jax.on_each_expansion(check_out_aval, t.call.observed, arrays))


@law(hook=HOOKS, effort="light", eager=False, foundation=True)
def round_trip_keeps_every_field(t: Trial) -> None:
    """Lowering a value and raising it gives back each of its fields, static ones too."""

    def claim(arrays: Arrays) -> None:
        for value in given:
            round_trip(value)
        met: list[Value] = []
        with _jax.watching_expansions(lambda primitive, declared, value: met.append(value)):
            values = t.call.values(arrays)
        for value in filter(_is_concrete, hi_leaves([values, met])):
            round_trip(value)

    def round_trip(value: Value) -> None:
        ty = jax.typeof(value)
        raised = ty.raise_val(*ty.lower_val(value))
        raised_ty = jax.typeof(raised)  # first, as a value may cache its type in a field
        expect_same_fields(raised, value, "after lower_val and raise_val")
        expect(raised_ty, ty, "type after lower_val and raise_val")

    given = list(t.op.subject.given.hi_values) if t.op.subject.given else []
    t.holds(claim, range(min(4, t.case.examples)))


@law(hook=HOOKS, values="tame", foundation=True)
def round_trip_keeps_the_view(t: Trial) -> None:
    """A value that was lowered and raised inside a program stands for the same arrays."""

    def program(arrays: Arrays) -> Pytree:
        return t.call.view(jax.tree.map(relowered, t.call.values(arrays)))

    if t.call.hi_types:
        t.agree(program, oracle_from(t.observe))


@law(
    hook="register_hitype",
    variants=lambda op: [Variant()] if op.takes_hi else [],
    effort="light",
    eager=False,
)
def one_variable_per_value(t: Trial) -> None:
    """A hi value is one jaxpr variable of a hi type, which prints, and is no pytree."""

    def claim(arrays: Arrays) -> None:
        for build, span in makers:
            jaxpr = jax.make_jaxpr(build)(*arrays[span])
            kinds = [is_hi_type(ty) for ty in jaxpr.out_avals]
            expect(kinds, [True], "jaxpr variables for one value (True for a hi type)")
            printed = jaxpr.out_avals[0].str_short(short_dtypes=True)
            expect(printed in str(jaxpr) and bool(printed), True, f"printing of {printed!r}")

    makers = [b for b, x in zip(t.call.builders, t.op.operands, strict=True) if x.maker]
    t.holds_once(claim)


class Crossing(Variant, frozen=True):
    how: str = msgspec.field(name="hi values")  # they get into a jitted function


def _boundaries(op: ResolvedOp) -> Sequence[Variant]:
    return [Crossing(how) for how in ("none jitted", "arguments and results", "closures")]


@law(variants=_boundaries, values="tame", eager=False)
def eager_equals_jit(t: Trial) -> None:
    """Eager and jitted calls agree, with hi values as arguments, results and closures."""
    how = t.form_as(Crossing).how

    def program(arrays: Arrays) -> Pytree:
        operands = t.call.operands(arrays)
        if how == "closures":
            return t.call.view(jax.jit(lambda: t.call.apply(*operands))())
        apply = t.call.apply if how == "none jitted" else jitted
        return t.call.view(apply(*operands))

    jitted = jax.jit(lambda *operands: t.call.apply(*operands))
    t.agree(program, t.on_one_device(), jit=False, examples=1 if how == "closures" else 4)


@law(hook="__eq__ and __hash__ of the type", shapes=["distinct"], eager=False)
def equal_types_are_interchangeable(t: Trial) -> None:
    """Types of like values are equal, and equal types hash alike and lower alike."""
    programs = relatives(t)
    met = t.call.hi_types if t.op.subject.given else []
    others = [*met, *(kin for ty in met for kin in resized(ty))]

    def claim(arrays: Arrays) -> None:
        types = [jax.make_jaxpr(lambda xs, f=f: f(xs))(xs).out_avals for f, xs in programs]
        expect(types[0], jax.make_jaxpr(lambda xs: t.call.values(xs))(arrays).out_avals, "equality")
        for a, b in itertools.combinations([*itertools.chain(*types), *others], 2):
            if is_hi_type(a) and a == b:
                expect(hash(a), hash(b), f"hash for a type equal to {a.str_short()}")
                expect(lo_types(a), lo_types(b), f"lo_ty for a type equal to {a.str_short()}")
                expect_same_fields(blank(a), blank(b), f"from a type equal to {a.str_short()}")
        again = jax.make_jaxpr(lambda xs: t.call.values(xs))(arrays).out_avals
        expect(list(map(hash, again)), list(map(hash, types[0])), "hashes for equal types")

    t.holds_once(claim)


@law(hook="__eq__ of the type", effort="light", shapes=["distinct"], eager=False)
def jit_tells_types_apart(t: Trial) -> None:
    """One jitted function, called with values of several types, treats each as its own."""
    programs = relatives(t, sizes=1)

    def claim(arrays: Arrays) -> None:
        def look(value: Value) -> Pytree:
            view = t.call.view(value)
            return relowered(value), view, [x.shape for x in jax.tree.leaves(view)]

        shared = jax.jit(look)
        for program, inputs in programs:
            for value in hi_leaves(program(inputs)):
                alone = jax.jit(lambda value: look(value))(value)
                expect_same_fields(shared(value), alone, "from a jit that has seen other types")

    t.holds_once(claim)


@law(hook="params", shapes=["distinct"], eager=False)
def equal_primitives_are_interchangeable(t: Trial) -> None:
    """Primitives that are equal hash alike, and on equal types they expand alike."""
    programs = relatives(t, sizes=0) + relatives(t, sizes=0)[:1]

    def claim(arrays: Arrays) -> None:
        jaxprs = [jax.make_jaxpr(lambda xs, f=f: f(xs))(xs).jaxpr for f, xs in programs]
        calls = [x for j in jaxprs for x in _jax.equations(j) if _jax.primitive_of(x)]
        for a, b in itertools.combinations(calls, 2):
            p, q = _jax.primitive_of(a), _jax.primitive_of(b)
            if p == q and [x.aval for x in a.invars] == [x.aval for x in b.invars]:
                name = type(p).__name__
                expect(hash(p), hash(q), f"hash for equal {name} primitives")
                expect(
                    _jax.expansion(a), _jax.expansion(b), f"expansion for equal {name} primitives"
                )

    t.holds_once(claim)


@law(hook="state that expand reads", effort="light", shapes=["distinct"])
def calls_do_not_interfere(t: Trial) -> None:
    """A call gives the same result when others, with other parameters, follow it in one jit."""
    others = relatives(t, sizes=1)[1:]

    def program(arrays: Arrays) -> Pytree:
        values = t.call.values(arrays)
        for other, inputs in others:
            other(inputs)
        return t.call.view(values)

    if others or not t.op.subject.given:
        t.agree(program, oracle_from(t.observe))


class Checking(Variant, frozen=True):
    option: str


def _options(op: ResolvedOp) -> Sequence[Variant]:
    return [] if is_swept(op) else [Checking("enable_checks"), Checking("check_tracer_leaks")]


@law(hook="check, and state that keeps a tracer", variants=_options, effort="light", eager=False)
def passes_jax_s_own_checks(t: Trial) -> None:
    """An op traces and lowers under `jax_enable_checks` and `jax_check_tracer_leaks`."""
    option = t.form_as(Checking).option

    def claim(arrays: Arrays) -> bool:
        with getattr(jax, option)(True):
            _jax.lo_jaxpr(jax.jit(lambda xs: t.call.plain(xs)).trace(arrays))
        return True

    t.holds_once(claim)
