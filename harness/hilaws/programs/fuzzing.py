"""The search of `hilaws fuzz`: new combinations first, and none that is known to fail."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any

from hilaws import engine
from hilaws.attempts import attempt, same_cause
from hilaws.cases import Case
from hilaws.draws import Draw
from hilaws.options import Options
from hilaws.programs import graphs
from hilaws.programs.building import SETTINGS, is_possible
from hilaws.programs.checks import ProgramCheck, law_named, node_for
from hilaws.programs.specs import MAX_DEPTH, Node, Spec, Wire
from hilaws.programs.transformations import TRANSFORMATIONS
from hilaws.results import Failure, Result
from hilaws.subject import Subject
from hilaws.tasks import Task

ROUND_SECONDS = 20
CANDIDATES = 8
GRAPH_USES = 6  # programs for each graph: its oracle takes a compilation too


def _features(spec: Spec, eager: bool) -> list[Any]:
    names = [name for name, _ in spec.stack]
    return [
        *spec.stack,
        *itertools.pairwise(spec.stack),
        *itertools.combinations(names, 2),
        *itertools.combinations(names, 3),
        *((name, eager, spec.checking) for name in names),
    ]


@dataclass(frozen=True)
class DeadEnd:
    """The least that a program needs to fail in a way that is accounted for."""

    stack: tuple[Any, ...]
    eager: bool | None  # None for both
    checking: str

    def blocks(self, spec: Spec, eager: bool) -> bool:
        rest = iter(spec.stack)
        within = all(step in rest for step in self.stack)
        return within and self.eager in (None, eager) and self.checking in ("", spec.checking)


@dataclass
class Fuzzer:
    """What one process has learned about one subject."""

    subject: Subject
    seen: Counter[Any] = field(default_factory=Counter)
    dead_ends: list[DeadEnd] = field(default_factory=list)
    causes: set[Any] = field(default_factory=set)

    def _nodes(self, rng: Random) -> tuple[Node, ...]:
        nodes: list[Node] = []
        sizes = Draw(tuple(rng.sample(range(1, 5), 4)), rng.randint(2, 4), 9, ())
        for _ in range(rng.choice([1, 1, 2, 3, 4])):
            op = rng.choice(list(graphs.ops_of(self.subject).values()))
            shape = "square" if nodes or rng.random() < 0.7 else "distinct"
            if node := node_for(
                self.subject, op, sizes, shape, rng.choice([0, 1, 1, 2]), rng.randrange
            ):
                wires = self._wires(nodes, node, rng)
                nodes.append(replace(node, wires=wires, kept=rng.random() < 0.6))
        return (*nodes[:-1], *(replace(last, kept=True) for last in nodes[-1:]))

    def _wires(self, earlier: list[Node], node: Node, rng: Random) -> tuple[Wire, ...]:
        call = graphs.call_of(self.subject, node)
        offers = [graphs.offered(graphs.call_of(self.subject, x)) for x in earlier]
        wires = []
        for operand in range(len(call.outline.operands)):
            fitting = [
                Wire(operand, i, j)
                for i, types in enumerate(offers)
                for j, ty in enumerate(types)
                if graphs.accepts(call, operand, ty)
            ]
            if fitting and rng.random() < 0.8:
                wires.append(max(rng.choices(fitting, k=2), key=lambda wire: wire.value))
        return tuple(wires)

    def _next(self, check: ProgramCheck, nodes: tuple[Node, ...], rng: Random) -> Case | None:
        """Of a few possible programs, the one whose combinations have run least."""
        candidates = []
        for _ in range(40 * CANDIDATES):
            names = rng.choices(list(TRANSFORMATIONS), k=rng.randint(1, MAX_DEPTH))
            stack = tuple((name, rng.choice(TRANSFORMATIONS[name].roles)) for name in names)
            checking: Any = rng.choice(list(SETTINGS)) if rng.random() < 0.3 else ""
            spec, eager = Spec(stack, nodes, checking), rng.random() < 0.25
            if is_possible(spec, eager) and not any(x.blocks(spec, eager) for x in self.dead_ends):
                case = check.case(spec, eager, rng.getrandbits(32))
                candidates += [(case, _features(spec, eager))] * check.fits(case)
            if len(candidates) == CANDIDATES:
                break
        if not candidates:
            return None
        case, features = min(
            candidates, key=lambda c: sum(min(self.seen[f], 9) for f in c[1]) / len(c[1])
        )
        self.seen.update(features)
        return case

    def _avoid(self, check: ProgramCheck, case: Case, failure: Failure) -> None:
        """Learn which of a failed program's transformations matter."""

        def fails(spec: Spec, eager: bool) -> bool:
            other = replace(case, variant=spec.to_variant(), eager=eager, values={})
            return check.fits(other) and same_cause(attempt(check, other).failure, failure)

        spec = Spec.from_variant(case.variant)
        if spec.checking and fails(replace(spec, checking=""), case.eager):
            spec = replace(spec, checking="")
        for i in reversed(range(len(spec.stack))):
            if fails(
                shorter := replace(spec, stack=spec.stack[:i] + spec.stack[i + 1 :]), case.eager
            ):
                spec = shorter
        if spec.stack:
            eager = None if fails(spec, not case.eager) else case.eager
            self.dead_ends.append(DeadEnd(spec.stack, eager, spec.checking))

    def round(self, name: str, seconds: float, options: Options) -> Result:
        """Search until the time is up, or until a failure with a new cause."""
        check = ProgramCheck(self.subject, law_named("generated"), name)
        rng, started = Random(f"{options.seed}/{check.id}"), time.perf_counter()
        options = replace(options, cache=False)  # no program comes twice
        results: list[Result] = []
        finding = None
        nodes: tuple[Node, ...] = ()
        while not finding and time.perf_counter() < started + seconds:
            with engine.prepared(options):
                if len(results) % GRAPH_USES == 0 or not nodes:
                    nodes = self._nodes(rng)
                if (case := self._next(check, nodes, rng)) is None:
                    nodes = ()
                    continue
                results.append(
                    engine.run(check, replace(options, shrink=False, failures=None), [case])
                )
                last = results[-1]
                if last.status != "passed" and (failure := attempt(check, case).failure):
                    self._avoid(check, case, failure)
                if last.failure and (cause := _cause(last.failure)) not in self.causes:
                    self.causes.add(cause)
                    finding = engine.run(check, options, [case]).failure or last.failure
        known = {failure.ledger: failure for result in results for failure in result.known}
        examples = sum(result.examples for result in results)
        return Result(
            check.id,
            "failed" if finding else "passed" if examples else "undeclared",
            signatures=len(results),
            examples=examples,
            seconds=round(time.perf_counter() - started, 3),
            claim=check.law.claim,
            reason="" if examples else "no program could be judged in this round",
            failure=finding,
            known=tuple(known.values()),
        )


def rounds(subjects: list[Subject], count: int, seconds: float, started: float) -> list[Task]:
    """Tasks that search in turn for `seconds` from `started`. Those left over then do nothing."""
    deadline = started + seconds
    length = min(ROUND_SECONDS, seconds / len(subjects))

    def run(fuzzer: Fuzzer, name: str, options: Options) -> Result:
        return fuzzer.round(name, min(length, deadline - time.time()), options)

    fuzzers = list(map(Fuzzer, subjects))
    return [
        Task(f"{f.subject.name}/programs.generated/{n}", partial(run, f, str(n)), f.subject)
        for n in range(1, count + 1)
        for f in fuzzers
    ]


def _cause(failure: Failure) -> Any:
    assert failure.case
    stack = Spec.from_variant(failure.case.variant).stack
    return failure.error, failure.place or tuple(sorted({name for name, _ in stack}))
