"""A case's examples: drawn from its seed, with its saved values in the first place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hilaws._jax import ShapedArray
from hilaws.arrays import Stack, Typed, along, is_inexact, widen
from hilaws.declare.operands import Example
from hilaws.declare.shapes import Shape
from hilaws.execute.graphs import Graph
from hilaws.generate import values
from hilaws.generate.cases import Case
from hilaws.generate.values import Inputs, Samples

_PURPOSES = ("arrays", "tangents", "cotangents", "order")
OUTSIZED = 100


@dataclass(frozen=True)
class Sampler:
    graph: Graph
    case: Case
    weighted: Callable[[], list[ShapedArray]]  # the results that get a cotangent
    kind: str = "ordinary"
    batch: tuple[int, ...] = ()
    branches: int = 0

    def rng(self, purpose: str) -> values.Rng:
        return np.random.default_rng([self.case.seed, _PURPOSES.index(purpose)])

    def _saved(self, name: str, stacks: list[Stack]) -> list[Stack]:
        for stack, saved in zip(stacks, self.case.values.get(name, ())):
            stack[0] = values.from_json(saved, stack[0, ...])
        return stacks

    @cached_property
    def arrays(self) -> Samples:
        case, specs, rng = self.case, self.graph.arrays, self.rng("arrays")
        full = [self.batch + shape for shape in self.graph.shapes]
        drawn = values.draw_arrays(specs, full, self.kind, case.examples, case.edges, rng)
        stacks = [
            values.finish(x, spec, 1 + len(self.batch), case.rounded)
            for x, spec in zip(drawn.inputs["arrays"], specs)
        ]
        if self.branches:  # a traced index, after the op's arrays
            stacks.append(np.arange(case.examples, dtype=np.int32) % self.branches)
        if case.values:
            drawn.ordinary[0], drawn.extreme[0] = case.values.get("kind", [True, False])
        return drawn.with_inputs(arrays=self._saved("arrays", stacks))

    @cached_property
    def with_directions(self) -> Samples:
        """With a tangent for each array, and a cotangent for each result that takes one."""
        return self._with_directions([1.0 for _ in self.weighted()])

    def balanced(self, results: list[Stack], power: int) -> Samples:
        """`with_directions`, for a score in which the `results` stand at this power."""
        return self._with_directions(_balance(results, self.arrays.ordinary, power))

    def _with_directions(self, units: Sequence[float | Stack]) -> Samples:
        pairs = zip(self.graph.shapes, self.arrays.inputs["arrays"])
        forms: dict[str, list[tuple[Shape, Typed, float | Stack]]] = {
            "tangents": [(shape, x, _unit(x[self.arrays.ordinary])) for shape, x in pairs],
            "cotangents": [(x.shape, x, unit) for x, unit in zip(self.weighted(), units)],
        }
        drawn: Inputs = {name: [] for name in forms}
        for name, stacks in drawn.items():
            rng = self.rng(name)
            for shape, like, unit in forms[name]:
                dtype = like.dtype if is_inexact(like) else np.float32
                x = values.normal((self.case.examples, *self.batch, *shape), dtype, rng)
                stacks.append(((np.round(x, 1) if self.case.rounded else x) * unit).astype(dtype))
        for i, (spec, x) in enumerate(zip(self.graph.arrays, self.arrays.inputs["arrays"])):
            if isinstance(spec, Example) and is_inexact(spec):
                drawn["tangents"][i] = _suited(drawn["tangents"][i], x, spec)
            elif self.kind == "scaled" and is_inexact(spec):
                drawn["tangents"][i] = _in_step(drawn["tangents"][i], x, self.arrays.ordinary)
        return self.arrays.with_inputs(**{k: self._saved(k, v) for k, v in drawn.items()})

    def admits(self, case: Case, before: Case) -> bool:
        """Whether the saved arrays in which `case` differs from `before` are valid operands."""
        likes, specs = self.arrays.example(0)["arrays"], self.graph.arrays
        each = zip(case.values["arrays"], before.values["arrays"], likes, specs)
        changed = ((values.from_json(x, like), spec) for x, old, like, spec in each if x != old)
        return all(values.is_valid(x, spec, len(self.batch)) for x, spec in changed)


def _balance(results: list[Stack], ordinary: Stack, power: int) -> list[Stack]:
    """Weights under which no outsized result drowns the others. A mask's infinity gets none."""
    sizes = [abs(widen(y) + 0.0) for y in results]
    usual = np.concatenate([np.zeros(0), *(size[ordinary].ravel() for size in sizes)])
    usual = usual[np.isfinite(usual) & (usual > 0)]
    limit = OUTSIZED * max(1, np.quantile(usual, 0.1) if usual.size else 1)
    weights = []
    for size in sizes:
        size = np.where(np.isnan(size) | (np.isinf(size) & ~along(ordinary, size)), 0, size)
        # Powers of two, so that the last bits of a result don't change the case.
        weight = 2.0 ** (-power * np.ceil(np.log2(np.maximum(size / limit, 1))))
        weights.append(np.where(weight > 1e-20, weight, 0))
    return weights


def _suited(tangents: Stack, x: Stack, spec: Example) -> Stack:
    """Directions that keep an example's structure, and are small beside each small element."""
    sizes, unit = abs(widen(x)), _unit(x)
    ordinary = (sizes > 0) & np.isfinite(sizes)
    shares = np.where(ordinary, np.minimum(10 * sizes / unit, 1), 1)
    directions = widen(tangents) * shares / max(1, min(unit, 16))
    return (spec.along(directions) if spec.along else directions).astype(tangents.dtype)


def _in_step(tangents: Stack, x: Stack, ordinary: Stack) -> Stack:
    """Directions that are small beside a small element, and don't vanish beside a large one."""
    sizes = abs(widen(x))
    shares = np.where(sizes > 0, np.maximum(np.minimum(10 * sizes, 1), sizes / 1e3), 1)
    return (widen(tangents) * np.where(along(ordinary, x), 1, shares)).astype(tangents.dtype)


def _unit(x: Stack) -> float:
    """The size of a tangent. A step along it must be small next to `x`, whatever its bounds."""
    sizes = abs(widen(x) + 0.0)
    sizes = sizes[np.isfinite(sizes)]
    typical = float(sizes.mean()) if sizes.size else 0.0
    return 1.0 if 0.1 < typical < 10 or not typical > 0 else typical
