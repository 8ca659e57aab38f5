"""A round trip through `lower_val` and `raise_val` that can be traced."""

import jax

from hilaws import _jax
from hilaws._jax import Type
from hilaws.arrays import Value
from hilaws.execute.hivalues import is_hi


class Relower(_jax.HiPrim):
    """Only an `expand` sees the value behind a tracer, so this takes a primitive."""

    def __init__(self, ty: Type) -> None:
        self.in_avals, self.out_aval, self.params = (ty,), ty, {"ty": ty}
        super().__init__()

    def expand(self, value: Value) -> Value:
        return self.ty.raise_val(*self.ty.lower_val(value))


def relowered(value: Value) -> Value:
    return Relower(jax.typeof(value))(value) if is_hi(value) else value
