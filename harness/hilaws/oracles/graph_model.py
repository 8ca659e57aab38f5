"""A graph on plain float64 arrays: its models, and their finite differences.

Rounding is flat almost everywhere, so it is never differenced. A view that was rounded keeps
the offset from its model that it has at the centre, and only the models move.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from hilaws.arrays import Pytree, Stack, along, is_inexact, per_example, widen
from hilaws.declare.subject import Op
from hilaws.execute.graphs import Graph
from hilaws.generate.values import Inputs, Nudge, Samples
from hilaws.oracles.comparing import Expected, Oracle
from hilaws.oracles.conditioning import finite_size, magnitude
from hilaws.oracles.models import evaluate, made_by, quietly
from hilaws.oracles.precision import beyond_range

_STEPS = {1: 1e-5, 2: 1e-4}
AGREEMENT = 1e-5
_ROUNDING = 64 * np.finfo(float).eps
# Ordinary inputs are near 1, so terms that cancel are seldom larger than this.
_CANCELLED = 100


def steps(order: int) -> list[float]:
    """Where to evaluate. A second difference takes a sixth point, to see a kink at its centre."""
    return [k * _STEPS[order] for k in range(-2, 2 + order)] if order else [0]


def differences(points: Sequence[Stack], order: int, samples: Samples) -> tuple[Stack, Stack]:
    """A derivative from its values at `steps`, and its slack, which is NaN where they disagree.

    They do near a kink or a pole, where no answer is right. The other examples decide.
    """
    if not order:
        return points[0], np.zeros(points[0].shape)
    a, b, c, d, e = points[:5]
    h = _STEPS[order]
    third, fourth = (e - a) - 2 * (d - b), (a + e) - 4 * (b + d) + 6 * c
    if order == 1:
        want = (d - b) / (2 * h) - third / (12 * h)
        doubt = (abs(third) + abs(fourth)) / h
    else:
        fifth = (points[5] - a) - 5 * (e - b) + 10 * (d - c)
        want = (b + d - 2 * c) / h**2 - fourth / (12 * h**2)
        doubt = (abs(fourth) + abs(fifth)) / (4 * h**2)
    largest = magnitude(c, samples)
    agreed = doubt <= AGREEMENT * magnitude(want, samples) + _ROUNDING * largest / h**order
    # A masked element has no derivative to compare, and leaves the others theirs.
    masked = ~np.isfinite(np.stack(points)).any(0)
    smooth = per_example(np.all, agreed | masked) & ~masked
    noise = _ROUNDING * np.minimum(largest, np.maximum(finite_size(c), _CANCELLED)) / h**order
    return want, np.where(smooth, noise + 2 * doubt, np.nan)


Through = Callable[[list[Stack], Inputs], list[Stack]]  # from a graph's scored results


@dataclass(frozen=True)
class GraphModel:
    graph: Graph
    # The views of the state and of the results. A result that is None keeps no offset.
    observe: Callable[[Samples], tuple[list[Pytree], list[Pytree]]]
    wrt: Sequence[int]
    # Whether every view keeps its offset, so that a wrong value can't look like a wrong slope.
    slopes_only: bool

    def results(self, samples: Samples) -> list[Stack]:
        with quietly():
            return self._line(samples, samples.ordinary)(0)

    def derivative(self, order: int, through: Through) -> Oracle:
        """The `order`th derivative of `through(results)`, along the tangents of `wrt`."""

        def oracle(samples: Samples, nudge: Nudge | None = None) -> Expected:
            required, samples = samples.ordinary & (nudge is None), samples.nudged(nudge)
            with quietly():
                line = self._line(samples, required)
                centre = line(0)
                points = [through(line(x) if x else centre, samples.inputs) for x in steps(order)]
                found = [differences(leaf, order, samples) for leaf in zip(*points)]
            # Nothing can be asked of an example whose result its dtype can't hold.
            lost = np.zeros(len(samples), bool)
            for ty, x in zip(self.graph.scored_types, centre, strict=True):
                lost |= per_example(np.any, beyond_range(ty.dtype, x)).ravel()
            slack = [np.where(along(lost, x), np.nan, x) for _, x in found]
            return Expected([want for want, _ in found], slack)

        return oracle

    def _rounds(self, op: Op) -> bool:
        return op.straight_through or bool(self.graph.subject.tolerance_of(op).compare)

    def _line(self, samples: Samples, required: Stack) -> Callable[[float], list[Stack]]:
        """The scored results at a step along the tangents. The first call must be for 0."""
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
