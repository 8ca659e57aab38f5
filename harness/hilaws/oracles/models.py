"""Oracles that evaluate the declared NumPy models. No code of the type runs here."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import jax
import numpy as np

from hilaws.arrays import Function, Pytree, Stack, along, is_inexact, per_example, widen
from hilaws.errors import SetupError, tried
from hilaws.execute.calls import Call
from hilaws.generate.values import Nudge, Samples
from hilaws.oracles.comparing import Expected, WrongShapes


@contextmanager
def quietly() -> Iterator[None]:
    """A model may leave its domain, which is no news to warn of."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def evaluate(f: Function, operands: Sequence[Pytree], required: Stack, like: Pytree) -> Pytree:
    """`f` on each example of `operands`, stacked into the structure of the types `like`.

    Where it raises on an example that isn't `required`, such as a singular matrix, the
    example lies outside its domain and gets NaN.
    """
    leaves, tree = jax.tree.flatten(list(operands))
    flat = all(isinstance(operand, np.ndarray) for operand in operands)
    wanted, structure = jax.tree.flatten(like)
    shapes = [x.shape for x in wanted]
    results = []
    for needed, *example in zip(required, *leaves, strict=True):
        try:
            result = f(*(example if flat else jax.tree.unflatten(tree, example)))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if needed:
                raise SetupError(f"the model {_named(f)} raised {error!r}") from error
            result = [np.full(shape, np.nan) for shape in shapes]
        results.append([result] if isinstance(result, np.ndarray) else jax.tree.leaves(result))
    if (found := [np.shape(x) for x in results[0]]) != shapes:
        raise WrongShapes("the result and its model have different shapes", shapes, found)
    return jax.tree.unflatten(structure, [widen(np.array(column)) for column in zip(*results)])


def made_by(call: Call, operand: int, arrays: list[Stack], required: Stack) -> Pytree:
    """The model of a hi operand, from the arrays that it is made of."""
    return evaluate(call.maker_model(operand), arrays, required, call.view_of_operand(operand))


def _named(f: object) -> str:
    while hasattr(f, "func"):
        f = f.func
    code = getattr(f, "__code__", None)
    return f"at {code.co_filename}:{code.co_firstlineno}" if code else repr(f)


@dataclass(frozen=True)
class Model:
    """The models of a call's op and makers, placed at the views that the type gave."""

    call: Call
    observe: Callable[[Samples], Pytree]  # `Call.observed`, on each example

    def _operands(self, arrays: list[Stack], views: list[Pytree]) -> list[Pytree]:
        remaining = iter(views)
        operands = self.call.op.operands
        return [next(remaining) if x.maker else arrays[x.span.start] for x in operands]

    def _on(self, operands: list[Pytree], required: Stack) -> list[Stack]:
        return jax.tree.leaves(evaluate(self.call.model, operands, required, self.call.result_view))

    def values(self, samples: Samples, nudge: Nudge | None = None) -> Expected:
        """The op's model on the views of its operands."""
        views, _ = self.observe(samples)
        arrays, op = samples.inputs["arrays"], self.call.op.declared
        narrow = self._operands(arrays, views)
        operands = jax.tree.map(lambda x: nudge(widen(x)) if nudge else widen(x), narrow)
        required = samples.ordinary & all(x.size for x in arrays) & (nudge is None)
        with quietly():
            want = self._on(operands, required)
            if nudge:
                return Expected(want)
            slack = self._rounding(operands, want)
            slack = [_opinion(x, s, along(required, x)) for x, s in zip(want, slack)]
            if (rows := np.flatnonzero(~samples.ordinary)).size:
                at_edges = jax.tree.map(lambda x: x[rows], (arrays, views, want))
                for total, extra in zip(slack, self._float32_limits(*at_edges)):
                    total[rows] += extra
        bounded = op.error is not None
        return Expected(want, slack, bounded, unbounded=op.straight_through and not bounded)

    def defined(self, samples: Samples) -> list[int]:
        """The examples for which `values` has an opinion on every element."""
        if not all(x.size for x in samples.inputs["arrays"]) and not self.takes(samples):
            return []
        slack = map(np.asarray, self.values(samples).slack)
        unknown = [per_example(np.any, np.isnan(x)).ravel() for x in slack]
        return np.flatnonzero(~np.any(unknown, axis=0)).tolist()

    def takes(self, samples: Samples) -> bool:
        """Asks the models alone, as the type is free to refuse what they do: an empty max."""
        arrays = [widen(x[0, ...]) for x in samples.inputs["arrays"]]
        call, spans = self.call, [x.span for x in self.call.op.operands]
        with warnings.catch_warnings(action="ignore" if all(x.size for x in arrays) else "error"):
            made = (call.maker_model(i)(*arrays[spans[i]]) for i in call.made)
            return tried(lambda: [call.model(*self._operands(arrays, list(made)))]) is not None

    def _rounding(self, operands: list[Pytree], want: list[Stack]) -> Sequence[Stack | float]:
        op = self.call.op.declared
        if op.error is None:
            return [0.0] * len(want)
        bound = self.call.like_a_model(op.error)

        def spread(*example: Pytree) -> list[Pytree]:
            leaves = jax.tree.leaves(bound(*example))
            leaves = leaves * len(want) if len(leaves) == 1 else leaves
            return [np.broadcast_to(b, x.shape[1:]) for b, x in zip(leaves, want, strict=True)]

        spread.func = bound  # type: ignore[attr-defined]
        required = np.full(len(want[0]), want[0].size > 0)
        return evaluate(spread, operands, required, self.call.result_leaves)

    def _float32_limits(
        self, arrays: list[Stack], views: list[Pytree], want: list[Stack]
    ) -> list[Stack]:
        """What the model's own formula loses at the edges, in the operands' precision.

        A type is held to what plain arithmetic achieves, and no more. Where that leaves
        the dtype's range the model has no opinion.
        """
        optional = np.zeros(len(want[0]), bool)
        operands = self._operands(arrays, views)
        makers, small = [(i, self.call.op.operands[i]) for i in self.call.made], optional.copy()
        for x in filter(is_inexact, arrays):
            small |= per_example(np.any, (x != 0) & (abs(widen(x)) < 1e-6)).ravel()

        def lost(under: Literal["ignore", "raise"]) -> list[Stack]:
            with np.errstate(over="raise", under=under):
                made = [made_by(self.call, i, arrays[x.span], optional) for i, x in makers]
                narrow = self._on(operands, optional)
            with np.errstate(over="raise"):  # a sum in another order could overflow
                worst = self._on(jax.tree.map(abs, operands), optional)
            broken = optional.copy()
            for x in jax.tree.leaves([made, views, worst]):
                broken |= per_example(np.any, ~np.isfinite(widen(x))).ravel()
            errors = [4 * abs(a + 0.0 - b) for a, b in zip(narrow, want)]
            return [np.where(np.isfinite(e) & ~along(broken, e), e, np.nan) for e in errors]

        # Underflow is routine for large inputs, as in a softmax.
        lenient = lost("ignore")
        strict = lost("raise") if small.any() else lenient
        return [np.where(along(small, a), a, b) for a, b in zip(strict, lenient)]


def _opinion(want: Stack, slack: Stack | float, ordinary: Stack) -> Stack:
    """An infinity or NaN on ordinary inputs is the answer, as in a mask. At an edge it is none."""
    return np.where(np.isfinite(want), slack, np.where(ordinary, 0, np.nan))
