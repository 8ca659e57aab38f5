"""What a law is given: one case, and the ways to check a program on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import numpy as np
from jax.sharding import NamedSharding

from hilaws.arrays import Arrays, Function, Pytree, Stack, floats, per_example, widen
from hilaws.declare import shapes
from hilaws.declare.law import Mode, V, from_data
from hilaws.errors import Inapplicable, Mismatch
from hilaws.execute.calls import call_for
from hilaws.execute.derivatives import in_mode
from hilaws.execute.devices import explicit_mesh
from hilaws.execute.graphs import alone
from hilaws.execute.hivalues import is_hi_type
from hilaws.execute.running import Shardings, inputs_of, place
from hilaws.execute.sampling import Sampler
from hilaws.generate.values import Samples
from hilaws.laws import claims
from hilaws.laws.base_trial import EAGER_EXAMPLES, BaseTrial, Measure, Reproduction
from hilaws.oracles.comparing import Oracle
from hilaws.oracles.differences import Differenced, Through, roughly
from hilaws.oracles.graph_model import GraphModel
from hilaws.oracles.models import Model
from hilaws.oracles.own_slopes import NOWHERE_SMOOTH, ROUNDS, OwnSlopes
from hilaws.oracles.plain_program import looped, oracle_from, where_finite
from hilaws.oracles.precision import Precision


@dataclass
class Trial(BaseTrial):
    """A trial on one op. Its programs go from the drawn arrays to the leaves of a view."""

    def __post_init__(self) -> None:
        self.call, self.variant = self.graph.calls[0], self.case.variant
        self.op, self.form = self.call.op, self.law.acted_on(self.variant)
        self.mode, self.wrt = self.form.mode, self.form.wrt
        self.batch = tuple(self.case.sizes[name] for name in shapes.batch(self.form.batch))
        self.mesh = explicit_mesh(self.form.mesh) if self.form.mesh else None
        self.tolerance = self.op.subject.tolerance_of(self.op.declared)
        self.model = Model(self.call, self.observe)
        drawn = self.law.values, self.batch, self.form.branches
        self.sampler = Sampler(
            self.graph, self.case, lambda: floats(self.call.result_leaves), *drawn
        )

    def form_as(self, kind: type[V]) -> V:
        """The variant, with all that the law has put in it."""
        return from_data(self.variant, kind)

    @cached_property
    def shardings(self) -> Shardings:
        if not self.mesh:
            return {}
        specs = self.call.specs(self.form.sharded, shapes.batch(self.form.batch))
        placed = [NamedSharding(self.mesh, spec) for spec in specs]
        return {"arrays": placed, "tangents": placed}

    @property
    def setting(self) -> str:
        given = self.op.subject.given
        words = [given.signature if given else super().setting]
        words += [f"batch={list(self.batch)}"] if given and self.batch else []
        for (static, names), choice in zip(self.op.statics.items(), self.case.choices):
            value = (
                static.value(choice, self.case.sizes)
                if set(static.dims) <= self.case.sizes.keys()
                else "by size"
            )
            words.append(f"{[*names, 'static'][0]}={getattr(value, '__name__', repr(value))}")
        words += [f"{k}={v}" for k, v in self.variant.items() if k != "batch" and v != []]
        return ", ".join([*words, "eager"] if self.case.eager else words)

    def jit(self, f: Function) -> Function:
        """A fresh `jax.jit(f)`, or `f` itself if this is the law's eager case."""
        return f if self.case.eager else jax.jit(lambda *args: f(*args))

    def derived(self, f: Function) -> Function:
        """`f` itself, or its `jvp` or `grad`, as this case's mode says."""
        return in_mode(self.mode, f, self.wrt)

    def sibling(self, sizes: dict[str, int], choices: tuple[int, ...]) -> "Trial":
        case = replace(self.case, sizes=sizes, choices=choices, values={})
        return Trial(self.law, case, alone(call_for(self.op, case)))

    # Oracles

    def observe(self, samples: Samples) -> tuple[list[Pytree], Pytree]:
        """The views of the hi operands and of the result, for each example."""
        return self._run_shared(self.call.observed, samples)

    def run_plain(self, samples: Samples, mode: Mode | None = None) -> list[Stack]:
        """The plain program's results, or its derivative in this case's mode."""
        mode = mode or self.mode
        if mode == "value":
            return jax.tree.leaves(self.observe(samples)[1])
        program = in_mode(mode, self.call.plain, self.wrt)
        return list(self._run_shared(program, samples, (mode, *self.wrt)))

    @cached_property
    def graph_model(self) -> Differenced:
        if self.op.lacks("model"):
            plain = partial(self.run_plain, mode="value")
            return OwnSlopes(self.graph, self.wrt, self.samples(), plain)

        def operands(samples: Samples) -> tuple[list[Pytree], list[Pytree]]:
            views = self._run_shared(self.call.operand_views, samples) if self.call.made else []
            return views, [None]

        return GraphModel(self.graph, self.wrt, operands, slopes_only=True)

    def _differences(self, through: Through, order: int) -> Oracle:
        def both(samples: Samples) -> tuple[list[Pytree], list[Pytree]]:
            views, result = self.observe(samples)
            return views, [result]

        model = self.graph_model
        if order > 1 and isinstance(model, GraphModel):  # a result's offset matters only there
            model = replace(model, observe=both)
        count = len(floats(self.call.result_leaves))
        return model.derivative(order, lambda results, inputs: through(results[:count], inputs))

    def _modest(self, samples: Samples) -> Stack:
        """For which examples the op's values leave room for a product of two."""
        seen = floats(jax.tree.leaves(self.observe(samples)))
        modest = [abs(widen(x)) <= Precision.of([x.dtype]).largest ** 0.5 for x in seen]
        return np.all([per_example(np.all, x).ravel() for x in modest], axis=0)

    def in_domain(self) -> list[int]:
        """The examples on which the model has an answer that the dtypes can hold."""
        if self.op.lacks("model"):
            return (
                []
                if 0 in self.case.sizes.values()
                else np.flatnonzero(self.samples().ordinary).tolist()
            )
        rows = self.model.defined(self.samples())
        self.compared |= not rows and 0 not in self.case.sizes.values()
        return rows

    def oracle_from(self, run: Callable[[Samples], Pytree]) -> Oracle:
        """Only a model can say that an infinite derivative is the right one."""
        oracle = oracle_from(run)
        return where_finite(oracle) if self.wrt and self.op.lacks("model") else oracle

    def like(self, program: Function) -> Oracle:
        """Another program, jitted and unsharded."""
        return self.oracle_from(partial(self._run_shared, program))

    def on_one_device(self) -> Oracle:
        """The plain program, jitted and unsharded, or its derivative in this case's mode."""
        return self.oracle_from(self.run_plain)

    def loop(self, varies: Sequence[Sequence[bool]] | None = None) -> Oracle:
        """`on_one_device`, for each index of the batch axes.

        `varies` says, for each operand and batch axis, whether the operand varies along it.
        """
        operands = self.op.operands
        axes = varies or [[True] * len(self.batch)] * len(operands)
        each = [on for on, operand in zip(axes, operands) for _ in operand.arrays]
        summed = self.wrt if self.mode == "grad" else None
        return self.oracle_from(looped(self.run_plain, self.batch, each, summed))

    # Checks

    def equals_plain(self, f: Function, varies: Sequence[Sequence[bool]] | None = None) -> None:
        """Check that `f`, or its derivative in this case's mode, equals the plain program's."""
        self.agree(self.derived(f), self.loop(varies), mesh=self.mesh)

    def matches_differences(
        self, program: Function, through: Through, measure: Measure | None = None, order: int = 1
    ) -> None:
        """Check a derivative of `through(float results, inputs)`, linear at first order."""
        if any(i in self.op.handles for i in self.wrt):
            raise Inapplicable("finite differences can't move a hi argument with no declared make")
        if not self.op.subject.view and any(map(is_hi_type, jax.tree.leaves(self.call.types[1]))):
            raise Inapplicable("finite differences can't read a hi result with no view=")
        balance = order if "cotangents" in inputs_of(program) else 0
        model, oracle = self.graph_model, self._differences(through, order)
        if self.law.values == "scaled":
            oracle = roughly(
                oracle, self._modest, self.mode == "grad" and self.tolerance.grad_noise > 0
            )
        try:
            self.agree(program, oracle, measure, balance=balance)
        except Mismatch:
            if isinstance(model, OwnSlopes) and model.jumps():
                self.examples = 0
                raise Inapplicable(ROUNDS) from None
            raise
        if isinstance(model, OwnSlopes) and self.compared and not self.examples:
            raise Inapplicable(ROUNDS if model.jumps() else NOWHERE_SMOOTH)

    def holds(self, claim: Callable[..., object], rows: Sequence[int] | None = None) -> None:
        """Call `claim` on each example's inputs, as JAX arrays. It raises or returns False to fail.

        The examples count as judged only if the claim got to an assertion in one of them.
        """
        names = inputs_of(claim)
        samples, witness = self.samples(names), claims.Witness(claim)
        rows = range(len(samples)) if rows is None else rows
        rows = rows[:: max(1, len(rows) // EAGER_EXAMPLES)] if self.case.eager else rows
        with self.running(self.mesh):
            for row in rows:
                self.reproduction = Reproduction(
                    claim, samples, False, row, shardings=self.shardings
                )
                inputs = place(samples.example(row), names, self.shardings)
                with witness.watching():
                    verdict = claims.truth(claim(*inputs))
                if verdict is False:
                    raise Mismatch("the claim returned False")
                witness.asserted |= bool(verdict)
        if witness.asserted:
            self.examples += len(rows)

    def holds_once(self, claim: Callable[..., object]) -> None:
        """`holds` for a claim about types, which one example settles."""
        self.holds(claim, [0])

    def holds_while_tracing(self, claim: Callable[[Arrays], object]) -> None:
        """`holds_once` on tracers, so that nothing is compiled."""
        self.holds_once(_traced(claim))


def _traced(claim: Callable[[Arrays], object]) -> Callable[[Arrays], object]:
    return lambda arrays: jax.make_jaxpr(lambda xs: claim(xs))(arrays)
