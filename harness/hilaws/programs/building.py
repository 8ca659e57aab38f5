"""From a spec to a program, and the law that every program is held to."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from hilaws.calls import Arrays
from hilaws.devices import explicit_mesh
from hilaws.errors import Inapplicable
from hilaws.hivalues import is_inexact
from hilaws.programs import graphs
from hilaws.programs.context import MESH, Context, context
from hilaws.programs.oracle import program_model
from hilaws.programs.specs import MAX_DEPTH, Spec
from hilaws.programs.transformations import TRANSFORMATIONS
from hilaws.running import Shardings
from hilaws.trial import Trial
from hilaws.values import Samples, Stack, widen

MAX_ORDER = 2  # finite differences go no further
SETTINGS = {
    "checks": "jax_enable_checks",
    "leaks": "jax_check_tracer_leaks",
    "nans": "jax_debug_nans",
    "x64": "jax_enable_x64",
}
_CHECKING: dict[str, Callable[[bool], AbstractContextManager[Any]]] = {
    "": lambda on: nullcontext(),
    "checks": jax.enable_checks,
    "leaks": jax.check_tracer_leaks,
    "nans": jax.debug_nans,
    "x64": jax.enable_x64,
}


def order_of(spec: Spec) -> int:
    return sum(TRANSFORMATIONS[name].order for name, _ in spec.stack)


def is_possible(spec: Spec, eager: bool) -> bool:
    """The rules that spare running a program to learn that it makes no sense."""
    stack = [TRANSFORMATIONS.get(name) for name, _ in spec.stack]
    return (
        all(t and role in t.roles for t, (_, role) in zip(stack, spec.stack))
        and len(stack) <= MAX_DEPTH
        and order_of(spec) <= MAX_ORDER
        and sum(t.mesh for t in stack if t) <= 1
        and not any(t.outermost for t in stack[eager:] if t)
    )


def needs_of(spec: Spec) -> list[str]:
    """The features that a subject must claim for this program to be run on it."""
    needs = [need for name, _ in spec.stack for need in TRANSFORMATIONS[name].needs]
    if order_of(spec) > 1:
        needs.append("second_order")
    if spec.checking == "x64":
        needs.append("x64")
    return needs


def lacks(graph: graphs.Graph, spec: Spec) -> str | None:
    """Why the subject doesn't claim to support this program, if it doesn't."""
    needs = needs_of(spec)
    if order_of(spec) and not any(map(is_inexact, graph.arrays)):
        return "there is no array of floats to differentiate"
    real = [name for name, _ in spec.stack if TRANSFORMATIONS[name].real]
    if real and any(array.dtype.kind == "c" for array in graph.arrays):
        return f"{real[0]} takes no complex arrays"
    makers = [x.maker for call in graph.calls for x in call.outline.operands if x.maker]
    reasons = [call.outline.lacks(*needs) for call in graph.calls]
    reasons += [f"{n} is declared unsupported" for m in makers for n in needs if n in m.unsupported]
    return next(filter(None, reasons), None)


def describe(spec: Spec, graph: graphs.Graph, eager: bool) -> str:
    """Such as `vmap(scan(dequantize))`, with the role where it isn't `through`."""
    text = str(graph)
    for name, role in reversed(spec.stack):
        text = f"{name}{f'[{role}]' * (role != 'through')}({text})"
    text = text if eager else f"jit({text})"
    return f"{text} with {SETTINGS[spec.checking]}" if spec.checking else text


def _wrapped(c: Context, apply: Any, f: Any) -> Any:
    """`f` under one more transformation, which meets the hi values as the role says."""

    def wrapped(x: Any) -> Any:
        dense, state = x

        def g(y: Any) -> Any:
            given = state if c.role == "closure" else c.enter(y[0]) if c.role == "inside" else y[1]
            score, returned = f((y[0], given))
            return score, returned if c.role == "through" else []

        score, returned = apply(c, g, (dense, state if c.role in ("through", "argument") else []))
        return score, returned or state

    return wrapped


@dataclass
class ProgramTrial(Trial):
    @cached_property
    def spec(self) -> Spec:
        return Spec.from_variant(self.case.variant)

    @cached_property
    def graph(self) -> graphs.Graph:
        return graphs.graph(self.outline.subject, self.spec.nodes)

    @cached_property
    def mesh(self) -> Any:
        on_mesh = any(TRANSFORMATIONS[name].mesh for name, _ in self.spec.stack)
        return explicit_mesh(MESH) if on_mesh else None

    @cached_property
    def shardings(self) -> Shardings:
        """On the mesh but whole. Hi types differ if their arrays' meshes do, which arrays don't."""
        if not self.mesh:
            return {}
        whole = jax.NamedSharding(self.mesh, jax.P())
        arrays = [whole] * len(self.graph.arrays)
        weights = [whole] * len(self.call.result_leaves)
        return {"arrays": arrays, "tangents": arrays, "cotangents": weights}

    @property
    def wrt(self) -> list[int]:
        return [i for i, array in enumerate(self.graph.arrays) if is_inexact(array)]

    def lacks(self, feature: str) -> str | None:
        return next(filter(None, (call.outline.lacks(feature) for call in self.graph.calls)), None)

    @property
    def settings(self) -> list[str]:
        return super().settings + [SETTINGS[mode] for mode in [self.spec.checking] if mode]

    @property
    def setting(self) -> str:
        return ", ".join(f"{x.dtype}[{x.shape.replace(' ', ', ')}]" for x in self.graph.arrays)

    @property
    def program(self) -> str:
        return describe(self.spec, self.graph, self.case.eager)

    def running(self) -> AbstractContextManager[Any]:
        return _CHECKING[self.spec.checking](True)

    def observe(self, samples: Any) -> Any:
        return self._run_shared(self.graph.observed, samples)

    def require_derivative(self) -> None:
        """A program's score is a float, whatever its ops return."""

    def primitives(self) -> tuple[list[str], list[str]]:
        own = [name for call in self.graph.calls for name in call.primitives()[0]]
        around = [name for call in self.graph.calls for name in call.primitives()[1]]
        return list(dict.fromkeys(own)), list(dict.fromkeys(around))

    def _input_dtypes(self) -> list[Any]:
        """Each op's operands, and its result, which is the next op's or the score's input."""
        views = jax.tree.leaves([call.views for call in self.graph.calls])
        return [x.dtype for x in [*self.graph.arrays, *views]]

    def _results(self, samples: Samples) -> list[Stack]:
        results = [widen(x) for x in self.graph.scored(self.observe(samples)[1])]
        if order_of(self.spec):
            return results
        # Where nothing is differentiated, a NaN is left out of the score as a mask is.
        return [np.where(np.isnan(x), np.inf, x) for x in results]


def equals_the_model(t: ProgramTrial) -> None:
    """The program gives what the same program gives on the model's plain arrays."""
    graph = t.graph

    def body(x: Any) -> Any:
        # New values, or JAX would forward the old ones around the transformations.
        return graph.score(*x), graph.enter(x[0])

    f, decoys = body, t.samples().example(-1)["arrays"]
    for name, role in reversed(t.spec.stack):
        step = TRANSFORMATIONS[name]
        f = _wrapped(context(graph, role, t.wrt, step.needs, decoys), step.apply, f)

    def program(arrays: Arrays, tangents: Arrays, cotangents: Arrays) -> Any:
        score, state = f(([*arrays, *tangents, *cotangents], graph.enter(arrays)))
        return score, graph.view(state)

    if t.spec.checking == "nans":  # a chain can leave an op's domain, and then NaN is right
        seen = jax.tree.leaves(t.observe(t.samples()))
        if not all(np.all(np.abs(x) < 1e9) for x in seen):
            raise Inapplicable("the model isn't finite here, so jax_debug_nans may stop it")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some donated buffers were not usable")
        oracle = program_model(graph, t.observe, t.wrt, order_of(t.spec))
        t.agree(program, oracle, examples=2, balance=2)
