"""The checks of the `programs` family: one claim, on five sets of programs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import msgspec

from hilaws.arrays import floats
from hilaws.declare.law import Law
from hilaws.declare.resolving import resolve
from hilaws.declare.subject import Subject
from hilaws.errors import tried
from hilaws.generate import planning
from hilaws.generate.cases import Case, Profile
from hilaws.laws.checks import Check
from hilaws.programs.building import ProgramTrial, equals_the_model, is_possible, lacks, needs_of
from hilaws.programs.specs import (
    MAX_NODES,
    Checking,
    Node,
    Role,
    Spec,
    call_at,
    chained,
    graph_at,
    node_fits,
    ops_of,
    single_nodes,
)
from hilaws.programs.transformations import TRANSFORMATIONS

EXAMPLES = 8
_CHAINED: list[tuple[str, tuple[tuple[str, Role], ...]]] = [
    ("value", ()),
    ("grad", (("grad", "inside"),)),
]
_CLAIMS = {
    "each_transformation": "Each transformation is right, eager and jitted, however hi values "
    "meet it.",
    "each_pair": "Each ordered pair of transformations is right.",
    "each_chain": "An op, and its gradient, are right on the hi values that other ops return.",
    "each_checking_mode": "Programs run under `jax_enable_checks`, `jax_check_tracer_leaks` and "
    "`jax_debug_nans`.",
    "generated": "Random graphs of ops, under up to four transformations, are right "
    "(`hilaws fuzz`).",
}
_HOOK = "the hooks that these transformations call"
ALONE, PAIRS, CHAINS, MODES, GENERATED = LAWS = [
    Law("programs", title, claim, equals_the_model, hook=_HOOK, over="programs")
    for title, claim in _CLAIMS.items()
]
# The stacks that hold to the model what a law on the op does.
_JUDGES = {(): "value", ("grad",): "grad", ("vjp",): "grad", ("jvp",): "jvp"}


@dataclass(frozen=True)
class ProgramCheck(Check):
    """The fields say what the sweep runs. Any other program can be replayed under the same id."""

    stack: tuple[tuple[str, Role], ...] = ()
    eager: bool = False
    checking: Checking = ""
    every_op: bool = False
    last: str = ""  # the op that others feed, in a chain

    @cached_property
    def _specs(self) -> dict[Spec, str | None]:
        """A program for each op, those with the most operands first, and why it can't run."""
        ops = ops_of(self.subject)
        nodes = sorted(single_nodes(self.subject), key=lambda n: len(ops[n.op].operands))[::-1]
        graphs: list[tuple[Node, ...]] = [(node,) for node in nodes]
        if self.last:
            firsts = [name for name, op in ops.items() if op.fn != self.subject.make]
            chains = (tried(partial(chained, self.subject, name, self.last)) for name in firsts)
            graphs = list(filter(None, chains))
        specs = [Spec(self.stack, graph, self.checking) for graph in graphs]
        return {spec: lacks(self.subject, spec) for spec in specs}

    @property
    def undeclared(self) -> str | None:
        view, reasons = next(iter(ops_of(self.subject).values())), list(self._specs.values())
        unclaimed = resolve(self.subject, view, 1).lacks("programs")
        reasons = reasons or [
            "only make returns what this op takes" if self.last else "no op takes a hi value"
        ]
        return unclaimed or (reasons[-1] if all(reasons) else None)

    def cases(self, profile: Profile, seed: int) -> list[Case]:
        def is_trivial(spec: Spec) -> bool:  # most programs are, on an op that returns no floats
            return tried(lambda: floats(call_at(self.subject, spec.nodes[0]).result_leaves)) == []

        specs = sorted((spec for spec, why in self._specs.items() if not why), key=is_trivial)
        chosen = specs if self.every_op or profile.effort > 0 else specs[:1]
        if self.law is PAIRS and profile.effort > 0:  # in every other pair of roles too
            stacks = itertools.product(
                *([(n, r) for r in TRANSFORMATIONS[n].roles] for n, _ in self.stack)
            )
            chosen += [replace(specs[0], stack=stack) for stack in stacks if stack != self.stack]
        return [self.case(spec, self.eager, seed) for spec in chosen]

    def case(self, spec: Spec, eager: bool, seed: int) -> Case:
        own = planning.seed_for(seed, self.id, "")
        return spec.put_in(
            Case(self.id, {}, eager=eager, seed=own, examples=EXAMPLES * (8 if self.last else 1))
        )

    def trial(self, case: Case) -> ProgramTrial:
        return ProgramTrial(self.law, case, graph_at(self.subject, Spec.of(case).nodes))

    def fits(self, case: Case) -> bool:
        try:
            spec = Spec.of(case)
        except msgspec.ValidationError:
            return False
        return (
            is_possible(spec, case.eager)
            and 0 < len(spec.nodes) <= MAX_NODES
            and all(node_fits(self.subject, spec.nodes[:i], x) for i, x in enumerate(spec.nodes))
            and not lacks(self.subject, spec)
        )

    def barer(self, case: Case) -> Iterator[Case]:
        """The same ops with no checking mode, or with one transformation less."""
        spec = Spec.of(case)
        fewer = (spec.stack[:i] + spec.stack[i + 1 :] for i in range(len(spec.stack)))
        forms = [replace(spec, checking=""), *(replace(spec, stack=stack) for stack in fewer)]
        return filter(self.fits, (form.put_in(case) for form in forms))

    def simpler(self, case: Case) -> Iterator[Case]:
        yield replace(case, seed=0)  # so that the failures of many checks share the rest
        yield from self.barer(case)
        spec = Spec.of(case)
        stack, nodes = spec.stack, spec.nodes
        graphs: list[Sequence[Node]] = []
        views = [single_nodes(self.subject, shape)[:1] for shape in ("ones", "distinct")]
        if list(nodes) != views[0]:
            graphs += views
        if nodes[1:]:
            graphs += [[replace(x, wires=(), kept=True)] for x in nodes]
            graphs.append([*nodes[:-2], replace(nodes[-2], kept=True)])
        for cap in (1, 2):
            graphs.append([replace(x, sizes=_capped(x.sizes, cap)) for x in nodes])
        forms = [replace(spec, nodes=tuple(graph)) for graph in graphs]
        for i, name in enumerate(spec.names):
            forms.append(replace(spec, stack=(*stack[:i], (name, "through"), *stack[i + 1 :])))
        yield from filter(self.fits, [*(x.put_in(case) for x in forms), replace(case, eager=True)])

    def evidence(self, case: Case) -> str:
        spec = Spec.of(case)
        if spec.checking or spec.nodes[1:] or spec.names not in _JUDGES:
            return spec.printed(case.eager)
        return self.about(_JUDGES[spec.names], ops_of(self.subject)[spec.nodes[0].op])

    def features(self, case: Case) -> list[str]:
        return needs_of(Spec.of(case))


def _capped(sizes: tuple[tuple[str, int], ...], cap: int) -> tuple[tuple[str, int], ...]:
    return tuple((dim, min(size, cap)) for dim, size in sizes)


def sweep(subject: Subject) -> Iterator[ProgramCheck]:
    """These depend on no seed. All but the chains have the same ids for every subject."""
    for name, t in TRANSFORMATIONS.items():
        for role, eager in itertools.product(t.roles, (False, True)):
            if eager or not t.outermost:
                first = role == t.roles[0] and not eager
                label = f"{name}-{role}-{'eager' if eager else 'jitted'}"
                yield ProgramCheck(subject, ALONE, label, ((name, role),), eager, every_op=first)
    usual = [(name, t.roles[0]) for name, t in TRANSFORMATIONS.items() if t.paired]
    for stack in itertools.product(usual, usual):
        if is_possible(Spec(stack, ()), eager=False):
            yield ProgramCheck(subject, PAIRS, f"{stack[0][0]}.{stack[1][0]}", stack)
    for name, op in list(ops_of(subject).items())[1:]:
        for label, steps in _CHAINED if resolve(subject, op, 1).takes_hi else ():
            yield ProgramCheck(subject, CHAINS, f"{name}-{label}", steps, every_op=True, last=name)
    modes: tuple[Checking, ...] = ("checks", "leaks", "nans")
    for mode, name in itertools.product(modes, ("jit", "grad", "vmap", "scan")):
        yield ProgramCheck(subject, MODES, f"{mode}-{name}", ((name, "through"),), True, mode)
