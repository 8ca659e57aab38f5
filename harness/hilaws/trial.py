"""What a law is given: one case of one op, and the ways to check a program on it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from hilaws import claims, comparing, loops, observations, running, shapes, values
from hilaws.calls import Call
from hilaws.cases import Case
from hilaws.comparing import Oracle, Rule, WrongExample, WrongShapes
from hilaws.derivatives import floats, in_mode
from hilaws.devices import explicit_mesh
from hilaws.errors import Inapplicable, Mismatch
from hilaws.models import Model
from hilaws.outline import Choices, Outline
from hilaws.precision import Precision
from hilaws.running import Compiled, Program
from hilaws.sampling import Sampler
from hilaws.values import Samples

EAGER_EXAMPLES = 4


@lru_cache(maxsize=256)
def shared_call(outline: Outline, sizes: Any, choices: Choices) -> tuple[Call, dict[Any, Any]]:
    """A signature's call, and what laws share for it, such as its compiled plain programs."""
    return Call(outline, dict(sizes), choices), {}


def forget_programs() -> None:
    """Call this when the type's code may have changed since the last check."""
    shared_call.cache_clear()


@dataclass(frozen=True)
class Step:
    """What the law was running when it stopped: enough to write a script from."""

    program: Program
    samples: Samples
    jit: bool
    row: int = 0
    measure: Callable[..., Any] | None = None
    sharded: bool = True
    wrong: WrongExample | WrongShapes | None = None


@dataclass
class Trial:
    outline: Outline
    case: Case
    kind: str = "ordinary"  # of values
    accept: bool = False
    only_lower: bool = False  # a jitted program is neither compiled nor run
    lowered: bool = False  # whether the program under test got that far
    examples: int = 0  # how many were judged
    compared: bool = False  # whether an oracle was asked about any
    step: Step | None = None
    outputs: list[values.Stack] = field(default_factory=list)
    text: str = ""  # of a golden program
    script: str = ""  # for the step that failed, once it is written

    def observations(self) -> dict[str, Any]:
        """What the case computed, for comparing releases."""
        inputs = jax.tree.leaves(self.step.samples.inputs) if self.step else []
        found = observations.of_case(self.case.key, inputs, self.outputs)
        return found | ({observations.TEXT: self.text} if self.text else {})

    # The call

    @cached_property
    def _shared(self) -> tuple[Call, dict[Any, Any]]:
        sizes = tuple((name, self.case.sizes[name]) for name in self.outline.dims)
        return shared_call(self.outline, sizes, self.case.choices)

    @property
    def call(self) -> Call:
        return self._shared[0]

    @property
    def shared(self) -> dict[Any, Any]:
        return self._shared[1]

    @property
    def variant(self) -> dict[str, Any]:
        return self.case.variant

    @property
    def mode(self) -> str:
        return str(self.variant.get("mode", "value"))

    @property
    def wrt(self) -> list[int]:
        """The arrays to differentiate."""
        return list(self.variant.get("wrt", ()))

    @property
    def batch(self) -> tuple[int, ...]:
        """The sizes of the axes that this case adds in front of every array."""
        return tuple(self.case.sizes[name] for name in shapes.batch(self.variant.get("batch", 0)))

    @cached_property
    def mesh(self) -> Any:
        return explicit_mesh(self.variant["mesh"]) if self.variant.get("mesh") else None

    @cached_property
    def shardings(self) -> running.Shardings:
        if not self.mesh:
            return {}
        specs = self.call.specs(self.variant.get("sharded", {}), shapes.batch(len(self.batch)))
        placed = [NamedSharding(self.mesh, spec) for spec in specs]
        return {"arrays": placed, "tangents": placed}

    def on_mesh(self) -> AbstractContextManager[Any]:
        return jax.set_mesh(self.mesh) if self.mesh else nullcontext()

    def running(self) -> AbstractContextManager[Any]:
        """The settings of JAX's that the program under test runs with."""
        return nullcontext()

    def require_derivative(self) -> None:
        if self.wrt and not floats(self.call.result_leaves):
            raise Inapplicable("the op returns no floats, so it has no derivative")

    def primitives(self) -> tuple[list[str], list[str]]:
        return self.call.primitives()

    def lacks(self, feature: str) -> str | None:
        return self.outline.lacks(feature)

    @property
    def settings(self) -> list[str]:
        """The flags that a script must turn on."""
        return ["jax_enable_x64"] * self.outline.x64

    @property
    def program(self) -> str:
        return ""

    @property
    def setting(self) -> str:
        """The case, in words."""
        arrays = zip(self.outline.arrays, self.call.shapes)
        words = [f"{x.dtype}{list(self.batch + shape)}" for x, shape in arrays]
        for (static, names), choice in zip(self.outline.statics.items(), self.case.choices):
            value = static.choices[choice]
            words.append(f"{[*names, 'static'][0]}={getattr(value, '__name__', repr(value))}")
        words += [f"{k}={v}" for k, v in self.variant.items() if k != "batch" and v != []]
        return ", ".join(words + ["eager"] * self.case.eager)

    def jit(self, f: Callable[..., Any]) -> Callable[..., Any]:
        """A fresh `jax.jit(f)`, or `f` itself if this is the law's eager case."""
        return f if self.case.eager else jax.jit(lambda *args: f(*args))

    def sibling(self, **changes: Any) -> "Trial":
        return Trial(self.outline, replace(self.case, values={}, **changes), self.kind)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.call, self.case, self.kind, self.batch)

    def samples(self, names: Sequence[str] = ()) -> Samples:
        """The case's examples. Tangents and cotangents come with any name but `arrays`."""
        return self._sampler.with_directions if set(names) - {"arrays"} else self._sampler.arrays

    def _results(self, samples: Samples) -> list[values.Stack]:
        return self.model.results(samples)

    # Oracles

    def _compiled_once(self, key: Any, program: Program, samples: Samples) -> Compiled:
        if key not in self.shared:
            self.shared[key] = Compiled(program, samples, {})
        return self.shared[key]

    def _run_shared(self, program: Program, samples: Samples, key: Any = None) -> Any:
        """Run a program that all laws have in common. A method of the call is its own key."""
        own = len(self.call.shapes)
        samples = samples.with_inputs(arrays=samples.inputs["arrays"][:own])
        step, self.step = self.step, Step(program, samples, jit=True, sharded=False)
        results = self._compiled_once(key or program, program, samples)(samples)
        self.step = step
        return results

    def observe(self, samples: Samples) -> Any:
        """The views of the hi operands and of the result, for each example."""
        return self._run_shared(self.call.observed, samples)

    def _operand_views(self, samples: Samples) -> Any:
        return self._run_shared(self.call.operand_views, samples) if self.call.takes_hi else []

    def run_plain(self, samples: Samples, mode: str | None = None) -> list[values.Stack]:
        """The plain program's results, or its derivative in this case's mode."""
        mode = mode or self.mode
        if mode == "value":
            return jax.tree.leaves(self.observe(samples)[1])
        program = in_mode(mode, self.call.plain, self.wrt)
        return list(self._run_shared(program, samples, (mode, *self.wrt)))

    @cached_property
    def model(self) -> Model:
        return Model(self.call, self.observe, self._operand_views)

    def oracle(self, run: Callable[[Samples], Any]) -> Oracle:
        """An oracle from a function that computes the right answers for stacked examples."""
        return loops.program_oracle(run)

    def in_domain(self) -> list[int]:
        """The examples on which the model has an answer that the dtypes can hold."""
        rows = self.model.defined(self.samples())
        self.compared |= not rows and 0 not in self.case.sizes.values()
        return rows

    def loop(self, mapped: Sequence[Sequence[bool]] | None = None) -> Oracle:
        """The plain program, jitted and unsharded, on each index of the batch axes.

        `mapped` says, for each operand and batch axis, whether the operand varies along it.
        """
        operands = self.outline.operands
        axes = mapped or [[True] * len(self.batch)] * len(operands)
        each = [on for on, operand in zip(axes, operands) for _ in operand.arrays]
        summed = self.wrt if self.mode == "grad" else None
        return loops.program_oracle(loops.looped(self.run_plain, self.batch, each, summed))

    # Checks

    def agree(
        self,
        program: Program,
        oracle: Oracle,
        measure: Callable[..., Any] | None = None,
        jit: bool = True,
        examples: int | None = None,
        balance: int = 0,
    ) -> None:
        """Check that `program` gives the oracle's answer on every example.

        `measure(results, inputs)` reduces the stacked results to what the oracle predicts.
        With `jit=False` the program is called as it is, for it does its own jitting.
        `balance` is the power with which results enter a score, if they all enter one.
        """
        names = running.inputs_of(program)
        if balance and not self.only_lower:
            samples = self._sampler.balanced(self._results(self.samples()), balance)
        else:
            samples = self.samples(names)
        jit = jit and not self.case.eager
        if not jit:  # calls are slow, so take the first example, which may be saved, and any others
            rest = np.arange(1, len(samples))
            samples = samples.take([0, *self._sampler.rng("order").permutation(rest)])
        ran = samples if jit else samples.take(slice(examples or EAGER_EXAMPLES))
        self.step = step = Step(program, ran, jit, measure=measure)
        compiled = None
        if jit and program == self.call.observed and not (self.mesh or self.batch):
            compiled = self._compiled_once(program, program, ran)
        elif jit:
            with self.on_mesh(), self.running():
                compiled = Compiled(program, ran, self.shardings)
        if compiled and self.only_lower:
            return
        self.lowered = bool(compiled)

        def run(inputs: Samples) -> list[values.Stack]:
            with self.on_mesh(), self.running():
                results = (
                    compiled(inputs)
                    if compiled
                    else running.eagerly(program, inputs, self.shardings)
                )
            self.outputs = self.outputs or jax.tree.leaves(results)
            return jax.tree.leaves(measure(results, inputs.inputs) if measure else results)

        try:
            got, self.compared = run(ran), True
            self.examples += comparing.compare(got, oracle, samples, self._rule(names, run))
        except (WrongExample, WrongShapes) as wrong:
            self.step = replace(step, row=getattr(wrong, "row", 0), wrong=wrong)
            raise

    def _input_dtypes(self) -> list[Any]:
        """Those of the drawn arrays, and of the views that the op gets of its hi operands."""
        return [x.dtype for x in [*self.outline.arrays, *jax.tree.leaves(self.call.views[0])]]

    def _rule(self, names: list[str], run: Callable[[Samples], list[values.Stack]]) -> Rule:
        tolerance = self.outline.op.tolerance or self.outline.subject.tolerance
        dtypes = self._input_dtypes()
        if "cotangents" in names:
            dtypes += [x.dtype for x in self.call.result_leaves]
        precision = Precision.of(dtypes)
        if names == ["arrays"]:
            return Rule(precision, tolerance.rtol, tolerance.atol, tolerance.compare)
        return Rule(precision, tolerance.grad_rtol, tolerance.atol, rerun=run)

    def equals_plain(self, f: Program, mapped: Sequence[Sequence[bool]] | None = None) -> None:
        """Check that `f`, or its derivative in this case's mode, equals the plain program's."""
        self.agree(in_mode(self.mode, f, self.wrt), self.loop(mapped))

    def holds(self, claim: Callable[..., Any], rows: Sequence[int] | None = None) -> None:
        """Call `claim` on each example's inputs, as JAX arrays. It raises or returns False to fail.

        The examples count as judged only if the claim got to an assertion in one of them.
        """
        names = running.inputs_of(claim)
        samples, witness = self.samples(names), claims.Witness(claim)
        rows = range(len(samples)) if rows is None else rows
        rows = rows[:: max(1, len(rows) // 4)] if self.case.eager else rows
        with self.on_mesh(), self.running():
            for row in rows:
                self.step = Step(claim, samples, jit=False, row=row)
                inputs = running.place(samples.example(row), names, self.shardings)
                with witness.watching():
                    verdict = claims.truth(claim(*inputs))
                if verdict is False:
                    raise Mismatch("the claim returned False")
                witness.asserted |= bool(verdict)
        if witness.asserted:
            self.examples += len(rows)

    def holds_once(self, claim: Callable[..., Any]) -> None:
        """`holds` for a claim about types, which one example settles."""
        self.holds(claim, [0])
