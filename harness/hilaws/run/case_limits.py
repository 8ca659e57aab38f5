"""How large a saved case may be. Each of its sizes can be modest, and their product not."""

import math
from contextlib import suppress

from hilaws.errors import SetupError
from hilaws.laws.trial import BaseTrial

# A planned array has up to 2**16 elements before its batch axes, and up to 512 examples.
MAX_ARRAY = 2**23
MAX_ARRAY_IN_ALL_EXAMPLES = 2**26
MAX_STEPS = 2**36  # an op may loop over all of its dimensions at once, as a matmul does


def require_modest(trial: BaseTrial) -> None:
    """Refuse a case that fits its check, but would exhaust the machine. This draws no values."""
    case, batch = trial.case, math.prod(trial.batch)
    for call in trial.graph.calls:
        shapes = list(call.shapes)
        with suppress(Exception):  # the type doesn't trace, which is for the replay to report
            shapes += [leaf.shape for leaf in call.result_leaves]
        largest = batch * max(map(math.prod, shapes), default=1)
        steps = batch * math.prod(call.sizes.values()) * case.examples
        for what, size, limit in [
            ("elements in one array", largest, MAX_ARRAY),
            ("elements over its examples", largest * case.examples, MAX_ARRAY_IN_ALL_EXAMPLES),
            ("as the product of its sizes and examples", steps, MAX_STEPS),
        ]:
            if size > limit:
                raise SetupError(f"the case is too large: {size:,} {what}; the limit is {limit:,}")
