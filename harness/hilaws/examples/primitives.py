"""A subject from a noted call of a primitive."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hilaws import _jax
from hilaws.arrays import Function, Pytree, Stack, Value, is_inexact, widen
from hilaws.declare.subject import Subject
from hilaws.errors import SetupError, tried
from hilaws.examples.arguments import restored
from hilaws.examples.inferring import from_example
from hilaws.examples.noting import Noted, Slot, class_name, is_leaf
from hilaws.execute.hivalues import lo_types
from hilaws.generate.values import normal
from hilaws.run import engine
from hilaws.run.options import Options

MAX_SHOWN = 200


def subject_for(noted: Noted, ledger: Path | None) -> Subject:
    """Raises `SetupError` if the call can't be made again."""
    name = type(noted.primitive).__name__
    recipe = _for_any_types(noted)
    if not recipe and any(not x.sharding.mesh.empty for ty in noted.types for x in ty.lo_ty()):
        raise SetupError("it was made for sharded operands, and hilaws can't make it for others")
    fn = _constructing(type(noted.primitive), recipe, True) if recipe else _as_it_was(noted)
    wide = any(x.dtype.name.endswith(("t64", "128")) for ty in noted.types for x in ty.lo_ty())
    with engine.prepared(Options()), _jax.x64_if(wide):
        try:
            operands = _operands(noted, fn)
        except Exception as error:
            raise SetupError(f"its operands can't be made again: {error!r}") from error
        subject = from_example(fn, *operands, name=name, ledger=ledger)
    assert subject.given
    subject.ops[0].name = _label(noted)
    saved = {"name": name, "signature": noted.signature, "primitive": class_name(noted.primitive)}
    given = replace(subject.given, signature=noted.signature[:MAX_SHOWN], alike=True, saved=saved)
    return replace(subject, given=given)


def _label(noted: Noted) -> str:
    """The last part of a check's id. It stays the same from run to run, for ledgers."""
    digest = hashlib.sha256(f"{class_name(noted.primitive)} {noted.signature}".encode()).hexdigest()
    start = "_".join(re.findall("[A-Za-z0-9]+", noted.signature))[:24].rstrip("_")
    return f"{start}-{digest[:4]}"


def takes_other_types(noted: Noted) -> bool:
    return _for_any_types(noted) is not None


def _for_any_types(noted: Noted) -> Pytree:
    """The constructor's arguments with a Slot for each type, if the result's type follows.

    It doesn't if the caller worked that out: then the constructor got a type that is no
    operand's, or one more of an operand's than there are such operands.
    """
    if noted.made_from is None:
        return None
    leaves, tree = jax.tree.flatten(noted.made_from, is_leaf)
    left = dict(enumerate(noted.types))
    for leaf in leaves:
        if isinstance(leaf, Slot):
            left.pop(leaf.operand, None)
    for at, leaf in enumerate(leaves):
        if isinstance(leaf, _jax.AbstractValue):
            match = next((i for i, ty in left.items() if tried(lambda: ty == leaf)), None)  # noqa: B023
            if match is None:
                return None
            leaves[at] = Slot(match, as_type=True)
            del left[match]
    return jax.tree.unflatten(tree, leaves) if any(isinstance(x, Slot) for x in leaves) else None


def _constructing(cls: type, recipe: Pytree, checked: bool) -> Function:
    def call(*operands: Value) -> Pytree:
        def filled(x: object) -> object:
            if not isinstance(x, Slot):
                return x
            return jax.typeof(operands[x.operand]) if x.as_type else operands[x.operand]

        args, kwargs = jax.tree.map(filled, recipe, is_leaf=is_leaf)
        primitive = cls(*args, **kwargs)
        types = [jax.typeof(x) for x in operands]
        if checked and list(map(lo_types, primitive.in_avals_flat)) != list(map(lo_types, types)):
            raise NotImplementedError(f"{cls.__name__} takes its operands' types from its caller")
        return _jax.bound(primitive, operands)

    return call


def _as_it_was(noted: Noted) -> Function:
    """A new primitive for each call if possible, as its rules may change its state."""
    primitive = noted.primitive
    if noted.made_from and any(noted.made_from):
        return _constructing(type(primitive), noted.made_from, False)
    return lambda *operands: _jax.bound(primitive, operands)


def _operands(noted: Noted, fn: Function) -> list[Value]:
    """Traced operands get values of both signs, or else only the kind that most domains hold."""

    def made(positive: bool) -> list[Value]:
        rng = np.random.default_rng(0)
        bound = min([4, *(n for ty in noted.types for x in ty.lo_ty() for n in x.shape if n)])

        def parts_for(ty: Any) -> list[Stack]:  # one of several parts is often a scale
            return [_made_up(x, positive or len(ty.lo_ty()) > 1, bound, rng) for x in ty.lo_ty()]

        return [_value(ty, parts or parts_for(ty)) for ty, parts in zip(noted.types, noted.parts)]

    def is_finite(operands: list[Value]) -> bool:
        results = [y for x in jax.tree.leaves(fn(*operands)) for y in jax.typeof(x).lower_val(x)]
        return all(np.isfinite(widen(_jax.bits_of(x))).all() for x in results)

    signed = made(positive=False)
    return signed if not noted.traced or tried(lambda: is_finite(signed)) else made(positive=True)


def _value(ty: Any, parts: list[Stack]) -> Value:
    def array(x: Stack, part: _jax.ShapedArray) -> Value:
        if jnp.issubdtype(part.dtype, jax.dtypes.prng_key):
            generator = jax.random.key_impl(jnp.zeros((), part.dtype))
            return jax.random.wrap_key_data(jnp.asarray(x), impl=generator)
        if x.dtype == jax.dtypes.float0:
            return x
        return restored(jnp.asarray(x), "weak" if part.weak_type else "")

    return ty.raise_val(*map(array, parts, ty.lo_ty()))


def _made_up(part: _jax.ShapedArray, positive: bool, bound: int, rng: np.random.Generator) -> Stack:
    """Sorted rows. Integers are valid indices, and positive square matrices are definite."""
    part = _jax.bits_type(part)
    if part.dtype == jax.dtypes.float0:
        return np.zeros(part.shape, part.dtype)
    if not is_inexact(part):
        x = np.asarray(rng.integers(0, min(bound, 2) if part.dtype == bool else bound, part.shape))
    else:
        x = np.asarray(
            rng.uniform(0.1, 0.9, part.shape) if positive else normal(part.shape, part.dtype, rng)
        )
    if positive and is_inexact(part) and x.ndim > 1 and x.shape[-1] == x.shape[-2]:
        return ((x @ x.mT / max(x.shape[-1], 1) + np.eye(x.shape[-1])) / 2).astype(part.dtype)
    return (np.sort(x) if x.ndim else x).astype(part.dtype)
