"""Complex arrays kept as two real planes. It has forward-mode rules only."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.hijax import HiType, ShapedArray, register_hitype

from hilaws import Dense, Hi, Op, Subject, Tolerance
from hitypes._jax import HiPrim


class Planar:
    __slots__ = ("imag", "real")

    def __init__(self, real, imag):
        self.real, self.imag = real, imag


@dataclass(frozen=True)
class PlanarTy(HiType):
    n: int

    def lo_ty(self):
        return [ShapedArray((self.n,), jnp.float32)] * 2

    def lower_val(self, value):
        return [value.real, value.imag]

    def raise_val(self, real, imag):
        return Planar(real, imag)

    def str_short(self, short_dtypes=False, mesh_axis_types=False):
        return f"planar[{self.n}]"

    def to_tangent_aval(self):
        return ShapedArray((self.n,), jnp.complex64)


register_hitype(Planar, lambda value: PlanarTy(len(value.real)))


class Convert(HiPrim):
    def __init__(self, source, target):
        self.in_avals, self.out_aval, self.params = (source,), target, {"target": target}
        super().__init__()

    def expand(self, x):
        return jax.lax.complex(x.real, x.imag) if isinstance(x, Planar) else Planar(x.real, x.imag)

    def jvp(self, primals, tangents):
        return self(*primals), tangents[0]


def split(z):
    return Convert(jax.typeof(z), PlanarTy(len(z)))(z)


def join(value):
    return Convert(jax.typeof(value), jax.typeof(value).to_tangent_aval())(value)


def phase(value):
    return jnp.angle(join(value)) % (2 * np.pi)


def same_angle(actual, expected):
    return np.abs(np.exp(1j * actual) - np.exp(1j * expected)) < 1e-5


PLANAR = Subject(
    "planar",
    make=split,
    view=join,
    ops=[
        Op(split, Dense("n", complex), model=lambda z: z),
        Op(phase, Hi("n"), model=np.angle, tolerance=Tolerance(compare=same_angle)),
    ],
    unsupported=["grad", "linearize"],
)
