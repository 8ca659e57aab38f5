"""Control flow: loops and branches that carry hi values equal their Python forms."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from hilaws.calls import Arrays
from hilaws.laws._variants import in_modes
from hilaws.outline import Outline
from hilaws.registry import Variants, law
from hilaws.trial import Trial

CARRY = "the type's equality, lo_ty and tangent type"


def stepping(*modes: str, **common: object) -> Callable[[Outline], Variants]:
    return lambda op: in_modes(op, "value", *modes, batch=1, **common)


def at(arrays: Arrays, i: Any) -> list[Any]:
    return [x[i] for x in arrays]


@law(
    "control_flow",
    hook="leading_axis_spec",
    needs=["scan"],
    variants=stepping("grad"),
    effort="light",
)
def scan_stacks_and_slices(t: Trial) -> None:
    """scan stacks hi values as `ys`, and takes them apart again as `xs`."""

    def program(arrays: Arrays) -> Any:
        steps = len(arrays[0])
        _, stack = lax.scan(lambda _, xs: (None, t.call.enter(xs)), None, arrays, length=steps)
        return lax.scan(lambda _, state: (None, t.call.leave(state)), None, stack, length=steps)[1]

    t.equals_plain(program)


@law("control_flow", hook=CARRY, variants=stepping("grad"), effort="light")
def scan_carries(t: Trial) -> None:
    """scan carries a hi value from each step to the next, and out of the last."""

    def program(arrays: Arrays) -> Any:
        def step(state: Any, following: Arrays) -> Any:
            return t.call.enter(following), t.call.leave(state)

        last, results = lax.scan(step, t.call.enter(at(arrays, 0)), [x[1:] for x in arrays])
        return [jnp.concatenate([ys, y[None]]) for ys, y in zip(results, t.call.leave(last))]

    t.equals_plain(program)


def counted(t: Trial, loop: Callable[..., Any]) -> Callable[[Arrays], Any]:
    """A program that leaves `loop(steps, body, start)` to carry a hi value through a stack."""
    types = [(t.batch + leaf.shape, leaf.dtype) for leaf in t.call.result_leaves]

    def program(arrays: Arrays) -> Any:
        def record(i: Any, state: Any, results: Arrays) -> Any:
            return [ys.at[i].set(y) for ys, y in zip(results, t.call.leave(state))]

        def body(i: Any, carry: Any) -> Any:
            return t.call.enter(at(arrays, i + 1)), record(i, *carry)

        start = t.call.enter(at(arrays, 0)), [jnp.zeros(*ty) for ty in types]
        steps = len(arrays[0]) - 1
        return record(steps, *loop(steps, body, start))

    return program


@law("control_flow", hook=CARRY, variants=stepping("jvp"), effort="light")
def while_loop_carries(t: Trial) -> None:
    """while_loop with a hi value in its carry equals a Python loop."""

    def loop(steps: int, body: Any, start: Any) -> Any:
        return lax.while_loop(lambda c: c[0] < steps, lambda c: (c[0] + 1, body(*c)), (0, start))[1]

    t.equals_plain(counted(t, loop))


@law("control_flow", hook=CARRY, variants=stepping("grad"), effort="light")
def fori_loop_carries(t: Trial) -> None:
    """fori_loop with a hi value in its carry equals a Python loop."""
    t.equals_plain(counted(t, lambda steps, body, start: lax.fori_loop(0, steps, body, start)))


def branched(t: Trial, choose: Callable[..., Any]) -> None:
    """Hide the first example among decoys, for `choose(index, branches, *states)` to find."""
    count = t.variant["branches"]

    def program(arrays: Arrays) -> Any:
        *stacks, index = arrays
        states = [
            t.call.enter([jnp.where(index == i, x[0], x[-1]) for x in stacks]) for i in range(count)
        ]
        branches = [lambda *s, i=i: (t.call.leave(s[i]), s[i]) for i in range(count)]
        inside, chosen = choose(index, branches, *states)
        turns = jnp.arange(len(stacks[0])) % 2
        return [jnp.stack(pair)[turns] for pair in zip(t.call.leave(chosen), inside)]

    t.equals_plain(program, [[False]] * len(t.outline.operands))


@law("control_flow", hook=CARRY, variants=stepping("grad", branches=2), effort="light")
def cond_chooses(t: Trial) -> None:
    """cond, with hi values as operands and results, equals `if`."""
    branched(t, lambda index, branches, *states: lax.cond(index == 0, *branches, *states))


@law("control_flow", hook=CARRY, variants=stepping("grad", branches=3), effort="light")
def switch_chooses(t: Trial) -> None:
    """switch, with hi values as operands and results, equals indexing a list."""
    branched(t, lax.switch)
