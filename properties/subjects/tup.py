"""A tuple of an array and a QArray, and the other tuples that its ops turn that into."""

import jax

from hilaws import Dense, Hi, Mapping, Op, Partitioning, Static, Subject
from hitypes.qarray import QArrayP, QArraySpec, QArrayTy, dequantize, quantize
from hitypes.tup import TupP, TupSpec, TupTy, get, pack, unpack

from .qarray import half_a_level


def pair(a, b):
    return pack(a, quantize(b))


def view(value):
    if isinstance(jax.typeof(value), TupTy):
        return tuple(map(view, unpack(value)))
    return dequantize(value) if isinstance(jax.typeof(value), QArrayTy) else value


def leading(axis, ty):
    if isinstance(ty, TupTy):
        return TupSpec(tuple(leading(axis, element) for element in ty.elements))
    return QArraySpec() if isinstance(ty, QArrayTy) else axis


def split(spec, ty):
    if isinstance(ty, TupTy):
        return TupP(tuple(map(split, spec, ty.elements)))
    return QArrayP(spec) if isinstance(ty, QArrayTy) else spec


TUP = Subject(
    "tup",
    make=pair,
    view=view,
    ops=[
        Op(
            pair,
            Dense("m"),
            Dense("r n"),
            model=lambda a, b: (a, b),
            straight_through=True,
            error=lambda a, b: (0, half_a_level(b)),
        ),
        Op(get, Hi("m", "r n"), Static(0, 1), model=lambda t, index: t[index]),
        Op(pack, Hi("m", "r n"), Dense("m", int), model=lambda t, x: (t, x)),
    ],
    mapping=Mapping(leading),
    partitioning=Partitioning(split, split="m r", shard="n"),
    ledger="tup_ledger.toml",
)
