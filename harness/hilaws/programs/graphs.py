"""The body of a program: calls of a subject's ops, some of which feed others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import jax

from hilaws import shapes
from hilaws.calls import Arrays, Call
from hilaws.derivatives import bent, wide
from hilaws.hivalues import is_hi, is_inexact, lo_types
from hilaws.operands import Dense, Hi, Static
from hilaws.outline import outline
from hilaws.precision import Precision
from hilaws.programs.specs import Node
from hilaws.subject import Op, Subject, Tolerance
from hilaws.trial import shared_call


@lru_cache(maxsize=64)
def ops_of(subject: Subject) -> dict[str, Op]:
    """The subject's ops by name, the simplest first: its view, whether it lists that or not."""
    made = [x.shape for x in subject.maker(Hi()).operands if isinstance(x, Dense)]
    name = getattr(subject.view, "__name__", "")
    name = name if name.isidentifier() and all(op.name != name for op in subject.ops) else "view-"
    view = subject.op_of(subject.view) or Op(subject.view, Hi(*made), model=lambda x: x, name=name)
    return {op.name: op for op in [view, *subject.ops]}


def call_of(subject: Subject, node: Node) -> Call:
    op = outline(subject, ops_of(subject)[node.op], shapes.rank_of(dict(node.sizes)))
    return shared_call(op, node.sizes, node.choices)[0]


def offered(call: Call) -> list[Any]:
    """The types of the values that later nodes can take from this one."""
    return [*call.types[0], *jax.tree.leaves(call.types[1])]


def accepts(call: Call, operand: int, ty: Any) -> bool:
    """Whether any value of type `ty` is valid as this operand: it has no bounds of its own."""
    spec = [x for x in call.outline.op.operands if not isinstance(x, Static)][operand]
    own = [x for x in spec.arrays if isinstance(x, Dense)] if isinstance(spec, Hi) else [spec]
    free = all(is_inexact(x) and (x.low, x.high, x.prepare) == (None,) * 3 for x in own)
    wanted = call.types[0][operand]
    same = type(ty) is type(wanted) and lo_types(ty) == lo_types(wanted) and ty == wanted
    return free and same and ty.str_short() == wanted.str_short()


@lru_cache(maxsize=64)
def graph(subject: Subject, nodes: tuple[Node, ...]) -> "Graph":
    return Graph(subject, nodes)


@dataclass(frozen=True)
class Graph:
    """Programs pass around `dense`, the drawn arrays, and `state`, the hi operands made of them."""

    subject: Subject
    nodes: tuple[Node, ...]

    @cached_property
    def calls(self) -> list[Call]:
        return [call_of(self.subject, node) for node in self.nodes]

    @cached_property
    def _layout(self) -> tuple[list[Dense], list[Any], list[Any]]:
        arrays: list[Dense] = []
        makers: list[Any] = []
        steps = []
        for node, call in zip(self.nodes, self.calls):
            wired = {wire.operand: wire for wire in node.wires}
            specs = call.bounded()
            sources: list[tuple[Any, int]] = []
            for i, (operand, (build, _)) in enumerate(zip(call.outline.operands, call.builders)):
                if i in wired:
                    sources.append((wired[i].node, wired[i].value))
                    continue
                span = slice(len(arrays), len(arrays) + len(operand.arrays))
                literal = (" ".join(map(str, call.shapes[j])) for j in operand.indices)
                arrays += [replace(specs[j], shape=s) for j, s in zip(operand.indices, literal)]
                sources.append(("state", len(makers)) if operand.maker else ("dense", span.start))
                makers += [(build, span)] * bool(operand.maker)
            steps.append((call.apply, sources))
        return arrays, makers, steps

    @property
    def arrays(self) -> list[Dense]:
        return self._layout[0]

    @property
    def makers(self) -> list[Any]:
        """For each hi value of the state, its maker and the span of its arrays."""
        return self._layout[1]

    @property
    def steps(self) -> list[Any]:
        """For each node, its function and where each of its operands comes from."""
        return self._layout[2]

    @property
    def kept(self) -> list[bool]:
        return [node.kept for node in self.nodes]

    @property
    def view_one(self) -> Any:
        return self.subject.view

    def enter(self, dense: Arrays) -> list[Any]:
        return [build(*dense[span]) for build, span in self.makers]

    def view(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: self.view_one(x) if is_hi(x) else x, tree)

    def run(self, dense: Arrays, state: Sequence[Any]) -> list[Any]:
        """Each node's operands and result."""
        values: dict[Any, Any] = {"dense": dense, "state": state}
        done = []
        for node, (apply, sources) in enumerate(self.steps):
            operands = [values[source][index] for source, index in sources]
            done.append((operands, apply(*operands)))
            values[node] = [*operands, *jax.tree.leaves(done[-1][1])]
        return done

    def results(self, dense: Arrays, state: Sequence[Any]) -> list[Any]:
        pairs = zip(self.run(dense, state), self.kept)
        views = [self.view(result) if keep else None for (_, result), keep in pairs]
        return [x if is_inexact(x) else wide(x) for x in self.scored(views)]

    def scored(self, results: Sequence[Any], like: Sequence[Any] | None = None) -> list[Any]:
        """Of the views of all nodes' results, the leaves that are kept: floats, then the rest.

        Where `results` come from the models, `like` has the views, for their dtypes.
        """
        pairs = [
            pair
            for result, view, keep in zip(results, like or results, self.kept, strict=True)
            for pair in zip(jax.tree.leaves(result), jax.tree.leaves(view), strict=True)
            if keep
        ]
        moving = [x for x, view in pairs if is_inexact(view)]
        return moving + [x for x, view in pairs if not is_inexact(view)]

    def score(self, dense: Arrays, state: Sequence[Any]) -> Any:
        """One number that depends on every kept result. The weights come last in `dense`."""
        results = self.results(dense, state)
        weights = dense[len(dense) - len(results) :]
        return jax.numpy.asarray(bent(results, weights), "float32")

    def observed(self, arrays: Arrays) -> Any:
        """The views of the state, and of each node's result."""
        state = self.enter(arrays)
        return self.view((state, [result for _, result in self.run(arrays, state)]))

    @cached_property
    def carrier(self) -> Op:
        """The whole graph as one op on arrays, which is how a trial draws its values."""
        tolerances = [c.outline.op.tolerance or self.subject.tolerance for c in self.calls]
        declared = [x for t in tolerances for x in (t.rtol, t.grad_rtol) if x is not None]
        op = Op(lambda *xs: self.results(xs, self.enter(xs)), Dense(""), name="graph", model=abs)
        op.operands = tuple(self.arrays)
        # A score is a float32, whatever the ops work in.
        loosest = max([Precision.of(["float32"]).grad_rtol, *declared])
        op.tolerance = Tolerance(atol=max(t.atol for t in tolerances), grad_rtol=loosest)
        return op

    @cached_property
    def state_types(self) -> list[Any]:
        return [
            call.types[0][i]
            for call, (_, sources) in zip(self.calls, self.steps)
            for i, (source, _) in enumerate(sources)
            if source == "state"
        ]

    @cached_property
    def view_types(self) -> list[Any]:
        """For each value of the state, the types of its view."""
        arrays = [jax.ShapeDtypeStruct(shapes.fill(x.shape, {}), x.dtype) for x in self.arrays]
        return jax.eval_shape(lambda dense: self.view(self.enter(dense)), arrays)

    def __str__(self) -> str:
        """Such as `matmul_q(dequantize)`. A node that stands alone is listed after a semicolon."""
        texts: list[str] = []
        for node in self.nodes:
            given = ", ".join(texts[wire.node] for wire in node.wires)
            texts.append(node.op.rstrip("-") + (f"({given})" if given else ""))
        used = {wire.node for node in self.nodes for wire in node.wires}
        return "; ".join(text for i, text in enumerate(texts) if i not in used)
