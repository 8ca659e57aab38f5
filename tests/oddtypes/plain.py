"""No hi type of its own: primitives on arrays, declared with no make, view, model or spec."""

import jax
import jax.numpy as jnp
from jax.experimental.hijax import instantiate_zeros

from hilaws import Dense, Op, Subject
from hitypes._jax import HiPrim
from hitypes.qarray import dequantize, quantize


def formula(x, gate):
    return x * jax.nn.sigmoid(gate)


class Gate(HiPrim):
    def __init__(self, x, gate):
        self.in_avals, self.params = (x, gate), {}
        self.out_aval = jax.make_jaxpr(formula)(x, gate).out_avals[0]
        super().__init__()

    def expand(self, x, gate):
        return formula(x, gate)

    def jvp(self, primals, tangents):
        return self(*primals), self.linearized(primals, *tangents)

    def lin(self, nonzero, *primals):
        return self(*primals), primals, any(nonzero)

    def linearized(self, primals, *tangents):
        return jax.jvp(formula, primals, tuple(map(instantiate_zeros, tangents)))[1]

    def vjp_fwd(self, nonzero, *primals):
        return self(*primals), primals

    def vjp_bwd_retval(self, primals, cotangent):
        return jax.vjp(formula, *primals)[1](instantiate_zeros(cotangent))

    def batch(self, axis, args, dims):
        if dims == (None, None):
            return self(*args), None
        stacks = (x[None] if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in zip(args, dims))
        return gated(*stacks), 0


def gated(x, gate):
    return Gate(jax.typeof(x), jax.typeof(gate))(x, gate)


def rounded(x):
    return dequantize(quantize(x))


PLAIN = Subject("plain", ops=[Op(gated, Dense("n"), Dense("n")), Op(rounded, Dense("m n"))])
