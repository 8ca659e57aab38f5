"""Oracles that evaluate the declared NumPy models. No code of the type runs here."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from hilaws.calls import Call
from hilaws.comparing import Expected, WrongShapes
from hilaws.derivatives import floats
from hilaws.differences import differences, steps
from hilaws.errors import SetupError
from hilaws.hivalues import is_inexact
from hilaws.precision import beyond_range
from hilaws.values import Nudge, Samples, Stack, along, per_example, widen


def evaluate(f: Callable[..., Any], operands: Sequence[Any], required: Stack, like: Any) -> Any:
    """`f` on each example of `operands`, stacked into the structure of `like`.

    Where it raises on an example that isn't `required`, such as a singular matrix, the
    example lies outside its domain and gets NaN.
    """
    leaves, tree = jax.tree.flatten(list(operands))
    flat = all(isinstance(operand, np.ndarray) for operand in operands)
    wanted, structure = jax.tree.flatten(like)
    shapes = [x.shape[1:] for x in wanted]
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


def _named(f: Any) -> str:
    while hasattr(f, "func"):
        f = f.func
    code = getattr(f, "__code__", None)
    return f"at {code.co_filename}:{code.co_firstlineno}" if code else repr(f)


@dataclass(frozen=True)
class Model:
    """The models of a call's op and makers, placed at the views that the type gave."""

    call: Call
    observe: Callable[[Samples], Any]  # `Call.observed`, on each example
    operand_views: Callable[[Samples], Any]  # likewise

    @cached_property
    def _op(self) -> Callable[..., Any]:
        op = self.call.outline.op
        return self.call.for_model(op.model, op, op.statics)

    @cached_property
    def _makers(self) -> list[Any]:
        return [
            x.maker and self.call.for_model(x.maker.model, x.maker, dict(x.statics))
            for x in self.call.outline.operands
        ]

    def _operands(self, arrays: list[Stack], views: list[Any]) -> list[Any]:
        remaining = iter(views)
        operands = self.call.outline.operands
        return [next(remaining) if x.maker else arrays[x.span.start] for x in operands]

    def _made(self, arrays: list[Stack], views: list[Any], required: Stack) -> list[Any]:
        """The models of the hi operands."""
        makers = [(f, x.span) for f, x in zip(self._makers, self.call.outline.operands) if f]
        return [evaluate(f, arrays[at], required, view) for (f, at), view in zip(makers, views)]

    def values(self, samples: Samples, nudge: Nudge | None = None) -> Expected:
        """The op's model on the views of its operands."""
        views, result = self.observe(samples)
        arrays, op = samples.inputs["arrays"], self.call.outline.op
        narrow = self._operands(arrays, views)
        operands = jax.tree.map(lambda x: nudge(widen(x)) if nudge else widen(x), narrow)
        required = samples.ordinary & all(x.size for x in arrays) & (nudge is None)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            want = jax.tree.leaves(evaluate(self._op, operands, required, result))
            if nudge:
                return Expected(want)
            slack = self._rounding(operands, want)
            slack = [_opinion(x, s, along(required, x)) for x, s in zip(want, slack)]
            if (rows := np.flatnonzero(~samples.ordinary)).size:
                at_edges = jax.tree.map(lambda x: x[rows], (arrays, views, result, want))
                for total, extra in zip(slack, self._float32_limits(*at_edges)):
                    total[rows] += extra
        bounded = op.error is not None
        return Expected(want, slack, bounded, unbounded=op.straight_through and not bounded)

    def results(self, samples: Samples) -> list[Stack]:
        """The floats among the model's results, without running the op."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            arrays, views = jax.tree.map(
                widen, (samples.inputs["arrays"], self.operand_views(samples))
            )
            like = self._blank(samples)
            found = evaluate(self._op, self._operands(arrays, views), samples.ordinary, like)
        return self._floats(found)

    def _blank(self, samples: Samples) -> Any:
        return jax.tree.map(
            lambda ty: np.zeros((len(samples), *ty.shape), ty.dtype), self.call.result_view
        )

    def _floats(self, result: Any) -> list[Stack]:
        pairs = zip(jax.tree.leaves(result), self.call.result_leaves, strict=True)
        return [x for x, ty in pairs if is_inexact(ty)]

    def defined(self, samples: Samples) -> list[int]:
        """The examples for which `values` has an opinion on every element."""
        if not all(x.size for x in samples.inputs["arrays"]) and not self._takes_empty(samples):
            return []
        unknown = [
            per_example(np.any, np.isnan(x)).ravel() for x in self.values(samples).slack or ()
        ]
        return np.flatnonzero(~np.any(unknown, axis=0)).tolist()

    def _takes_empty(self, samples: Samples) -> bool:
        """Asks the models alone, as the type is free to refuse what they do: an empty max."""
        arrays = [widen(x[0, ...]) for x in samples.inputs["arrays"]]
        spans = [x.span for x in self.call.outline.operands]
        try:
            with warnings.catch_warnings(action="error"):
                self._op(
                    *(f(*arrays[at]) if f else arrays[at][0] for f, at in zip(self._makers, spans))
                )
        except Exception:
            return False
        return True

    def _rounding(self, operands: list[Any], want: list[Stack]) -> list[Any]:
        op = self.call.outline.op
        if op.error is None:
            return [0.0] * len(want)
        bound = self.call.for_model(op.error, op, op.statics)

        def spread(*example: Any) -> list[Any]:
            leaves = jax.tree.leaves(bound(*example))
            leaves = leaves * len(want) if len(leaves) == 1 else leaves
            return [np.broadcast_to(b, x.shape[1:]) for b, x in zip(leaves, want, strict=True)]

        spread.func = bound  # type: ignore[attr-defined]
        return list(evaluate(spread, operands, np.full(len(want[0]), want[0].size > 0), want))

    def _float32_limits(
        self, arrays: list[Stack], views: list[Any], result: Any, want: list[Stack]
    ) -> list[Stack]:
        """What the model's own formula loses at the edges, in the operands' precision.

        A type is held to what plain arithmetic achieves, and no more. Where that leaves
        the dtype's range the model has no opinion.
        """
        optional = np.zeros(len(want[0]), bool)
        operands = self._operands(arrays, views)
        small = optional.copy()
        for x in filter(is_inexact, arrays):
            small |= per_example(np.any, (x != 0) & (abs(widen(x)) < 1e-6)).ravel()

        def lost(under: Any) -> list[Stack]:
            with np.errstate(over="raise", under=under):
                made = jax.tree.leaves(self._made(arrays, views, optional))
                narrow = jax.tree.leaves(evaluate(self._op, operands, optional, result))
            with np.errstate(over="raise"):  # a sum in another order could overflow
                worst = evaluate(self._op, jax.tree.map(abs, operands), optional, result)
            broken = optional.copy()
            for x in [*made, *jax.tree.leaves(views), *jax.tree.leaves(worst)]:
                broken |= per_example(np.any, ~np.isfinite(widen(x))).ravel()
            errors = [4 * abs(a + 0.0 - b) for a, b in zip(narrow, want)]
            return [np.where(np.isfinite(e) & ~along(broken, e), e, np.nan) for e in errors]

        # Underflow is routine for large inputs, as in a softmax.
        lenient = lost("ignore")
        strict = lost("raise") if small.any() else lenient
        return [np.where(along(small, a), a, b) for a, b in zip(strict, lenient)]

    def derivative(
        self,
        wrt: Sequence[int],
        order: int = 1,
        through: Callable[[list[Stack], Any], list[Stack]] = lambda leaves, _: leaves,
    ) -> Callable[..., Expected]:
        """Finite differences of `through(result)` along the tangents of the arrays `wrt`.

        Rounding is flat almost everywhere, so it is never differenced. Each view keeps the
        offset from its model that it has at the centre, and only the models move.
        At first order `through` is linear, so the result's own offset drops out.
        """

        def oracle(samples: Samples, nudge: Nudge | None = None) -> Expected:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                line = self._line(samples, wrt, order, nudge)
                inputs = jax.tree.map(nudge or (lambda x: x), samples.inputs)
                points = [through(line(step), inputs) for step in steps(order)]
                found = [differences(leaf, order, samples) for leaf in zip(*points)]
            return Expected([want for want, _ in found], [slack for _, slack in found])

        return oracle

    def _line(
        self, samples: Samples, wrt: Sequence[int], order: int, nudge: Nudge | None
    ) -> Callable[[float], list[Stack]]:
        def given(x: Stack) -> Stack:
            return nudge(widen(x)) if nudge else widen(x)

        if order == 1:
            views, result = jax.tree.map(given, self.operand_views(samples)), self._blank(samples)
        else:
            views, result = jax.tree.map(given, self.observe(samples))
        arrays, tangents = (list(map(given, samples.inputs[x])) for x in ("arrays", "tangents"))
        required = samples.ordinary & (nudge is None)
        made = self._made(arrays, views, required)

        def model(arrays: list[Stack], views: list[Any]) -> Any:
            return evaluate(self._op, self._operands(arrays, views), required, result)

        centre = model(arrays, views)
        seen = centre if order == 1 else result
        # No derivative can be asked of a result that its dtype can't hold.
        pairs = zip(floats(self.call.result_leaves), self._floats(centre), strict=True)
        held = [~beyond_range(ty.dtype, x) for ty, x in pairs]

        def at(step: float) -> list[Stack]:
            out = centre
            if step:
                moved = [x + step * tangents[i] if i in wrt else x for i, x in enumerate(arrays)]
                out = model(moved, shifted(views, self._made(moved, views, required), made))
            found = self._floats(shifted(seen, out, centre))
            return [np.where(fits, x, np.nan) for x, fits in zip(found, held)]

        return at


def shifted(seen: Any, moved: Any, centre: Any) -> Any:
    """What was `seen` at the centre, moved as the model has moved from its own `centre`."""

    def shift(x: Stack, a: Stack, b: Stack) -> Stack:
        return np.where(a == b, x, x + (a - b)) if is_inexact(x) else x

    return jax.tree.map(shift, seen, moved, centre)


def _opinion(want: Stack, slack: Stack | float, ordinary: Stack) -> Stack:
    """An infinity or NaN on ordinary inputs is the answer, as in a mask. At an edge it is none."""
    return np.where(np.isfinite(want), slack, np.where(ordinary, 0, np.nan))
