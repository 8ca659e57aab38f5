"""Calls that are nearly the same, which a wrong `__eq__` or a shared state would confuse."""

import jax

from hilaws.arrays import Arrays, Function
from hilaws.laws.trial import Trial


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
    return [(x.call.values, jax.device_put(x.samples().example(0)["arrays"])) for x in [t, *others]]
