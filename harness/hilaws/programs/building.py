"""From a spec to a program, and the law that every program is held to."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from hilaws.arrays import Arrays, Pytree, floats, is_inexact, per_example, widen
from hilaws.declare.subject import Subject, Tolerance
from hilaws.errors import Inapplicable
from hilaws.execute.devices import explicit_mesh
from hilaws.execute.running import Shardings
from hilaws.execute.sampling import Sampler
from hilaws.generate.values import Nudge, Samples
from hilaws.laws.base_trial import BaseTrial
from hilaws.oracles.comparing import Expected
from hilaws.oracles.graph_model import GraphModel, curved
from hilaws.oracles.precision import Precision
from hilaws.programs.context import MESH, Context, context
from hilaws.programs.specs import FLAGS, MAX_DEPTH, Spec, graph_at
from hilaws.programs.transformations import TRANSFORMATIONS, Body, Operands, Scored, Transform

MAX_ORDER = 2  # finite differences go no further
_CHECKING = {
    "checks": jax.enable_checks,
    "leaks": jax.check_tracer_leaks,
    "nans": jax.debug_nans,
    "x64": jax.enable_x64,
}


def order_of(spec: Spec) -> int:
    return sum(TRANSFORMATIONS[name].order for name in spec.names)


def is_possible(spec: Spec, eager: bool) -> bool:
    """The rules that spare running a program to learn that it makes no sense."""
    stack = [TRANSFORMATIONS.get(name) for name in spec.names]
    return (
        all(t and role in t.roles for t, (_, role) in zip(stack, spec.stack))
        and len(stack) <= MAX_DEPTH
        and order_of(spec) <= MAX_ORDER
        and sum(t.mesh for t in stack if t) <= 1
        and not any(t.outermost for t in (stack[1:] if eager else stack) if t)
    )


def needs_of(spec: Spec) -> list[str]:
    """The features that a subject must claim for this program to be run on it."""
    needs = [need for name in spec.names for need in TRANSFORMATIONS[name].needs]
    if order_of(spec) > 1:
        needs.append("second_order")
    if spec.checking == "x64":
        needs.append("x64")
    return needs


def lacks(subject: Subject, spec: Spec) -> str | None:
    """Why the subject doesn't claim to support this program, if it doesn't."""
    graph, needs = graph_at(subject, spec.nodes), needs_of(spec)
    if order_of(spec) and not floats(graph.arrays):
        return "there is no array of floats to differentiate"
    real = [name for name in spec.names if TRANSFORMATIONS[name].real]
    if real and any(array.dtype.kind == "c" for array in graph.arrays):
        return f"{real[0]} takes no complex arrays"
    apart = any(TRANSFORMATIONS[name].varying for name in spec.names)
    if apart and any(call.op.shardable("across") for call in graph.calls):
        return "an op with its own collectives would mix the devices' examples"
    makers = [x.maker for call in graph.calls for x in call.op.operands if x.maker]
    refused = (f"{n} is declared unsupported" for m in makers for n in needs if n in m.unsupported)
    unclaimed = (call.op.lacks(*needs, "model", trying=False) for call in graph.calls)
    return next(filter(None, unclaimed), None) or next(refused, None)


def _wrapped(c: Context, apply: Transform, f: Body) -> Body:
    """`f` under one more transformation, which meets the hi values as the role says."""

    def wrapped(x: Operands) -> Scored:
        dense, state = x

        def g(y: Operands) -> Scored:
            given = state if c.role == "closure" else c.enter(y[0]) if c.role == "inside" else y[1]
            score, returned = f((y[0], given))
            return score, returned if c.role == "through" else []

        score, returned = apply(c, g, (dense, state if c.role in ("through", "argument") else []))
        return score, returned or state

    return wrapped


@dataclass
class ProgramTrial(BaseTrial):
    def __post_init__(self) -> None:
        self.spec = Spec.of(self.case)
        self.program = self.spec.printed(self.case.eager)
        if any(TRANSFORMATIONS[name].mesh for name in self.spec.names):
            self.mesh = explicit_mesh(MESH)
        self.sampler = Sampler(self.graph, self.case, lambda: self.graph.scored_types)
        # The loosest of the ops' tolerances. A score is a float32, whatever they work in.
        each = [self.graph.subject.tolerance_of(call.op.declared) for call in self.graph.calls]
        declared = [x for t in each for x in (t.rtol, t.grad_rtol) if x is not None]
        loosest = max([Precision.of(["float32"]).grad_rtol, *declared])
        noise = sum(t.grad_noise for t in each) if order_of(self.spec) else 0.0
        self.tolerance = Tolerance(
            atol=max(t.atol for t in each), grad_rtol=loosest, grad_noise=noise
        )

    @cached_property
    def shardings(self) -> Shardings:
        """On the mesh but whole. Hi types differ if their arrays' meshes do, which arrays don't."""
        assert self.mesh
        whole = NamedSharding(self.mesh, jax.P())
        return {name: [whole] * len(x) for name, x in self.samples(["tangents"]).inputs.items()}

    @property
    def graph_model(self) -> GraphModel:
        wrt = [i for i, array in enumerate(self.graph.arrays) if is_inexact(array)]
        return GraphModel(self.graph, wrt, self.observe, slopes_only=False)

    @property
    def flags(self) -> list[str]:
        return super().flags + [FLAGS[mode] for mode in [self.spec.checking] if mode]

    @contextmanager
    def running(self, mesh: Mesh | None) -> Iterator[None]:
        mode = self.spec.checking
        with super().running(mesh), _CHECKING[mode](True) if mode else nullcontext():
            warnings.filterwarnings("ignore", "Some donated buffers were not usable")
            yield

    def observe(self, samples: Samples) -> Pytree:
        return self._run_shared(self.graph.observed, samples)

    def balanced(self, power: int) -> Samples:
        results = self.graph_model.results(self.samples())
        if not order_of(self.spec):  # then a NaN can be left out of the score, as a mask is
            results = [np.where(np.isnan(x), np.inf, x) for x in results]
        return self.sampler.balanced(results, power)

    def on_the_model(self, samples: Samples, nudge: Nudge | None = None) -> Expected:
        """The score, or its derivative, and then the views of the state.

        Every transformation keeps a program's value or takes its derivative along the drawn
        tangents, so all that the oracle needs to know of them is how many derivatives they take.
        """
        found = self.graph_model.derivative(order_of(self.spec), curved)(samples, nudge)
        (want,), (slack,) = found.leaves, found.slack
        seen = jax.tree.map(widen, self.observe(samples.nudged(nudge)))
        # A chain can grow past float32, in the score or in a result that it drops.
        fits = np.abs(want) < 1e30
        for x in floats(jax.tree.leaves(seen)) if self.spec.nodes[1:] else ():
            fits &= per_example(np.all, np.abs(x) < 1e15).ravel()
        views = jax.tree.leaves(seen[0])
        return Expected([want, *views], [np.where(fits, slack, np.nan), *(0.0 for _ in views)])


def equals_the_model(t: ProgramTrial) -> None:
    """The program gives what the same program gives on the model's plain arrays."""
    graph, decoys = t.graph, t.samples().example(-1)["arrays"]

    def body(x: Operands) -> Scored:
        # New values, or JAX would forward the old ones around the transformations.
        return graph.score(*x), graph.enter(x[0])

    f: Body = body
    for name, role in reversed(t.spec.stack):
        step = TRANSFORMATIONS[name]
        f = _wrapped(context(graph, role, t.graph_model.wrt, step.needs, decoys), step.apply, f)

    def program(arrays: Arrays, tangents: Arrays, cotangents: Arrays) -> Pytree:
        score, state = f(([*arrays, *tangents, *cotangents], graph.enter(arrays)))
        return score, graph.view(state)

    if t.spec.checking == "nans":  # a chain can leave an op's domain, and then NaN is right
        seen = jax.tree.leaves(t.observe(t.samples()))
        if not all(np.all(np.abs(widen(x)) < 1e9) for x in seen):
            raise Inapplicable("the model isn't finite here, so jax_debug_nans may stop it")
    t.agree(program, t.on_the_model, mesh=t.mesh, examples=2, balance=2)
