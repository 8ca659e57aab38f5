"""Positive numbers kept as logarithms, whose tangent is the logarithm's and not the view's.

Its ops take a callable, return several values, and have kinks.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.hijax import HiType, instantiate_zeros, register_hitype

from hilaws import Dense, Hi, Mapping, Op, Static, Subject
from hitypes import _jax
from hitypes._primitive import Primitive


@dataclass(frozen=True)
class Logs:
    logs: jax.Array


@dataclass(frozen=True)
class Leading(_jax.MappingSpec):
    pass


@dataclass(frozen=True)
class LogsTy(HiType):
    sides: tuple

    def lo_ty(self):
        return [_jax.ShapedArray(self.sides, jnp.float32)]

    def lower_val(self, value):
        return [value.logs]

    def raise_val(self, logs):
        return Logs(logs)

    def str_short(self, short_dtypes=False, mesh_axis_types=False):
        return f"log{list(self.sides)}"

    def to_tangent_aval(self):
        return self.lo_ty()[0]

    def dec_rank(self, size, spec):
        return LogsTy(self.sides[1:]) if spec else self

    def inc_rank(self, size, spec):
        return LogsTy((size, *self.sides)) if spec else self

    def leading_axis_spec(self):
        return Leading()


register_hitype(Logs, lambda value: LogsTy(value.logs.shape))


class ToLogs(Primitive):
    def expand(self, x):
        return Logs(jnp.log(x))

    def residuals(self, x):
        return x

    def push(self, x, dx):
        return dx / x

    def pull(self, x, cotangent):
        return (cotangent / x,)

    def batch(self, axis, args, dims):
        if dims[0] is None:
            return to_logs(*args), None
        return to_logs(jnp.moveaxis(args[0], dims[0], 0)), Leading()


class Read(Primitive):
    """`f` of the logarithms."""

    def expand(self, value):
        return self.f(value.logs)

    def residuals(self, value):
        return value

    def push(self, value, tangent):
        logs = None if self.f is _same else read(value, _same)
        return tangent if logs is None else jax.jvp(self.f, [logs], [tangent])[1]

    def pull(self, value, cotangent):
        return (self.push(value, cotangent),)

    def batch(self, axis, args, dims):
        return read(*args, self.f), 0 if dims[0] else None


class Normalize(Primitive):
    """The shares along the last axis, and the logarithm of their total."""

    def expand(self, value):
        total = jax.nn.logsumexp(value.logs, -1)
        return Logs(value.logs - total[..., None]), total

    def residuals(self, value):
        return from_logs(normalize(value)[0])

    def push(self, shares, tangent):
        d_total = (shares * tangent).sum(-1)
        return tangent - d_total[..., None], d_total

    def pull(self, shares, cotangents):
        c_shares, c_total = map(instantiate_zeros, cotangents)
        return (c_shares + shares * (c_total - c_shares.sum(-1))[..., None],)

    def batch(self, axis, args, dims):
        return normalize(*args), (Leading(), 0) if dims[0] else (None, None)


def _same(x):
    return x


def to_logs(x):
    return ToLogs(LogsTy(x.shape), x)(x)


def read(value, f):
    return Read(jax.typeof(value).to_tangent_aval(), value, f=f)(value)


def from_logs(value):
    return read(value, jnp.exp)


def normalize(value):
    ty = jax.typeof(value)
    return Normalize((ty, _jax.ShapedArray(ty.sides[:-1], jnp.float32)), value)(value)


def shares_and_log_total(x):
    x.max()  # an empty total has no logarithm
    return x / x.sum(-1, keepdims=True), np.log(x.sum(-1))


LOGSPACE = Subject(
    "logspace",
    make=to_logs,
    view=from_logs,
    ops=[
        Op(to_logs, Dense("... n", low=1e-30, high=1e30), model=lambda x: x),
        Op(
            read,
            Hi("n"),
            Static(jnp.tanh, jnp.abs, model=[np.tanh, np.abs]),
            model=lambda x, f: f(np.log(x)),
        ),
        Op(normalize, Hi("m n"), model=shares_and_log_total),
    ],
    mapping=Mapping(Leading()),
)
