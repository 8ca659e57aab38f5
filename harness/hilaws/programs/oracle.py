"""The same program on plain float64 arrays: the graph's models, and their finite differences.

Every transformation keeps a program's value or takes its derivative along the drawn
tangents, so all that the oracle needs to know of them is how many derivatives they take.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from hilaws.comparing import Expected, Oracle
from hilaws.derivatives import floats, host_bent
from hilaws.differences import differences, steps
from hilaws.models import evaluate, shifted
from hilaws.precision import beyond_range
from hilaws.programs.graphs import Graph
from hilaws.subject import Op
from hilaws.values import Nudge, Samples, Stack, widen


def _rounds(op: Op, graph: Graph) -> bool:
    """Whether the op's result may differ from its model's, by an offset to be frozen."""
    return op.straight_through or bool((op.tolerance or graph.subject.tolerance).compare)


def _modelled(graph: Graph, arrays: list[Stack], seen: Any, offsets: dict[Any, Any]) -> list[Any]:
    """The kept results. The first call fills `offsets`, and later ones use them."""
    optional = np.zeros(len(arrays[0]), bool)  # a chain can leave a model's domain

    def model(site: Any, call: Any, op: Any, statics: Any, operands: Any, view: Any) -> Any:
        result = evaluate(call.for_model(op.model, op, dict(statics)), operands, optional, view)
        if not _rounds(op, graph):
            return result
        return shifted(view, result, offsets.setdefault(site, result))

    values: dict[Any, Any] = {}
    results = []
    for node, (call, (_, sources)) in enumerate(zip(graph.calls, graph.steps)):
        operands = []
        for operand, (source, index) in zip(call.outline.operands, sources):
            if source == "state":
                own, view = arrays[graph.makers[index][1]], seen[0][index]
                operands.append(
                    model((source, index), call, operand.maker, operand.statics, own, view)
                )
            else:
                operands.append(arrays[index] if source == "dense" else values[source][index])
        op = call.outline.op
        result = model(node, call, op, op.statics, operands, seen[1][node])
        # A hi leaf of the result has a whole pytree for its view.
        values[node] = [*operands, *jax.tree.structure(call.types[1]).flatten_up_to(result)]  # type: ignore[attr-defined]
        results.append(result)
    return graph.scored(results, seen[1])


def program_model(
    graph: Graph, observe: Callable[[Samples], Any], wrt: Sequence[int], order: int
) -> Oracle:
    """The score's `order`th derivative, and then the views of the state.

    Nudged inputs go through `observe` again, so that an input near a rounding tie shows
    both of the levels that a correct program could give.
    """

    def oracle(samples: Samples, nudge: Nudge | None = None) -> Expected:
        if nudge:
            samples = samples.with_inputs(**jax.tree.map(nudge, samples.inputs))
        narrow = observe(samples)
        seen, inputs = jax.tree.map(widen, (narrow, samples.inputs))
        offsets: dict[Any, Any] = {}

        def modelled(step: float) -> list[Stack]:
            pairs = enumerate(zip(inputs["arrays"], inputs["tangents"]))
            moved = [x + step * dx if i in wrt else x for i, (x, dx) in pairs]
            return _modelled(graph, moved, seen, offsets)

        def score(results: list[Stack]) -> Stack:
            return np.zeros(len(samples)) + host_bent(results, inputs["cotangents"])

        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results = modelled(0)
            want = centre = score(results)
            slack = np.zeros(len(samples))
            if order:
                points = [score(modelled(step)) if step else centre for step in steps(order)]
                want, slack = differences(points, order, samples)
        # A chain can grow past float32, in the score or in a result that it drops.
        fits = np.abs(want) + np.abs(centre) < 1e30
        for x in floats(jax.tree.leaves(seen)) if graph.nodes[1:] else ():
            fits &= (np.abs(x) < 1e15).reshape(len(x), -1).all(1)
        for x, ty in zip(results, graph.scored(narrow[1]), strict=True):
            fits &= ~beyond_range(ty.dtype, x).reshape(len(x), -1).any(1)
        views = jax.tree.leaves(seen[0])
        return Expected([want, *views], [np.where(fits, slack, np.nan), *[0.0] * len(views)])

    return oracle
