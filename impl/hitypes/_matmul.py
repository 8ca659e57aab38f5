"""A dense matrix times a hi one: the checks and rules that don't depend on the hi type."""

from typing import Any

import jax
import jax.numpy as jnp

from hitypes._dense import result_type, stacked
from hitypes._primitive import Primitive, is_zero


def contract(x: jax.Array, w: jax.Array) -> jax.Array:
    """`x[*stack, *rows, k]` times `w[*stack, k, n]`, giving `[*stack, *rows, n]`."""
    stack = tuple(range(w.ndim - 2))
    return jax.lax.dot_general(x, w, (((x.ndim - 1,), (w.ndim - 2,)), (stack, stack)))


def check_matrices(name: str, x: Any, w: Any) -> None:
    operands = f"{x.str_short(True)} and {w}"
    if x.ndim != 2 or w.ndim != 2 or x.shape[1] != w.shape[0]:
        raise ValueError(f"{name} needs shapes [m,k] and [k,n], but got {operands}")
    if x.sharding.spec[1] or w.sharding.spec[0]:
        raise ValueError(f"{name} cannot contract over a sharded axis, but got {operands}")


class Matmul(Primitive):
    """Takes the stacked shapes of `contract`, which makes it closed under vmap."""

    @classmethod
    def of(cls, x: jax.Array, w: Any) -> jax.Array:
        return cls(result_type(contract, jax.typeof(x), jax.typeof(w).dense), x, w)(x, w)

    def densify(self, w: Any) -> jax.Array:
        raise NotImplementedError

    def residuals(self, *primals: Any) -> Any:
        return primals

    def push(self, residuals: Any, *tangents: Any) -> jax.Array:
        (x, w), (dx, dw) = residuals, tangents
        if is_zero(dx):
            return contract(x, dw)
        # A plain product, because remat transposes this and the primitive has no such rule.
        through_x = contract(dx, self.densify(w))
        return through_x if is_zero(dw) else through_x + contract(x, dw)

    def pull(self, residuals: Any, cotangent: jax.Array) -> tuple[Any, ...]:
        # JAX's rule for the dense product adds the sums over sharded and varying axes.
        x, w = residuals
        return tuple(jax.vjp(contract, x, self.densify(w))[1](cotangent))

    def batch(self, axis: Any, args: Any, dims: Any) -> tuple[jax.Array, int | None]:
        (x, w), (x_dim, w_dim) = args, dims
        if w_dim is not None:
            return self.of(stacked(x, x_dim, jax.typeof(w).dense), w), 0
        if x_dim is None:
            return self.of(x, w), None
        first_row_axis = jax.typeof(w).ndim - 2
        return self.of(jnp.moveaxis(x, x_dim, first_row_axis), w), first_row_axis
