"""Block quantization as libraries ship it today: VJP rules only, and no specs.

It has a static field, parts of unlike shapes, an inexact round trip and an integer operand.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.hijax import HiType, ShapedArray, instantiate_zeros, register_hitype

from hilaws import Dense, Hi, Op, Refusal, Static, Subject
from hitypes._jax import HiPrim

TINY = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Blocks:
    codes: jax.Array  # int8[rows, n]
    steps: jax.Array  # float32[rows * n / block]
    block: int


@dataclass(frozen=True)
class BlocksTy(HiType):
    rows: int
    n: int
    block: int

    def lo_ty(self):
        steps = ShapedArray((self.rows * self.n // self.block,), jnp.float32)
        return [ShapedArray((self.rows, self.n), jnp.int8), steps]

    def lower_val(self, value):
        return [value.codes, value.steps]

    def raise_val(self, codes, steps):
        return Blocks(codes, steps, self.block)

    def str_short(self, short_dtypes=False, mesh_axis_types=False):
        return f"b4[{self.rows},{self.n}/{self.block}]"

    def to_tangent_aval(self):
        return ShapedArray((self.rows, self.n), jnp.float32)


register_hitype(Blocks, lambda value: BlocksTy(*value.codes.shape, value.block))


class Encode(HiPrim):
    def __init__(self, aval, block):
        if aval.shape[1] % block:
            raise ValueError(f"{block} doesn't divide {aval.shape[1]}")
        self.in_avals, self.out_aval = (aval,), BlocksTy(*aval.shape, block)
        self.params = {"block": block}
        super().__init__()

    def expand(self, x):
        groups = x.reshape(x.size // self.block, self.block)
        steps = jnp.maximum(jnp.abs(groups).max(1) / 8, TINY)
        codes = jnp.round(groups / steps[:, None]).astype(jnp.int8)
        return Blocks(codes.reshape(x.shape), steps, self.block)

    def vjp_fwd(self, nonzero, x):
        return self(x), None

    def vjp_bwd_retval(self, _, cotangent):
        return (cotangent,)


class Decode(HiPrim):
    def __init__(self, ty):
        self.in_avals, self.out_aval, self.params = (ty,), ty.to_tangent_aval(), {}
        super().__init__()

    def expand(self, value):
        return value.codes * jnp.repeat(value.steps, value.block).reshape(value.codes.shape)

    def vjp_fwd(self, nonzero, value):
        return self(value), None

    def vjp_bwd_retval(self, _, cotangent):
        return (cotangent,)


class Lookup(HiPrim):
    def __init__(self, ty, ids, gain):
        self.in_avals, self.params = (ty, ids), {"gain": gain}
        self.out_aval = ShapedArray((*ids.shape, ty.n), jnp.float32)
        super().__init__()

    def expand(self, table, ids):
        return self.gain * decode(table)[ids]

    def vjp_fwd(self, nonzero, table, ids):
        return self(table, ids), ids

    def vjp_bwd_retval(self, ids, cotangent):
        zeros = jnp.zeros(self.in_avals[0].to_tangent_aval().shape, jnp.float32)
        return zeros.at[ids].add(self.gain * instantiate_zeros(cotangent)), None


def encode(x, block):
    return Encode(jax.typeof(x), block)(x)


def decode(value):
    return Decode(jax.typeof(value))(value)


def lookup(table, ids, gain):
    return Lookup(jax.typeof(table), jax.typeof(ids), gain)(table, ids)


def half_a_step(x, block):
    peaks = np.abs(x).reshape(-1, block).max(1)
    return np.repeat(np.maximum(peaks / 8, TINY), block).reshape(x.shape) / 2


BLOCKS = Subject(
    "blocks",
    make=encode,
    view=decode,
    ops=[
        Op(
            encode,
            Dense("rows n"),
            block=Static(2, 4),
            model=lambda x: x,
            where=lambda n, block: n % block == 0,
            straight_through=True,
            error=half_a_step,
        ),
        Op(
            lookup,
            Hi("rows n"),
            Dense("b", int, high="rows"),
            gain=Static(1.0, -0.5, 0.25),
            model=lambda table, ids, gain: gain * table[ids],
            where=lambda rows: rows > 0,
        ),
    ],
    invariants=[lambda value: np.abs(np.asarray(value.codes)) <= 8],
    refusals=[Refusal("ragged", encode, Dense("rows 3"), block=Static(2), match="doesn't divide")],
    unsupported=["jvp", "remat"],
)
