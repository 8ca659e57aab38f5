"""The checks of the `programs` family: the sweep, and what any one program's check can do."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import jax
import msgspec

from hilaws import planning, shapes
from hilaws.cases import MAX_SIZE, Case
from hilaws.control import BoxP, BoxSpec, Style, box, unbox
from hilaws.derivatives import floats
from hilaws.draws import Draw
from hilaws.errors import tried
from hilaws.operands import Dense, Hi
from hilaws.options import Options
from hilaws.outline import Outline, outline
from hilaws.programs import graphs
from hilaws.programs.building import ProgramTrial, is_possible, lacks, needs_of
from hilaws.programs.specs import MAX_NODES, Node, Spec
from hilaws.programs.transformations import TRANSFORMATIONS
from hilaws.registry import Check, Law, about, generic_laws
from hilaws.subject import Mapping, Op, Partitioning, Subject
from hilaws.trial import Trial
from hilaws.twins import styles_for

EXAMPLES = 8
SWEEP_SIZES = Draw(distinct=(3, 2, 4, 5, 6, 7), side=2, large=9, edges=())
# The stacks that hold to the model what a law on the op does.
_JUDGES = {(): "value", ("grad",): "grad", ("vjp",): "grad", ("jvp",): "jvp"}


def node_for(
    subject: Subject, op: Op, draw: Draw, shape: str, rank: int, choices: Any
) -> Node | None:
    """A call of `op` with valid sizes of the kind `shape`, if there is one."""
    for other in (rank, 1, 0, 2):
        line = outline(subject, op, other if "...0" in outline(subject, op, 1).dims else 0)
        picked = tuple(choices(len(static.choices)) for static in line.statics)
        if (
            sizes := planning.sizes_for(planning.Row(line, {}, True, picked, shape), draw)
        ) is not None:
            return Node(op.name, tuple(sizes.items()), picked)
    return None


@lru_cache(maxsize=64)
def _single_nodes(subject: Subject, shape: str = "distinct") -> list[Node]:
    """A node for each op that takes a hi value, the view first."""
    ops = [op for op in graphs.ops_of(subject).values() if outline(subject, op, 1).takes_hi]
    return list(
        filter(None, (node_for(subject, op, SWEEP_SIZES, shape, 1, lambda n: 0) for op in ops))
    )


@dataclass(frozen=True)
class ProgramCheck(Check):
    """The fields say what the sweep runs. Any other program can be replayed under the same id."""

    name: str
    stack: tuple[Any, ...] = ()
    eager: bool = False
    checking: Any = ""
    every_op: bool = False

    @property
    def target(self) -> str:
        return self.name

    @cached_property
    def _specs(self) -> list[tuple[Spec, str | None]]:
        """A program for each op, those with the most operands first, and why it can't run."""
        ops = graphs.ops_of(self.subject)
        nodes = sorted(_single_nodes(self.subject), key=lambda n: len(ops[n.op].operands))[::-1]
        specs = [Spec(self.stack, (node,), self.checking) for node in nodes]
        return [(spec, lacks(graphs.graph(self.subject, spec.nodes), spec)) for spec in specs]

    @property
    def undeclared(self) -> str | None:
        reasons = [reason for _, reason in self._specs]
        return self._line().lacks("programs") or (reasons[-1] if all(reasons) else None)

    def _line(self) -> Outline:
        return outline(self.subject, next(iter(graphs.ops_of(self.subject).values())), 1)

    def cases(self, options: Options) -> list[Case]:
        specs = [spec for spec, reason in self._specs if not reason]
        specs.sort(key=lambda spec: not self._has_derivative(spec))
        chosen = specs if self.every_op or options.profile.effort > 0 else specs[:1]
        return [self.case(spec, self.eager, options.seed) for spec in chosen]

    def _has_derivative(self, spec: Spec) -> bool:
        """Whether the op returns floats. One that doesn't would leave most programs trivial."""
        (call,) = graphs.graph(self.subject, spec.nodes).calls
        return tried(lambda: floats(call.result_leaves)) != []

    def case(self, spec: Spec, eager: bool, seed: int) -> Case:
        own = planning.seed_for(seed, self.id, "")
        return Case(self.id, {}, (), spec.to_variant(), eager, own, EXAMPLES)

    def trial(self, case: Case) -> Trial:
        graph = graphs.graph(self.subject, Spec.from_variant(case.variant).nodes)
        return ProgramTrial(outline(self.subject, graph.carrier, 0), case)

    def fits(self, case: Case) -> bool:
        try:
            spec = Spec.from_variant(case.variant)
        except msgspec.ValidationError:
            return False
        return (
            is_possible(spec, case.eager)
            and 0 < len(spec.nodes) <= MAX_NODES
            and all(self._fits(spec.nodes[:i], node) for i, node in enumerate(spec.nodes))
            and bool(graphs.graph(self.subject, spec.nodes).arrays)
            and not lacks(graphs.graph(self.subject, spec.nodes), spec)
        )

    def _fits(self, earlier: tuple[Node, ...], node: Node) -> bool:
        op, sizes = graphs.ops_of(self.subject).get(node.op), dict(node.sizes)
        if op is None or not all(0 < size <= MAX_SIZE for size in sizes.values()):
            return False
        line = outline(self.subject, op, shapes.rank_of(sizes))
        if list(sizes) != line.dims or not line.takes(sizes, node.choices):
            return False
        offers = (
            [graphs.offered(graphs.call_of(self.subject, x)) for x in earlier] if node.wires else []
        )
        return all(
            wire.node in range(len(earlier))
            and wire.value in range(len(offers[wire.node]))
            and wire.operand in range(len(line.operands))
            and graphs.accepts(
                graphs.call_of(self.subject, node), wire.operand, offers[wire.node][wire.value]
            )
            for wire in node.wires
        )

    def shrink(self, case: Case, fails: Callable[[Case], bool]) -> Case:
        """Take any simpler form that still fails, until there is none."""
        tried, forms = {case.key}, self._simpler(case)
        while form := next(forms, None):
            if form.key not in tried and self.fits(form) and fails(form):
                case, forms = form, self._simpler(form)
            tried.add(form.key)
        return case

    def _simpler(self, case: Case) -> Iterator[Case]:
        spec = Spec.from_variant(case.variant)
        stack, nodes = spec.stack, spec.nodes
        forms = [replace(spec, checking="")]
        forms += [replace(spec, stack=stack[:i] + stack[i + 1 :]) for i in range(len(stack))]
        alone = [_single_nodes(self.subject, "ones")[:1], _single_nodes(self.subject)[:1]]
        if [*nodes] not in alone[:1]:
            forms += [replace(spec, nodes=tuple(x)) for x in alone]
        if nodes[1:]:
            forms += [replace(spec, nodes=(replace(x, wires=(), kept=True),)) for x in nodes]
            forms += [replace(spec, nodes=(*nodes[:-2], replace(nodes[-2], kept=True)))]
        for cap in (1, 2):
            small = [replace(x, sizes=tuple((d, min(n, cap)) for d, n in x.sizes)) for x in nodes]
            forms.append(replace(spec, nodes=tuple(small)))
        forms += [
            replace(spec, stack=(*stack[:i], (stack[i][0], "through"), *stack[i + 1 :]))
            for i in range(len(stack))
        ]
        yield replace(case, seed=0)  # so that the failures of many checks share the rest
        yield from (replace(case, variant=form.to_variant()) for form in forms)
        yield replace(case, eager=True)

    def styles(self, trial: Any) -> list[Style]:
        return styles_for(lambda: jax.tree.leaves([call.types for call in trial.graph.calls]))

    def restated(self, trial: Any, style: Style | None) -> Iterator[tuple[Check, Case]]:
        other = ProgramCheck(_stand_in(style), self.law, self.name)
        for node in _single_nodes(other.subject)[::-1]:
            spec = replace(trial.spec, nodes=(node,))
            yield other, replace(trial.case, variant=spec.to_variant(), values={})

    def evidence_of(self, trial: Any) -> str:
        names = tuple(name for name, _ in trial.spec.stack)
        if trial.spec.checking or trial.spec.nodes[1:] or names not in _JUDGES:
            return str(trial.program)
        return about(self.subject, _JUDGES[names], trial.graph.calls[0].outline.op)

    def features(self, trial: Any) -> list[str]:
        return needs_of(trial.spec)

    def untransformed(self, case: Case) -> Case | None:
        spec = replace(Spec.from_variant(case.variant), stack=(), checking="")
        return replace(case, variant=spec.to_variant(), seed=0, values={})

    def may_be_undefined(self, trial: Any) -> str | None:
        for (outer, _), (inner, role) in itertools.combinations(trial.spec.stack, 2):
            if TRANSFORMATIONS[outer].order and inner.startswith("custom_") and role == "closure":
                return "JAX can't differentiate what a custom rule closes over"
        return None


@lru_cache(maxsize=64)
def _stand_in(style: Style | None) -> Subject:
    """A control of this style, or with none, a subject whose values are plain arrays."""

    def make(x: Any) -> Any:
        return box(x, style) if style else x

    def view(value: Any) -> Any:
        return unbox(value) if style else value

    def times(x: Any, value: Any) -> Any:
        return x * view(value)

    def remade(value: Any) -> Any:  # so that a result, and a residual, are made on the way
        return make(view(make(2 * view(value))))

    return Subject(
        "control",
        make=make,
        view=view,
        ops=[
            Op(make, Dense("m n"), model=lambda x: x),
            Op(remade, Hi("m n"), model=lambda x: 2 * x),
            Op(times, Dense("m n"), Hi("m n"), model=lambda x, y: x * y),
        ],
        mapping=Mapping(BoxSpec),
        partitioning=Partitioning(lambda spec: BoxP(spec, bool(style and style.hi_tangents)), "m"),
    )


def law_named(name: str) -> Law:
    return next(law for law in generic_laws() if law.name == f"programs.{name}")


def sweep(subject: Subject) -> Iterator[ProgramCheck]:
    """The same checks for every subject and release: they depend on no seed."""
    alone, pairs, modes = map(law_named, ("each_transformation", "each_pair", "each_checking_mode"))
    for name, t in TRANSFORMATIONS.items():
        for role, eager in itertools.product(t.roles, (False, True)):
            if eager or not t.outermost:
                first = role == t.roles[0] and not eager
                label = f"{name}-{role}-{'eager' if eager else 'jitted'}"
                yield ProgramCheck(subject, alone, label, ((name, role),), eager, every_op=first)
    usual = [(name, t.roles[0]) for name, t in TRANSFORMATIONS.items() if t.paired]
    for stack in itertools.product(usual, usual):
        if is_possible(Spec(stack, ()), eager=False):
            yield ProgramCheck(subject, pairs, f"{stack[0][0]}.{stack[1][0]}", stack)
    for mode, name in itertools.product(
        ("checks", "leaks", "nans"), ("jit", "grad", "vmap", "scan")
    ):
        yield ProgramCheck(subject, modes, f"{mode}-{name}", ((name, "through"),), True, mode)
