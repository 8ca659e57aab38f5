"""Control flow: loops and branches that carry hi values equal their Python forms."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from hilaws.arrays import Arrays, Function, Pytree, Value
from hilaws.declare.law import Law, Mode, Variant, collector
from hilaws.declare.resolving import ResolvedOp
from hilaws.laws.trial import Trial
from hilaws.laws.variants import in_mode_of

LAWS: list[Law] = []
law = collector("control_flow", LAWS)
CARRY = "the type's equality, lo_ty and tangent type"


def stepping(mode: Mode, branches: int = 0) -> Callable[[ResolvedOp], Sequence[Variant]]:
    """Values, and derivatives in `mode`, along an axis of steps."""
    plain = [Variant(batch=1, branches=branches)]
    return lambda op: plain + in_mode_of(op, mode, plain)


def at(arrays: Arrays, i: jax.Array | int) -> list[Pytree]:
    return [x[i] for x in arrays]


@law(hook="leading_axis_spec", needs=["scan"], variants=stepping("grad"), effort="light")
def scan_stacks_and_slices(t: Trial) -> None:
    """scan stacks hi values as `ys`, and takes them apart again as `xs`."""

    def program(arrays: Arrays) -> Pytree:
        steps = len(arrays[0])
        _, stack = lax.scan(lambda _, xs: (None, t.call.enter(xs)), None, arrays, length=steps)
        return lax.scan(lambda _, state: (None, t.call.leave(state)), None, stack, length=steps)[1]

    t.equals_plain(program)


@law(hook=CARRY, variants=stepping("grad"), effort="light")
def scan_carries(t: Trial) -> None:
    """scan carries a hi value from each step to the next, and out of the last."""

    def program(arrays: Arrays) -> Pytree:
        def step(state: list[Value], following: Arrays) -> Pytree:
            return t.call.enter(following), t.call.leave(state)

        last, results = lax.scan(step, t.call.enter(at(arrays, 0)), [x[1:] for x in arrays])
        return [jnp.concatenate([ys, y[None]]) for ys, y in zip(results, t.call.leave(last))]

    t.equals_plain(program)


def counted(t: Trial, loop: Function) -> Function:
    """A program that leaves `loop(steps, body, start)` to carry a hi value through a stack."""
    types = [(t.batch + leaf.shape, leaf.dtype) for leaf in t.call.result_leaves]

    def program(arrays: Arrays) -> Pytree:
        def record(i: jax.Array | int, state: list[Value], results: Arrays) -> Pytree:
            return [ys.at[i].set(y) for ys, y in zip(results, t.call.leave(state))]

        def body(i: jax.Array | int, carry: Pytree) -> Pytree:
            return t.call.enter(at(arrays, i + 1)), record(i, *carry)

        start = t.call.enter(at(arrays, 0)), [jnp.zeros(*ty) for ty in types]
        steps = len(arrays[0]) - 1
        return record(steps, *loop(steps, body, start))

    return program


@law(hook=CARRY, variants=stepping("jvp"), effort="light")
def while_loop_carries(t: Trial) -> None:
    """while_loop with a hi value in its carry equals a Python loop."""

    def loop(steps: int, body: Function, start: Pytree) -> Pytree:
        return lax.while_loop(lambda c: c[0] < steps, lambda c: (c[0] + 1, body(*c)), (0, start))[1]

    t.equals_plain(counted(t, loop))


@law(hook=CARRY, variants=stepping("grad"), effort="light")
def fori_loop_carries(t: Trial) -> None:
    """fori_loop with a hi value in its carry equals a Python loop."""
    t.equals_plain(counted(t, lambda steps, body, start: lax.fori_loop(0, steps, body, start)))


def branched(t: Trial, choose: Function) -> None:
    """Hide the first example among decoys, for `choose(index, branches, *states)` to find."""
    count = t.form.branches

    def program(arrays: Arrays) -> Pytree:
        *stacks, index = arrays
        states = [
            t.call.enter([jnp.where(index == i, x[0], x[-1]) for x in stacks]) for i in range(count)
        ]
        branches = [lambda *s, i=i: (t.call.leave(s[i]), s[i]) for i in range(count)]
        inside, chosen = choose(index, branches, *states)
        turns = jnp.arange(len(stacks[0])) % 2
        return [jnp.stack(pair)[turns] for pair in zip(t.call.leave(chosen), inside)]

    t.equals_plain(program, [[False]] * len(t.op.operands))


@law(hook=CARRY, variants=stepping("grad", branches=2), effort="light")
def cond_chooses(t: Trial) -> None:
    """cond, with hi values as operands and results, equals `if`."""
    branched(t, lambda index, branches, *states: lax.cond(index == 0, *branches, *states))


@law(hook=CARRY, variants=stepping("grad", branches=3), effort="light")
def switch_chooses(t: Trial) -> None:
    """switch, with hi values as operands and results, equals indexing a list."""
    branched(t, lax.switch)
