"""Example calls of a subject's ops, as its author would write them for `check_op`.

The declaration gives the shapes, and `make` and the view. No model, bound or spec is passed on.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from hilaws import Key, Ref, Static
from hilaws.declare.resolving import at_each_rank
from hilaws.execute.calls import Call
from hilaws.generate import planning, sizing, values
from hilaws.generate.draws import Draw
from hilaws.programs.specs import ops_of

SIZES = Draw(distinct=(4, 2, 6, 3, 5, 7), side=4, large=9, edges=())
SHAPES = ("distinct", "square", "thin")


@dataclass(frozen=True)
class Example:
    name: str
    fn: Callable
    arguments: Callable  # gives the positional ones and the keywords
    on_arrays: bool = False


def examples(subject, shapes=SHAPES):
    """Each op in each kind of shape, on its own operands and then from arrays to arrays."""
    for shape in shapes:
        for op in ops_of(subject).values():
            resolved = at_each_rank(subject, op)[0]
            each = planning.choices_for(resolved) if shape == "distinct" else [None]
            for choices in each:
                choices = choices or (0,) * len(resolved.statics)
                dim = resolved.dims[-1] if shape == "thin" else ""
                sizes = sizing.sizes_for(sizing.Row(resolved, choices, shape, dim=dim), SIZES)
                if sizes is not None:
                    yield from _calls(Call(resolved, sizes, choices), shape)


def _calls(call, shape):
    op, rng = call.op.declared, np.random.default_rng(0)
    drawn = values.draw_arrays(call.bounded(), call.shapes, "ordinary", 1, (), rng).example(0)
    arrays = [values.finish(x, spec, 0, False) for x, spec in zip(drawn["arrays"], call.bounded())]
    if shape == "square" and call.op.arrays[0].is_free:
        arrays[0].flat[0] = 0
    chosen = {x: x.value(i, call.sizes) for x, i in zip(call.op.statics, call.choices)}

    def arguments():
        operands = iter(call.operands(jax.device_put(arrays)))
        args = [chosen[x] if isinstance(x, Static) else next(operands) for x in op.operands]
        return args, {name: chosen[static] for name, static in op.statics.items()}

    name = f"{op.name.rstrip('-')}-{shape}-{''.join(map(str, call.choices))}".rstrip("-")
    if not any(isinstance(x, Key | Ref) for x in op.operands):  # which a call makes of arrays
        yield Example(name, op.fn, arguments)
    if op.fn != call.op.subject.view and op.name != "view-":
        whole = (lambda *xs: call.plain(xs)), (lambda: (jax.device_put(arrays), {}))
        yield Example(f"{name}-whole", *whole, on_arrays=True)
