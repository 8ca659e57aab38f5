"""Primitives on arrays that have the optional hooks, and one that writes to a ref."""

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.state import ReadEffect, WriteEffect
from jax.experimental.hijax import instantiate_zeros

from hilaws import Dense, Op, Ref, Subject
from hitypes._jax import HiPrim
from hitypes._primitive import Primitive


class Wave(Primitive):
    """The sine of x + shift."""

    def expand(self, x):
        return jnp.sin(x + self.shift)

    def residuals(self, x):
        return x

    def push(self, x, tangent):
        return jnp.cos(x + self.shift) * tangent

    vjp_bwd_retval = HiPrim.vjp_bwd_retval  # older releases refuse a class that has both

    def vjp_bwd(self, x, cotangent, accumulator):
        accumulator.accum(self.push(x, instantiate_zeros(cotangent)))

    def remat(self, _, x):
        if jax.__version_info__ < (0, 12):  # which had no residuals
            return self(x), self
        return self(x), (), lambda _, x: self(x)


class SineAndCosine(Primitive):
    def expand(self, x):
        return jnp.sin(x), jnp.cos(x)

    def residuals(self, x):
        return x

    def push(self, x, tangent):
        return jnp.cos(x) * tangent, -jnp.sin(x) * tangent

    def pull(self, x, cotangents):
        of_sine, of_cosine = map(instantiate_zeros, cotangents)
        return (jnp.cos(x) * of_sine - jnp.sin(x) * of_cosine,)

    def dce(self, used, *live):
        if all(used) or not any(used):
            return any(used), any(used), self if any(used) else None
        (x,) = self.in_avals
        return True, used, OfAType(x, shift=0.0 if used[0] else np.pi / 2)


class OfAType(HiPrim):
    def __init__(self, aval, shift):
        self.in_avals, self.out_aval, self.params = (aval,), aval, {"shift": shift}
        super().__init__()

    expand = Wave.expand


class RunningSum(Primitive):
    def expand(self, x):
        return jnp.cumsum(x, -1)

    def push(self, _, tangent):
        return self(tangent)

    def pull(self, _, cotangent):
        return (jax.lax.cumsum(cotangent, cotangent.ndim - 1, reverse=True),)

    def transpose(self, cotangent, accumulator):
        accumulator.accum(*self.vjp_bwd_retval((), cotangent))


class Count(HiPrim):
    def __init__(self, total, x):
        self.in_avals, self.out_aval, self.params = (total, x), x, {}
        self.effects = frozenset({ReadEffect(0), WriteEffect(0)})
        super().__init__()

    def expand(self, total, x):
        total[...] += x
        return 2 * x


def wave(x):
    return Wave(jax.typeof(x), x, shift=0.5)(x)


def sine_and_cosine(x):
    return SineAndCosine((jax.typeof(x),) * 2, x)(x)


def running_sum(x):
    x = x.astype(x.dtype)  # as a running sum has no weak type
    return RunningSum(jax.typeof(x), x)(x)


def count(total, x):
    return Count(jax.typeof(total), jax.typeof(x))(total, x)


OPTIONAL = Subject(
    "optional",
    ops=[
        Op(wave, Dense("n"), model=lambda x: np.sin(x + 0.5)),
        Op(sine_and_cosine, Dense("n"), model=lambda x: (np.sin(x), np.cos(x))),
        Op(running_sum, Dense("n"), model=np.cumsum),
        Op(count, Ref("n"), Dense("n"), model=lambda total, x: (2 * x, total + x)),
    ],
    symbolic="n",
)
