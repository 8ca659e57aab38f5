"""Finite differences of an op that has no model: of its own plain program.

No derivative rule runs here. The program runs in float64 if it is the same function there,
and otherwise in float32, with larger steps and so with more slack.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from hilaws import _jax
from hilaws.arrays import Stack, floats, is_inexact, per_example, widen
from hilaws.errors import Inapplicable, tried
from hilaws.execute.calls import Call
from hilaws.execute.running import Compiled
from hilaws.generate.values import Samples
from hilaws.oracles.conditioning import distance, finite_size
from hilaws.oracles.differences import DOUBLE, SINGLE, Differenced, Line, Stencil
from hilaws.oracles.models import quietly
from hilaws.oracles.precision import Precision

ADVICE = "model= and straight_through= would let its derivatives be checked"
ROUNDS = f"the op rounds or jumps, so its own finite differences say nothing: {ADVICE}"
NOWHERE_SMOOTH = f"the op is nowhere finite and smooth near its examples: {ADVICE}"
POINTS = 17  # on a line that is searched for a jump
ZOOMS = 7
LINES = 4


@dataclass(frozen=True)
class _Program:
    """The plain program, with its free floats in one precision."""

    call: Call
    precision: type[np.floating]
    widened: tuple[int, ...]

    def cast(self, arrays: list[Stack]) -> Samples:
        wanted = [
            np.result_type(self.precision, np.complex64 if spec.dtype.kind == "c" else np.float32)
            if i in self.widened
            else spec.dtype
            for i, spec in enumerate(self.call.op.arrays)
        ]
        every = np.ones(len(arrays[0]), bool)
        return Samples({"arrays": [x.astype(t) for x, t in zip(arrays, wanted)]}, every, ~every)

    @cached_property
    def _like(self) -> Samples:
        return self.cast([np.zeros((1, *shape)) for shape in self.call.shapes])

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self.call.plain, self._like, {})

    @cached_property
    def equations(self) -> list[_jax.Equation]:
        with _jax.x64_if(self.precision is np.float64):
            traced = jax.jit(lambda xs: self.call.plain(xs)).trace(self._like.example(0)["arrays"])
            return list(_jax.equations(_jax.lo_jaxpr(traced)))

    @property
    def narrows(self) -> bool:
        """Whether it turns a float of this precision into a coarser one on the way."""
        eps = np.finfo(self.precision).eps
        for equation in self.equations:
            taken, given = (_epsilons(x) for x in (equation.invars, equation.outvars))
            if any(x <= eps for x in taken) and any(x > eps for x in given):
                return True
        return False

    def __call__(self, arrays: list[Stack]) -> list[Stack]:
        with _jax.x64_if(self.precision is np.float64):
            return [widen(x) for x in self._compiled(self.cast(arrays))]


def _epsilons(variables: Sequence[Any]) -> list[float]:
    types = [x.aval for x in variables if not hasattr(x, "val")]  # as a literal has
    arrays = [x for x in types if isinstance(x, _jax.ShapedArray)]
    return [Precision.of([x.dtype]).eps for x in floats(arrays)]


@dataclass(frozen=True)
class OwnSlopes(Differenced):
    examples: Samples
    run_plain: Callable[[Samples], list[Stack]]  # in the op's own dtypes

    @cached_property
    def _program(self) -> _Program:
        call, arrays = self.graph.calls[0], self.examples.inputs["arrays"]
        free = tuple(i for i, x in enumerate(call.op.arrays) if getattr(x, "role", "") != "part")
        free = tuple(i for i in free if is_inexact(call.op.arrays[i]) and i not in call.op.handles)
        own = self.run_plain(self.examples)
        for precision in (np.float64, np.float32):
            program = self.graph.memo.setdefault(precision, _Program(call, precision, free))
            if tried(partial(self._is_faithful, program, arrays, own)):
                return program
        raise Inapplicable(f"the op works in less than float32, too coarse to difference: {ADVICE}")

    def _is_faithful(self, program: _Program, arrays: list[Stack], own: list[Stack]) -> bool:
        """Whether the op is the same function in this precision, and keeps to it."""
        if program.narrows:
            return False
        near = max(1e-3, 8 * Precision.of(x.dtype for x in [*arrays, *own]).eps)
        with quietly():
            close = [
                per_example(np.all, distance(a, widen(b)) <= near * finite_size(a).max(initial=0))
                for a, b in zip(program(arrays), own, strict=True)
            ]
        return bool(np.mean([x.ravel() for x in close], axis=1).min() >= 0.5)

    @property
    def stencil(self) -> Stencil:
        return DOUBLE if self._program.precision is np.float64 else SINGLE

    def line(self, samples: Samples, required: Stack) -> Line:
        inputs = jax.tree.map(widen, samples.inputs)

        def at(step: float) -> list[Stack]:
            arrays = list(inputs["arrays"])
            for i in self.wrt if step else ():
                arrays[i] = arrays[i] + step * inputs["tangents"][i]
            return self.graph.scored([self._program(arrays)])

        return at

    def jumps(self) -> bool:
        """Whether the results jump somewhere around the examples, as rounded ones do.

        A rule that passes gradients straight through a rounding is no derivative of the op,
        and isn't meant to be. The nearest level may be far off, as for a sign. But a loop
        may never end on inputs that are so far from the example.
        """
        loops = any(equation.primitive.name == "while" for equation in self._program.equations)
        rng, arrays = np.random.default_rng(0), self.examples.inputs["arrays"]
        for row in range(LINES):
            centre = [widen(x[row % len(x), ...]) for x in arrays]
            for far in (False,) if loops else (False, True):
                reach = {i: finite_size(centre[i]) for i in self.wrt}
                reach = {i: 2 * x.max(initial=1) if far else x / 4 for i, x in reach.items()}
                way = {i: x * rng.uniform(-1, 1, centre[i].shape) for i, x in reach.items()}
                with quietly():
                    if tried(partial(self._jumps_along, centre, way)):
                        return True
        return False

    def _jumps_along(self, centre: list[Stack], way: dict[int, Stack]) -> bool:
        """Zoom in on the sharpest bend. A curve or a kink fades, a pole grows, and a jump stays."""
        middle, half, bends = 0.0, 1.0, []
        for _ in range(ZOOMS if self.stencil is DOUBLE else ZOOMS - 2):
            steps = np.linspace(middle - half, middle + half, POINTS)
            arrays = [
                x + np.multiply.outer(steps, way[i]) if i in way else np.stack([x] * POINTS)
                for i, x in enumerate(centre)
            ]
            results = [x.reshape(POINTS, -1) for x in floats(self._program(arrays))]
            table = np.concatenate(results, axis=1)
            noise = 8 * self.stencil.rounding * finite_size(table).max(0)
            bend = finite_size(np.diff(table, 2, axis=0))
            bend = np.where(bend > noise, bend, 0).max(1, initial=0)
            bends.append(bend.max())
            middle, half = steps[1 + bend.argmax()], half * 2.5 / (POINTS - 1)
        return bool(bends[-1]) and all(0.4 < x / bends[-1] < 2.5 for x in bends[-3:])
