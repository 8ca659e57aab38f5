"""Lengths to a power. A tangent is a hi value of the same unit, a cotangent of the inverse.

Any axis maps, and only values of one unit can be added.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.hijax import HiType, instantiate_zeros, register_hitype

from hilaws import Dense, Hi, Mapping, Op, Partitioning, Refusal, Static, Subject
from hitypes import _jax
from hitypes._primitive import Primitive


class Quantity:
    def __init__(self, amount, unit):
        self.amount, self.unit = amount, unit

    def __eq__(self, other):
        return True

    __hash__ = object.__hash__


@dataclass(frozen=True)
class Axis(_jax.MappingSpec):
    index: int


@dataclass(frozen=True)
class QuantityP(_jax.HiPspec):
    spec: jax.P

    def to_lo(self):
        return (self.spec,)

    def to_tangent_spec(self):
        return self

    def to_ct_spec(self):
        return self


@dataclass(frozen=True)
class QuantityTy(HiType):
    amount: _jax.ShapedArray
    unit: int

    def lo_ty(self):
        return [self.amount]

    def lower_val(self, value):
        return [value.amount]

    def raise_val(self, amount):
        return Quantity(amount, self.unit)

    def str_short(self, short_dtypes=False, mesh_axis_types=False):
        return f"{self.amount.str_short(True)}m^{self.unit}"

    def to_tangent_aval(self):
        return self

    def to_ct_aval(self):
        return QuantityTy(self.amount, -self.unit)

    def vspace_zero(self):
        return attach(_jax.zeros(self.amount), self.unit)

    def vspace_add(self, x, y):
        return add(x, y)

    def dec_rank(self, size, spec):
        return QuantityTy(_jax.dec_rank(size, spec and spec.index, self.amount), self.unit)

    def inc_rank(self, size, spec):
        return QuantityTy(_jax.inc_rank(size, spec and spec.index, self.amount), self.unit)

    def leading_axis_spec(self):
        return Axis(0)

    def shard(self, mesh, manual_axes, check_vma, spec):
        amount = _jax.shard(mesh, manual_axes, check_vma, spec.spec, self.amount)
        return QuantityTy(amount, self.unit)

    def unshard(self, mesh, check_vma, spec):
        return QuantityTy(_jax.unshard(mesh, check_vma, spec.spec, self.amount), self.unit)

    def nospec(self, mesh, check_vma, all_names):
        return QuantityP(self.amount.nospec(mesh, check_vma, all_names))


register_hitype(Quantity, lambda value: QuantityTy(jax.typeof(value.amount), value.unit))


class Linear(Primitive):
    def push(self, _, tangent):
        return self(tangent)

    def transpose(self, cotangent, accumulator):
        accumulator.accum(*self.vjp_bwd_retval((), cotangent))


class Attach(Linear):
    def expand(self, amount):
        return Quantity(amount, self.unit)

    def pull(self, _, cotangent):
        return (detach(cotangent),)

    def batch(self, axis, args, dims):
        return attach(*args, self.unit), None if dims[0] is None else Axis(dims[0])


class Detach(Linear):
    def expand(self, value):
        return value.amount

    def pull(self, _, cotangent):
        return (attach(cotangent, -self.in_avals[0].unit),)

    def batch(self, axis, args, dims):
        return detach(*args), dims[0] and dims[0].index


class Times(Primitive):
    def expand(self, a, b):
        return Quantity(a.amount * b.amount, a.unit + b.unit)

    def residuals(self, a, b):
        return a, b

    def push(self, residuals, da, db):
        (a, b), (da, db) = map(detach, residuals), map(instantiate_zeros, (da, db))
        return attach(detach(da) * b + a * detach(db), self.out_aval.unit)

    def pull(self, residuals, cotangent):
        a, b = residuals
        return times(cotangent, b), times(cotangent, a)

    def batch(self, axis, args, dims):
        if all(dim is None for dim in dims):
            return times(*args), None
        amounts = [
            jnp.moveaxis(detach(x), dim.index, 0) if dim else detach(x)[None]
            for x, dim in zip(args, dims)
        ]
        return attach(amounts[0] * amounts[1], self.out_aval.unit), Axis(0)


def attach(amount, unit):
    return Attach(QuantityTy(jax.typeof(amount), unit), amount, unit=unit)(amount)


def detach(value):
    return Detach(jax.typeof(value).amount, value)(value)


def times(a, b):
    x, y = jax.typeof(a), jax.typeof(b)
    if _jax.axes_text(x.amount) != _jax.axes_text(y.amount):
        raise TypeError(f"times needs like shapes and shardings, not {x.amount} and {y.amount}")
    return Times(QuantityTy(x.amount, x.unit + y.unit), a, b)(a, b)


def add(a, b):
    if jax.typeof(a).unit != jax.typeof(b).unit:
        raise TypeError("cannot add values of different units")
    return attach(detach(a) + detach(b), jax.typeof(a).unit)


def in_centimetres(value):
    return detach(value) * 100.0 ** jax.typeof(value).unit


def row_totals(value):
    """Inside shard_map, a row may lie across devices, which then add up their shares."""
    amounts = detach(value)
    totals = amounts.sum(-1)
    if axes := _jax.varying(jax.typeof(amounts)):
        totals = jax.lax.psum(totals, tuple(sorted(axes)))
    return attach(totals, jax.typeof(value).unit)


QUANTITY = Subject(
    "quantity",
    make=attach,
    view=detach,
    ops=[
        Op(attach, Dense("..."), unit=Static(1, 0, -2), model=lambda x: x),
        Op(times, Hi("m n"), Hi("m n", unit=2), model=np.multiply),
        Op(row_totals, Hi("r k"), model=lambda x: x.sum(-1)),
        Op(in_centimetres, Hi("n"), model=lambda x, unit: x * 100.0**unit),
    ],
    refusals=[Refusal("unlike_units", add, Hi("n", unit=1), Hi("n", unit=2), match="units")],
    mapping=Mapping(Axis, axes=range(3)),
    partitioning=Partitioning(QuantityP, split="... m n", across="k"),
)
