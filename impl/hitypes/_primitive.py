"""A base for types with many primitives, each of which states its derivative once each way."""

from typing import Any, TypeVar

import jax

from hitypes._jax import HiPrim, Zero

Ty = TypeVar("Ty")


def typed(name: str, value: Any, kind: type[Ty]) -> Ty:
    """The type of the function `name`'s operand, which must be a `kind`."""
    if not isinstance(ty := jax.typeof(value), kind):
        raise TypeError(f"{name} needs a {kind.__name__.removesuffix('Ty')}, but got {ty}")
    return ty


def is_zero(tangent: Any) -> bool:
    return isinstance(tangent, Zero)


class Primitive(HiPrim):
    """Derives JAX's five autodiff hooks from `push` and `pull`.

    JAX's own helpers for this come and go between releases. Neither method is called
    when all that it would get is symbolic zeros.
    """

    def __init__(self, out_aval: Any, *operands: Any, **params: Any) -> None:
        self.in_avals = tuple(jax.typeof(x) for x in operands)
        self.out_aval, self.params = out_aval, params
        super().__init__()

    def residuals(self, *primals: Any) -> Any:
        """What `push` and `pull` need. A linear primitive needs nothing."""
        return ()

    def push(self, residuals: Any, *tangents: Any) -> Any:
        """The result's tangent."""
        raise NotImplementedError(f"{type(self).__name__} has no derivative")

    def pull(self, residuals: Any, cotangent: Any) -> tuple[Any, ...]:
        """One cotangent for each operand."""
        raise NotImplementedError(f"{type(self).__name__} has no derivative")

    def lin(self, nonzero: Any, *primals: Any) -> tuple[Any, Any, bool]:
        return self(*primals), self.residuals(*primals), any(nonzero)

    def linearized(self, residuals: Any, *tangents: Any) -> Any:
        if all(map(is_zero, tangents)):
            return jax.tree.map(lambda aval: Zero(aval.to_tangent_aval()), self.out_aval)
        return self.push(residuals, *tangents)

    def jvp(self, primals: Any, tangents: Any) -> tuple[Any, Any]:
        return self(*primals), self.linearized(self.residuals(*primals), *tangents)

    def vjp_fwd(self, nonzero: Any, *primals: Any) -> tuple[Any, Any]:
        return self(*primals), self.residuals(*primals)

    def vjp_bwd_retval(self, residuals: Any, cotangent: Any) -> tuple[Any, ...]:
        if all(map(is_zero, jax.tree.leaves(cotangent, is_leaf=is_zero))):
            return tuple(Zero(aval.to_ct_aval()) for aval in self.in_avals)
        return self.pull(residuals, cotangent)
