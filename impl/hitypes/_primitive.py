"""A base for primitives, so that each states its derivative once in each direction."""

from typing import Any

import jax

from hitypes._jax import HiPrim, Zero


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


class Identity(Primitive):
    """Changes a value's form, but not the array that it stands for."""

    def push(self, residuals: Any, *tangents: jax.Array) -> jax.Array:
        return tangents[0]

    def pull(self, residuals: Any, cotangent: jax.Array) -> tuple[jax.Array]:
        return (cotangent,)
