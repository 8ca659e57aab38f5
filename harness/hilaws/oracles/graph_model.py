"""A graph on plain float64 arrays: its models, as something to difference.

Rounding is flat almost everywhere, so it is never differenced. A view that was rounded keeps
the offset from its model that it has at the centre, and only the models move.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from hilaws.arrays import Pytree, Stack, is_inexact, per_example, widen
from hilaws.declare.subject import Op
from hilaws.generate.values import Inputs, Samples
from hilaws.oracles.differences import Differenced, Line
from hilaws.oracles.models import evaluate, made_by, quietly


@dataclass(frozen=True)
class GraphModel(Differenced):
    # The views of the state and of the results. A result that is None keeps no offset.
    observe: Callable[[Samples], tuple[list[Pytree], list[Pytree]]]
    # Whether every view keeps its offset, so that a wrong value can't look like a wrong slope.
    slopes_only: bool

    def _rounds(self, op: Op) -> bool:
        return op.straight_through or bool(self.graph.subject.tolerance_of(op).compare)

    def line(self, samples: Samples, required: Stack) -> Line:
        graph, inputs = self.graph, jax.tree.map(widen, samples.inputs)
        seen_state, seen_results = jax.tree.map(widen, self.observe(samples))
        required = required & self.slopes_only  # a chain can leave a model's domain
        centres: dict[object, Pytree] = {}

        def placed(site: object, op: Op, result: Pytree, seen: Pytree) -> Pytree:
            if seen is None or not (self.slopes_only or self._rounds(op)):
                return result
            return jax.tree.map(_shifted, seen, result, centres.setdefault(site, result))

        def at(step: float) -> list[Stack]:
            dense = list(inputs["arrays"])
            for i in self.wrt if step else ():
                dense[i] = dense[i] + step * inputs["tangents"][i]
            values: dict[object, list[Pytree]] = {"dense": dense, "state": []}
            for i, x in enumerate(graph.state):
                made = made_by(x.call, x.operand, dense[x.span], required)
                values["state"].append(placed(("state", i), x.maker, made, seen_state[i]))
            results = []
            for node, (call, origins) in enumerate(zip(graph.calls, graph.origins)):
                operands = [values[holder][position] for holder, position in origins]
                result = evaluate(call.model, operands, required, call.result_view)
                results.append(placed(node, call.op.declared, result, seen_results[node]))
                if node + 1 < len(graph.calls):  # a hi leaf has a whole pytree for its view
                    leaves: Pytree = jax.tree.structure(call.types[1])
                    values[node] = [*operands, *leaves.flatten_up_to(results[-1])]
            return graph.scored(results)

        return at


def paired(xs: Sequence[Stack], ys: Sequence[Stack]) -> Stack:
    """For each example, the pairing under which JAX's cotangents are adjoint to its tangents."""
    pairs = [(widen(x), widen(y)) for x, y in zip(xs, ys, strict=True)]
    with quietly():
        products = [np.where(np.isinf(x) & (y == 0), 0, x * y).real for x, y in pairs]
        return np.sum([per_example(np.sum, product).ravel() for product in products], axis=0)


def weighted(results: list[Stack], inputs: Inputs) -> list[Stack]:
    return [paired(results, inputs["cotangents"])]


def curved(results: list[Stack], inputs: Inputs) -> list[Stack]:
    """The score of `derivatives.bent`, in float64."""
    weights = inputs["cotangents"]
    kept = [
        np.where(widen(w) == 0, 0, widen(y) + 0.0) for y, w in zip(results, weights, strict=True)
    ]
    return weighted([y + y * y / 2 for y in kept], inputs)


def _shifted(seen: Stack, moved: Stack, centre: Stack) -> Stack:
    """What was `seen` at the centre, moved as the model has moved from its own `centre`."""
    return np.where(moved == centre, seen, seen + (moved - centre)) if is_inexact(seen) else seen
