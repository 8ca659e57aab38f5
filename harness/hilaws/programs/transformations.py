"""The transformations. To add one, write one function here.

Each takes `g`, a function from `(dense, state)` to `(score, state)`, and a value `x` for
it. It returns what `g(x)` does, by way of some transformation of JAX's, or else, if it has
`order=1`, the score's derivative along the tangents. Where the role keeps hi values from
going in or coming out, `state` is empty.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import P, lax
from jax.custom_batching import custom_vmap as with_own_batch_rule
from jax.custom_derivatives import SymbolicZero
from jax.experimental.checkify import checkify as with_checks

from hilaws import _jax
from hilaws.arrays import Arrays, Function, Pytree, Value, floats
from hilaws.execute.derivatives import inner, merge, pick, wide
from hilaws.programs.context import Context
from hilaws.programs.specs import Role

Operands = tuple[list[jax.Array], list[Value]]  # dense and state
Scored = tuple[jax.Array, list[Value]]
Body = Callable[[Operands], Scored]
Transform = Callable[[Context, Body, Operands], Scored]
ALL: tuple[Role, ...] = ("through", "argument", "closure", "inside")
OPEN: tuple[Role, ...] = ("through", "argument", "inside")


@dataclass(frozen=True)
class Transformation:
    apply: Transform
    roles: tuple[Role, ...] = ALL  # the first is the one that the sweep of pairs uses
    needs: tuple[str, ...] = ()
    order: int = 0
    paired: bool = True  # False for an option of another one, which only `fuzz` composes
    mesh: bool = False
    real: bool = False  # JAX refuses it complex arrays
    varying: bool = False  # each device works on an example of its own
    outermost: bool = False  # it takes no tracers


TRANSFORMATIONS: dict[str, Transformation] = {}


def transformation(*args: Any, **options: Any) -> Callable[[Transform], Transform]:
    def register(apply: Transform) -> Transform:
        TRANSFORMATIONS[apply.__name__] = Transformation(apply, *args, **options)
        return apply

    return register


@transformation()
def jit(c: Context, g: Body, x: Operands) -> Scored:
    return jax.jit(g)(x)


@transformation(("through", "argument"), paired=False)
def jit_donating(c: Context, g: Body, x: Operands) -> Scored:
    spare = [jnp.copy(array) for array in x[0]]
    return jax.jit(g, donate_argnums=0)((spare, c.enter([jnp.copy(a) for a in x[0]])))


@transformation(paired=False, outermost=True)
def jit_ahead_of_time(c: Context, g: Body, x: Operands) -> Scored:
    return jax.jit(g).lower(x).compile()(x)


@transformation(("inside", "through", "argument", "closure"))
def export(c: Context, g: Body, x: Operands) -> Scored:
    return jax.export.export(jax.jit(g))(x).call(x)


@transformation()
def eval_shape(c: Context, g: Body, x: Operands) -> Scored:
    score, state = g(x)
    return score.reshape(jax.eval_shape(g, x)[0].shape), state


@transformation(("through",), paired=False)
def device_put(c: Context, g: Body, x: Operands) -> Scored:
    return g(jax.device_put(x))


@transformation(("through",), needs=("refs",))
def ref(c: Context, g: Body, x: Operands) -> Scored:
    refs = [jax.new_ref(value) for value in x[1]]
    score, state = g((x[0], [jax.ref.get(r) for r in refs]))
    for r, value in zip(refs, state):
        jax.ref.set(r, ..., value)
    return score, [jax.ref.get(r) for r in refs]


@transformation(("inside", "through"))
def stop_gradient(c: Context, g: Body, x: Operands) -> Scored:
    score, state = g(x)
    frozen = lax.stop_gradient(x[1]) if x[1] else c.enter(lax.stop_gradient(x[0]))
    total = sum(wide(y).real.sum() for y in floats(jax.tree.leaves(c.view(frozen))))
    return score + jnp.float32(total - lax.stop_gradient(total)), state


@transformation()
def remat(c: Context, g: Body, x: Operands) -> Scored:
    return jax.checkpoint(g)(x)


@transformation(paired=False)
def checkify(c: Context, g: Body, x: Operands) -> Scored:
    return with_checks(g)(x)[1]


# Batching


# With four, the real example is neither the first, the last nor its own mirror image.
EXAMPLES = 4


def with_decoys(c: Context, dense: Arrays, count: int = EXAMPLES) -> list[jax.Array]:
    """A stack of examples, of which the second is the real one. The rest have other values."""
    frozen = lax.stop_gradient(list(dense))
    arrays = [jnp.zeros_like(x) + decoy for x, decoy in zip(frozen, c.decoys)]
    decoys = arrays + [-direction for direction in frozen[c.count :]]
    return [jnp.stack([d, x, *[d] * (count - 2)]) for d, x in zip(decoys, dense, strict=True)]


@transformation(OPEN, needs=("vmap",))
def vmap(c: Context, g: Body, x: Operands) -> Scored:
    dense = with_decoys(c, x[0])
    state = jax.vmap(c.enter, 0, c.mapping_specs, axis_size=EXAMPLES)(dense) if x[1] else []
    specs = c.mapping_specs if state else []
    out_axes = (0, specs if c.role == "through" else [])
    scores, _ = jax.vmap(g, ((0, specs),), out_axes, axis_size=EXAMPLES)((dense, state))
    return scores[1], x[1] if c.role == "through" else []


@transformation(("through", "argument", "closure"), needs=("vmap",), paired=False)
def vmap_unbatched(c: Context, g: Body, x: Operands) -> Scored:
    out_axes = (0, c.mapping_specs if c.role == "through" else [])
    scores, _ = jax.vmap(lambda _, x: g(x), (0, None), out_axes)(jnp.arange(2), x)
    return scores[1], x[1] if c.role == "through" else []


@transformation(needs=("vmap",), paired=False)
def custom_vmap(c: Context, g: Body, x: Operands) -> Scored:
    def rule(size: int, batched: Pytree, x: Operands) -> Pytree:
        dense = [0 if on else None for on in batched[0][0]]
        specs = [spec if on else None for spec, on in zip(c.mapping_specs, batched[0][1])]
        out_axes = (0, c.mapping_specs if c.role == "through" else [])
        result = jax.vmap(g, ((dense, specs or None),), out_axes, axis_size=size)(x)
        return result, jax.tree.map(lambda _: True, result)

    f = with_own_batch_rule(g)
    f.def_vmap(rule)
    return f(x)


# Control flow


def step(g: Body, x: Operands) -> tuple[Operands, jax.Array]:
    score, state = g(x)
    return (x[0], state or x[1]), score


def blank(x: Operands) -> jax.Array:
    """A zero with the type of a score, which varies over the mesh if the arrays do."""
    return lax.stop_gradient(0 * wide(x[0][-1]).real.sum().astype("float32"))


def finish(c: Context, score: jax.Array, x: Operands) -> Scored:
    return score, x[1] if c.role == "through" else []


@transformation(needs=("control_flow",))
def scan(c: Context, g: Body, x: Operands) -> Scored:
    x, scores = lax.scan(lambda x, _: step(g, x), x, length=2)
    return finish(c, scores[1], x)


@transformation(("argument",), needs=("scan",), paired=False)
def scan_over(c: Context, g: Body, x: Operands) -> Scored:
    dense = with_decoys(c, x[0])
    _, states = lax.scan(lambda _, one: (None, c.enter(one)), None, dense, length=EXAMPLES)
    _, scores = lax.scan(lambda _, one: (None, g(one)[0]), None, (dense, states), length=EXAMPLES)
    return scores[1], []


@transformation(needs=("control_flow",))
def while_loop(c: Context, g: Body, x: Operands) -> Scored:
    start: Pytree = (0, x, blank(x))
    _, x, score = lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, *step(g, s[1])), start)
    return finish(c, score, x)


@transformation(needs=("control_flow",))
def fori_loop(c: Context, g: Body, x: Operands) -> Scored:
    x, score = lax.fori_loop(0, 2, lambda _, s: step(g, s[0]), (x, blank(x)))
    return finish(c, score, x)


def other_branch(c: Context) -> Body:
    return lambda x: (blank(x), c.enter(x[0]) if c.role == "through" else [])


@transformation(needs=("control_flow",))
def cond(c: Context, g: Body, x: Operands) -> Scored:
    return lax.cond(blank(x) < 1, g, other_branch(c), x)


@transformation(("through",), needs=("control_flow",), paired=False)
def cond_forwarding(c: Context, g: Body, x: Operands) -> Scored:
    return lax.cond(blank(x) < 1, lambda x: (g(x)[0], x[1]), lambda x: (blank(x), x[1]), x)


@transformation(needs=("control_flow",))
def switch(c: Context, g: Body, x: Operands) -> Scored:
    return lax.switch(1 + blank(x).astype("int32"), [other_branch(c), g, other_branch(c)], x)


# Derivatives


def split(c: Context, g: Body, x: Operands) -> tuple[Body, Operands, Function, Arrays]:
    """`g` on the differentiable part of `x`, that part, its making from arrays, and a tangent."""
    dense, state = x

    def h(part: Operands) -> Scored:
        return g((merge(dense, c.wrt, part[0]), part[1]))

    def made(moved: list[jax.Array]) -> Pytree:
        return moved, c.enter(merge(dense, c.wrt, moved)) if state else []

    return h, (pick(dense, c.wrt), state), made, pick(dense[c.count :], c.wrt)


def forward(c: Context, g: Body, x: Operands, push: Function) -> Scored:
    h, part, made, along = split(c, g, x)
    (_, state), (slope, _) = push(h, part, jax.jvp(made, [part[0]], [along])[1])
    return slope, state


def backward(c: Context, g: Body, x: Operands, gradient: Function) -> Scored:
    h, part, made, along = split(c, g, x)
    cotangent, state = gradient(h, part)
    (gradients,) = jax.vjp(made, part[0])[1](cotangent)
    return inner(gradients, along).astype("float32"), state


@transformation(OPEN, needs=("jvp",), order=1)
def jvp(c: Context, g: Body, x: Operands) -> Scored:
    return forward(c, g, x, lambda h, part, tangent: jax.jvp(h, [part], [tangent]))


@transformation(OPEN, needs=("jvp", "linearize"), order=1)
def linearize(c: Context, g: Body, x: Operands) -> Scored:
    def push(h: Body, part: Operands, tangent: Pytree) -> Pytree:
        result, linear = jax.linearize(h, part)
        return result, linear(tangent)

    return forward(c, g, x, push)


@transformation(OPEN, needs=("grad",), order=1)
def grad(c: Context, g: Body, x: Operands) -> Scored:
    return backward(c, g, x, lambda h, part: jax.grad(h, has_aux=True)(part))


@transformation(OPEN, needs=("grad",), order=1)
def vjp(c: Context, g: Body, x: Operands) -> Scored:
    def gradient(h: Body, part: Operands) -> Pytree:
        score, back, state = jax.vjp(h, part, has_aux=True)
        return *back(jnp.ones_like(score)), state

    return backward(c, g, x, gradient)


@transformation(("inside", "argument"), needs=("jvp", "grad"), order=1, real=True)
def jacfwd(c: Context, g: Body, x: Operands) -> Scored:
    def cotangent(row: jax.Array, value: Value) -> Value:
        """A Jacobian has the dtype of the score, and a cotangent that of its value."""
        dtype = jax.typeof(value).to_ct_aval().lo_ty()[0].dtype
        return row.astype(dtype) if isinstance(jax.typeof(row), _jax.ShapedArray) else row

    def gradient(h: Body, part: Operands) -> Pytree:
        rows, state = jax.jacfwd(h, has_aux=True)(part)
        return jax.tree.map(cotangent, rows, part), state

    return backward(c, g, x, gradient)


@transformation(("inside", "argument"), needs=("grad",), order=1)
def jacrev(c: Context, g: Body, x: Operands) -> Scored:
    return backward(c, g, x, lambda h, part: jax.jacrev(h, has_aux=True)(part))


@transformation(("inside", "argument"), needs=("jvp", "grad", "remat"), order=1, paired=False)
def linear_transpose(c: Context, g: Body, x: Operands) -> Scored:
    _, part, made, along = split(c, g, x)
    like = jax.jvp(made, [part[0]], [along])[1]

    def gradient(h: Body, part: Operands) -> Pytree:
        score, state = h(part)
        back = jax.linear_transpose(lambda tangent: jax.jvp(h, [part], [tangent])[1][0], like)
        return *back(jnp.ones_like(score)), state

    return backward(c, g, x, gradient)


@transformation(("inside", "closure"), paired=False)
def custom_root(c: Context, g: Body, x: Operands) -> Scored:
    def solve(f: Function, guess: jax.Array) -> jax.Array:
        return guess - f(guess)

    root = lax.custom_root(lambda s: s - g(x)[0], blank(x), solve, lambda f, y: y / f(1 + blank(x)))
    return root, []


@transformation(("inside", "closure"), paired=False)
def custom_linear_solve(c: Context, g: Body, x: Operands) -> Scored:
    def times(v: jax.Array) -> jax.Array:
        return v * (2 + jnp.tanh(g(x)[0]))

    def solve(f: Function, b: jax.Array) -> jax.Array:
        return b / f(jnp.ones_like(b))

    return lax.custom_linear_solve(times, times(g(x)[0]), solve, symmetric=True), []


@transformation()
def custom_jvp(c: Context, g: Body, x: Operands) -> Scored:
    f = jax.custom_jvp(g)
    f.defjvp(lambda primals, tangents: jax.jvp(g, primals, tangents))
    return f(x)


def with_own_vjp(g: Body, x: Operands, **options: bool) -> Scored:
    """The rule is `g`'s own, with `x` and so its hi values as the residual."""

    def is_zero(leaf: object) -> bool:
        return isinstance(leaf, SymbolicZero)

    def fwd(_: str, x: Operands) -> Pytree:
        if options.get("symbolic_zeros"):
            x = jax.custom_derivatives.custom_vjp_primal_tree_values(x)
        return g(x), x

    def bwd(_: str, x: Operands, cotangent: Pytree) -> Pytree:
        full = jax.tree.map(lambda t: _jax.zeros(t.aval) if is_zero(t) else t, cotangent)
        return jax.vjp(g, x)[1](full)

    f = jax.custom_vjp(lambda _, x: g(x), nondiff_argnums=(0,))
    f.defvjp(fwd, bwd, **options)
    return f("static", x)


@transformation()
def custom_vjp(c: Context, g: Body, x: Operands) -> Scored:
    return with_own_vjp(g, x)


@transformation(OPEN, paired=False)
def custom_vjp_symbolic_zeros(c: Context, g: Body, x: Operands) -> Scored:
    return with_own_vjp(g, x, symbolic_zeros=True)


@transformation(OPEN, paired=False)
def custom_vjp_optimize_remat(c: Context, g: Body, x: Operands) -> Scored:
    return with_own_vjp(g, x, optimize_remat=True)


# Sharding


@transformation(("through", "inside"), needs=("sharding",), mesh=True)
def sharding(c: Context, g: Body, x: Operands) -> Scored:
    specs = 2 * c.array_specs  # for the arrays, and their tangents
    dense = [*map(jax.reshard, x[0], specs), *x[0][len(specs) :]]
    score, _ = g((dense, c.enter(dense) if x[1] else []))
    return score, x[1]


@transformation(needs=("shard_map",), mesh=True)
def shard_map(c: Context, g: Body, x: Operands) -> Scored:
    specs = c.replicated_specs if x[1] else []
    out_specs = (P(), specs if c.role == "through" else [])
    return jax.shard_map(g, in_specs=((P(), specs),), out_specs=out_specs)(x)


@transformation(("inside",), needs=("shard_map",), paired=False, mesh=True, varying=True)
def shard_map_varying(c: Context, g: Body, x: Operands) -> Scored:
    def each(dense: list[jax.Array]) -> Pytree:
        score, _ = g(([array[0] for array in dense], []))
        return lax.psum(score * lax.axis_index("i"), "i")

    dense = [jax.reshard(array, P("i")) for array in with_decoys(c, x[0], 2)]
    return jax.shard_map(each, in_specs=P("i"), out_specs=P())(dense), []
