"""Other ways to call an op: with weak types, and with symbolic shapes."""

from collections.abc import Sequence

import jax

from hilaws import _jax
from hilaws.arrays import Arrays, Pytree
from hilaws.declare.law import Law, Variant, collector
from hilaws.declare.operands import Key, Ref
from hilaws.declare.resolving import ResolvedOp
from hilaws.errors import Inapplicable, tried
from hilaws.execute.hivalues import is_hi_type
from hilaws.laws.claims import expect
from hilaws.laws.trial import Trial

LAWS: list[Law] = []
law = collector("lowering", LAWS)
_OF_PYTHON_S_NUMBERS = ("float32", "int32", "complex64")


class Weak(Variant, frozen=True):
    weak: list[int]  # arrays
    numbers: bool = False  # whether they come as Python's numbers


def _weakenings(op: ResolvedOp) -> Sequence[Variant]:
    """All the arrays that can be weak, and those of them that are scalars."""
    free = [i for i, x in enumerate(op.arrays) if not isinstance(x, Key | Ref)]
    weak = [i for i in free if op.arrays[i].dtype.name in _OF_PYTHON_S_NUMBERS]
    scalars = [i for i in weak if not op.sides[i]]
    if op.subject.given or op.x64 or not weak:
        return []
    return [Weak(weak), *[Weak(scalars, numbers=True)] * bool(scalars)]


def _keeps_weak_types(types: list[Pytree]) -> bool:
    """Weak arrays are rare, so a type may ignore them. Python's numbers are not."""
    return not types or any(part.weak_type for ty in types for part in ty.lo_ty())


@law(
    hook="weak_type in out_aval",
    needs=["weak_types"],
    variants=_weakenings,
    shapes=["distinct"],
    effort="light",
    eager=False,
)
def weak_types_survive_jit(t: Trial) -> None:
    """On Python's numbers and other weak operands, results promote alike eagerly and under jit."""
    form = t.form_as(Weak)
    weak, numbers = form.weak, form.numbers

    def claim(arrays: Arrays) -> None:
        given: Pytree = [
            x if i not in weak else x.item() if numbers else _jax.weakened(x)
            for i, x in enumerate(arrays)
        ]
        eager = tried(lambda: [jax.typeof(y) for y in t.call.plain(given)])
        if eager is None:
            raise Inapplicable(f"the op takes no {'Python numbers' if numbers else 'weak types'}")
        made = jax.make_jaxpr(lambda xs: t.call.values(xs))(given).out_avals
        if not (numbers or _keeps_weak_types([ty for ty in made if is_hi_type(ty)])):
            raise Inapplicable("the type doesn't record which of its parts are weak")
        traced = jax.make_jaxpr(lambda xs: t.call.plain(xs))(given).out_avals
        found, wanted = ([f"{'weak ' * x.weak_type}{x.dtype}" for x in y] for y in (traced, eager))
        expect(found, wanted, "types under jit, beside the eager ones")

    t.holds_once(claim)


def _symbolic(op: ResolvedOp) -> list[str]:
    names = op.subject.symbolic.split()
    own = {side.name for sides in op.sides for side in sides}
    return [d for d in op.dims if d in own and ("..." if d.startswith("...") else d) in names]


@law(
    hook="code that takes a size for an int",
    variants=lambda op: [Variant()] * bool(_symbolic(op)),
    effort="light",
    eager=False,
)
def exports_with_symbolic_shapes(t: Trial) -> None:
    """An op that is exported with `symbolic` dimensions gives the same at any size."""
    symbols = {dim: f"d{i}" for i, dim in enumerate(_symbolic(t.op))}
    patterns = [
        ",".join(f"{x.factor}*{symbols[x.name]}" if x.name in symbols else "_" for x in sides)
        for sides in t.op.sides
    ]

    def program(arrays: Arrays) -> Pytree:
        types = jax.export.symbolic_args_specs(list(arrays), patterns)
        return jax.export.export(jax.jit(lambda xs: t.call.plain(xs)))(types).call(list(arrays))

    t.agree(program, t.on_one_device())
