"""One run of one law on one case, and comparing its program with an oracle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh

from hilaws.arrays import Function, Pytree, Stack
from hilaws.declare.law import Law
from hilaws.declare.subject import Tolerance
from hilaws.execute.graphs import Graph
from hilaws.execute.running import Compiled, Shardings, eagerly, inputs_of
from hilaws.execute.sampling import Sampler
from hilaws.generate.cases import Case
from hilaws.generate.values import Inputs, Samples
from hilaws.oracles import comparing
from hilaws.oracles.comparing import Oracle, Rule, WrongExample, WrongShapes
from hilaws.oracles.differences import Differenced
from hilaws.oracles.precision import Precision

EAGER_EXAMPLES = 4
Measure = Callable[[Pytree, Inputs], Pytree]


@dataclass(frozen=True)
class Reproduction:
    """What the law was running when it stopped: enough to save a case, and write a script."""

    program: Function
    samples: Samples
    jit: bool
    row: int = 0
    measure: Measure | None = None
    own: bool = True  # the law's own program, and not one that its oracle needs
    shardings: Shardings = field(default_factory=dict)
    wrong: WrongExample | WrongShapes | None = None


@dataclass
class BaseTrial(ABC):
    """One run of one law on one case."""

    law: Law
    case: Case
    graph: Graph
    accept: bool = False
    only_lower: bool = False  # a jitted program is neither compiled nor run
    lowered: bool = False  # whether the program under test got that far
    examples: int = 0  # how many were judged
    compared: bool = False  # whether an oracle was asked about any
    reproduction: Reproduction | None = None
    outputs: list[Stack] = field(default_factory=list)
    text: str = ""  # of a golden program
    script: str = ""  # for the reproduction, once it is written

    # Each kind of trial fills these in from its case.
    sampler: Sampler = field(init=False)
    tolerance: Tolerance = field(init=False)
    mesh: Mesh | None = field(init=False, default=None)
    batch: tuple[int, ...] = field(init=False, default=())  # axes in front of every array
    program: str = field(init=False, default="")  # such as jit(vmap(dequantize)), if generated

    @property
    @abstractmethod
    def shardings(self) -> Shardings: ...

    @property
    @abstractmethod
    def graph_model(self) -> Differenced: ...

    @property
    def setting(self) -> str:
        """The case, in words."""
        arrays = zip(self.graph.arrays, self.graph.shapes)
        return ", ".join(f"{x.dtype}{list(self.batch + shape)}" for x, shape in arrays)

    @property
    def flags(self) -> list[str]:
        """The options of JAX's that a script must turn on."""
        return ["jax_enable_x64"] if self.graph.x64 else []

    @contextmanager
    def running(self, mesh: Mesh | None) -> Iterator[None]:
        """The surroundings of the program under test."""
        with jax.set_mesh(mesh) if mesh else nullcontext():
            yield

    def samples(self, names: Sequence[str] = ()) -> Samples:
        """The case's examples. Tangents and cotangents come with any name but `arrays`."""
        return self.sampler.with_directions if set(names) - {"arrays"} else self.sampler.arrays

    def balanced(self, power: int) -> Samples:
        """The examples, with cotangents that suit a score with the results to this power."""
        return self.sampler.balanced(self.graph_model.results(self.samples()), power)

    def _compiled_once(self, key: object, program: Function, samples: Samples) -> Compiled:
        if key not in self.graph.memo:
            self.graph.memo[key] = Compiled(program, samples, {})
        return self.graph.memo[key]

    def _run_shared(self, program: Function, samples: Samples, key: object = None) -> Pytree:
        """Run a program that all laws have in common. A method of the call is its own key."""
        samples = samples.with_inputs(arrays=samples.inputs["arrays"][: len(self.graph.arrays)])
        before = self.reproduction
        self.reproduction = Reproduction(program, samples, jit=True, own=False)
        results = self._compiled_once(key or program, program, samples)(samples)
        self.reproduction = before
        return results

    def agree(
        self,
        program: Function,
        oracle: Oracle,
        measure: Measure | None = None,
        *,
        mesh: Mesh | None = None,
        jit: bool = True,
        examples: int = EAGER_EXAMPLES,
        balance: int = 0,
    ) -> None:
        """Check that `program` gives the oracle's answer on every example.

        `measure(results, inputs)` reduces the stacked results to what the oracle predicts.
        On a `mesh`, the inputs are sharded as the case says. With `jit=False` the program does
        its own jitting, and like an eager one it gets only so many `examples`. `balance` is the
        power to which the results enter a score, if they all enter one.
        """
        names, shardings = inputs_of(program), self.shardings if mesh else {}
        samples = self.balanced(balance) if balance and not self.only_lower else self.samples(names)
        jit = jit and not self.case.eager
        if not jit:  # take the first example, which may be a saved one, and any others
            rest = self.sampler.rng("order").permutation(np.arange(1, len(samples)))
            samples = samples.take([0, *rest])
        ran = samples if jit else samples.take(slice(examples))
        self.reproduction = now = Reproduction(program, ran, jit, 0, measure, True, shardings)
        call: Callable[[Samples], Pytree] = partial(eagerly, program, shardings=shardings)
        if jit and program == self.graph.calls[0].observed and not (mesh or self.batch):
            call = self._compiled_once(program, program, ran)
        elif jit:
            with self.running(mesh):
                call = Compiled(program, ran, shardings)
        if jit and self.only_lower:
            return
        self.lowered = jit

        def run(inputs: Samples) -> list[Stack]:
            with self.running(mesh):
                results = call(inputs)
            self.outputs = self.outputs or jax.tree.leaves(results)
            return jax.tree.leaves(measure(results, inputs.inputs) if measure else results)

        try:
            got, self.compared = run(ran), True
            self.examples += comparing.compare(got, oracle, samples, self._rule(names, run))
        except (WrongExample, WrongShapes) as wrong:
            self.reproduction = replace(now, row=getattr(wrong, "row", 0), wrong=wrong)
            raise

    def _rule(self, names: list[str], run: Callable[[Samples], list[Stack]]) -> Rule:
        # A program's inputs are its arrays, the views of its hi operands, and its cotangents.
        views = [
            call.views if "cotangents" in names else call.views[0] for call in self.graph.calls
        ]
        precision = Precision.of(x.dtype for x in [*self.graph.arrays, *jax.tree.leaves(views)])
        tolerance = self.tolerance
        if names == ["arrays"]:
            return Rule(precision, tolerance.rtol, tolerance.atol, tolerance.compare)
        noise = tolerance.grad_noise if "cotangents" in names else 0.0
        return Rule(precision, tolerance.grad_rtol, tolerance.atol, rerun=run, noise=noise)
