"""The search of `hilaws fuzz`: new combinations first, and none that is known to fail."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random

from hilaws.blame.failures import Failure
from hilaws.blame.outcomes import outcome_of
from hilaws.declare.subject import Subject
from hilaws.execute.graphs import Wire
from hilaws.generate.cases import Case
from hilaws.generate.draws import Draw
from hilaws.generate.shrinking import shrink
from hilaws.programs.building import is_possible
from hilaws.programs.checks import GENERATED, ProgramCheck
from hilaws.programs.specs import (
    FLAGS,
    MAX_DEPTH,
    Checking,
    Node,
    Role,
    Spec,
    node_for,
    ops_of,
    possible_wires,
)
from hilaws.programs.transformations import TRANSFORMATIONS
from hilaws.report.results import Result
from hilaws.run import engine
from hilaws.run.options import Options
from hilaws.run.tasks import Sources, Task

ROUND_SECONDS = 20
CANDIDATES = 8
GRAPH_USES = 6  # programs for each graph: its oracle takes a compilation too


def _features(spec: Spec, eager: bool) -> list[object]:
    names = spec.names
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

    stack: tuple[tuple[str, Role], ...]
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
    source: str = ""
    seen: Counter[object] = field(default_factory=Counter)
    dead_ends: list[DeadEnd] = field(default_factory=list)
    causes: set[object] = field(default_factory=set)

    def _nodes(self, rng: Random) -> tuple[Node, ...]:
        nodes: list[Node] = []
        sizes = Draw(tuple(rng.sample(range(1, 5), 4)), rng.randint(2, 4), 9, ())
        for _ in range(rng.choice([1, 1, 2, 3, 4])):
            op = rng.choice(list(ops_of(self.subject).values()))
            shape = "square" if nodes or rng.random() < 0.7 else "distinct"
            if node := node_for(
                self.subject, op, sizes, shape, rng.choice([0, 1, 1, 2]), rng.randrange
            ):
                wires = self._wires(nodes, node, rng)
                nodes.append(replace(node, wires=wires, kept=rng.random() < 0.6))
        return (*nodes[:-1], *(replace(last, kept=True) for last in nodes[-1:]))

    def _wires(self, earlier: list[Node], node: Node, rng: Random) -> tuple[Wire, ...]:
        wires = []
        possible = possible_wires(self.subject, earlier, node)
        for _, fitting in itertools.groupby(possible, key=lambda wire: wire.operand):
            if rng.random() < 0.8:
                wires.append(max(rng.choices(list(fitting), k=2), key=lambda wire: wire.value))
        return tuple(wires)

    def _next(self, check: ProgramCheck, nodes: tuple[Node, ...], rng: Random) -> Case | None:
        """Of a few possible programs, the one whose combinations have run least."""
        candidates = []
        for _ in range(40 * CANDIDATES):
            names = rng.choices(list(TRANSFORMATIONS), k=rng.randint(1, MAX_DEPTH))
            stack = tuple((name, rng.choice(TRANSFORMATIONS[name].roles)) for name in names)
            checking: Checking = rng.choice(list(FLAGS)) if rng.random() < 0.3 else ""
            spec, eager = Spec(stack, nodes, checking), rng.random() < 0.25
            if is_possible(spec, eager) and not any(x.blocks(spec, eager) for x in self.dead_ends):
                case = check.case(spec, eager, rng.getrandbits(32))
                if check.fits(case):
                    candidates.append((case, _features(spec, eager)))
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

        def fails(other: Case) -> bool:
            return check.fits(other) and outcome_of(check, other).fails_like(failure)

        case = shrink(case, check.barer, fails)
        if (spec := Spec.of(case)).stack:
            eager = None if fails(replace(case, eager=not case.eager)) else case.eager
            self.dead_ends.append(DeadEnd(spec.stack, eager, spec.checking))

    def round(self, check: ProgramCheck, seconds: float, options: Options) -> Result:
        """Search until the time is up, or until a failure with a new cause."""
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
                    engine.run(check, replace(options, shrink=False, failures=None), cases=[case])
                )
                last = results[-1]
                if last.status != "passed" and (failure := outcome_of(check, case).failure):
                    self._avoid(check, case, failure)
                if last.failure and (cause := _cause(last.failure)) not in self.causes:
                    self.causes.add(cause)
                    finding = (
                        engine.run(check, options, self.source, [case]).failure or last.failure
                    )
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


def rounds(sources: Sources, options: Options) -> list[Task]:
    """Tasks that search in turn until the time is up. Those left over then do nothing."""
    assert options.fuzzing
    deadline = options.fuzzing.started + options.fuzzing.seconds
    length = min(ROUND_SECONDS, options.fuzzing.seconds / len(sources))

    def run(fuzzer: Fuzzer, check: ProgramCheck) -> Result:
        return fuzzer.round(check, min(length, deadline - time.time()), options)

    fuzzers = [Fuzzer(subject, source) for subject, source in sources.items()]
    numbers = range(1, options.fuzzing.rounds + 1)
    pairs = [(f, ProgramCheck(f.subject, GENERATED, str(n))) for n in numbers for f in fuzzers]
    return [Task(check.id, partial(run, fuzzer, check)) for fuzzer, check in pairs]


def _cause(failure: Failure) -> object:
    assert failure.case
    return failure.error, failure.place or frozenset(Spec.of(failure.case).names)
