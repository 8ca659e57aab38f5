"""Making a failing case simpler: one greedy search, and the steps that it can take."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from hilaws.generate.cases import Case

Steps = Callable[[Case], Iterable[Case]]  # the forms that are a step simpler, boldest first
Test = Callable[[Case], bool]
ATTEMPTS = 40  # each traces a program, and may compile it


def shrink(case: Case, simpler: Steps, fails: Test) -> Case:
    """Take any simpler form that still fails, until there is none."""
    tried = {case.key}
    forms = iter(simpler(case))
    while len(tried) <= ATTEMPTS and (form := next(forms, None)):
        if form.key not in tried and fails(form):
            case, forms = form, iter(simpler(form))
        tried.add(form.key)
    return case


def smaller_sizes(case: Case, fits: Test) -> Iterator[Case]:
    """All sizes as small as they can be, then one at a time. Last, values of one decimal."""
    valid = {
        dim: [n for n in range(1, size) if fits(replace(case, sizes=case.sizes | {dim: n}))]
        for dim, size in case.sizes.items()
    }
    changes = [{dim: sizes[0] for dim, sizes in valid.items() if sizes}]
    changes += [{dim: size} for dim, sizes in valid.items() for size in sizes[:3]]
    yield from filter(fits, (replace(case, sizes=case.sizes | change) for change in changes))
    yield replace(case, rounded=True)


def plainer_values(case: Case) -> Iterator[Case]:
    """The saved example with zeros, or else ones: in all arrays, in one, and in one element."""
    arrays = {(name, i): x for name, xs in case.values.items() for i, x in enumerate(xs)}
    places = [[(*at, j) for j in range(len(x))] for at, x in arrays.items() if isinstance(x, list)]
    whole = list(itertools.chain(*places))
    for chosen, number in itertools.product([whole, *places, *([at] for at in whole)], (0, 1)):
        values = copy.deepcopy(case.values)
        for name, i, j in chosen:
            values[name][i][j] = 0 if values[name][i][j] == 0 else number
        if values != case.values:  # and it is no ordinary example any more
            yield replace(case, values=values | {"kind": [False, values["kind"][1]]})
