"""The arguments of an example call: which of them are traced, and how a function gets them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from hilaws import _jax
from hilaws._jax import is_hi_value
from hilaws.arrays import Function, Pytree, Stack, Value
from hilaws.declare.subject import MAX_OPERANDS
from hilaws.errors import SetupError, tried
from hilaws.execute.hivalues import is_hi_type
from hilaws.execute.parts import part_types

MAX_ELEMENTS = 2**21
MAX_SIGNATURE = 300


def is_key(value: Value) -> bool:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def _is_traced(leaf: object) -> bool:
    """A NumPy integer is most often an axis or a size, so it is static, as Python's are."""
    numeric = isinstance(leaf, np.ndarray | np.inexact) and leaf.dtype.kind not in "OSUMm"
    return numeric or isinstance(leaf, jax.Array) or is_hi_value(leaf)


def on_the_host(array: Value) -> Stack:
    """A copy, in the dtype that JAX would give it. A key becomes its bits."""
    x = np.array(jax.random.key_data(array) if is_key(array) else array)  # type: ignore[arg-type]
    return x if isinstance(array, jax.Array) else x.astype(jax.dtypes.canonicalize_dtype(x.dtype))


def kind_of(array: Value) -> str:
    """What `on_the_host` loses: "weak", or the name of a key's generator."""
    if is_key(array):
        return str(jax.random.key_impl(array))  # type: ignore[arg-type]
    return "weak" if isinstance(array, jax.Array) and array.weak_type else ""


def restored(array: jax.Array, kind: str) -> jax.Array:
    if kind == "weak":
        return _jax.weakened(array)
    return jax.random.wrap_key_data(array, impl=kind) if kind else array


@dataclass(frozen=True)
class Arguments:
    tree: Pytree  # the positional ones and the keywords
    slots: tuple[int, ...]  # which leaves are traced

    @staticmethod
    def of(args: Sequence[Pytree], kwargs: dict[str, Pytree]) -> "Arguments":
        leaves, tree = jax.tree.flatten((tuple(args), kwargs))
        for leaf in leaves:
            if isinstance(leaf, jax.core.Tracer | jax.ShapeDtypeStruct | jax.Ref):
                raise SetupError(f"an example needs values, but got a {type(leaf).__name__}")
        if not any(map(_is_traced, leaves)):  # then its floats must be what is meant
            leaves = [jnp.asarray(x) if type(x) in (float, complex) else x for x in leaves]
        slots = tuple(i for i, leaf in enumerate(leaves) if _is_traced(leaf))
        found = Arguments(jax.tree.unflatten(tree, leaves), slots)
        if not 0 < len(slots) <= MAX_OPERANDS:
            count = f"1 to {MAX_OPERANDS} arrays or hi values, but has {len(slots)}"
            raise SetupError(f"an example needs {count}")
        if found.elements > MAX_ELEMENTS:
            size = f"{found.elements:,} elements, and the limit is {MAX_ELEMENTS:,}"
            raise SetupError(f"the example has {size}: a small one shows as much")
        return found

    @cached_property
    def leaves(self) -> list[Pytree]:
        return jax.tree.leaves(self.tree)

    @property
    def operands(self) -> list[Value]:
        return [self.leaves[slot] for slot in self.slots]

    @property
    def elements(self) -> int:
        types = [part for x in self.operands for part in part_types(jax.typeof(x))]
        return sum(math.prod(x.shape) for x in types)

    @property
    def signature(self) -> str:
        """Such as `float32[3, 4], 'same'`. It is the same from run to run."""

        def shown(slot: int, leaf: Pytree) -> str:
            if slot not in self.slots:
                return _jax.without_addresses(getattr(leaf, "__name__", None) or repr(leaf))
            ty = jax.typeof(leaf)
            parts = ", ".join(f"{x.dtype}{list(x.shape)}" for x in part_types(ty))
            return f"{type(leaf).__name__}({parts})" if is_hi_type(ty) else parts

        return ", ".join(map(shown, range(len(self.leaves)), self.leaves))[:MAX_SIGNATURE]

    @cached_property
    def skeleton(self) -> Pytree:
        """The tree without its operands, which a script may be unable to write."""
        structure: Pytree = jax.tree.structure(self.tree)
        blanks = [0 if i in self.slots else leaf for i, leaf in enumerate(self.leaves)]
        tree = tried(lambda: jax.tree.unflatten(structure, blanks))  # a node may check its leaves
        return tree if tried(lambda: structure == jax.tree.structure(tree)) else self.tree

    def passed_to(self, f: Function, changes: dict[int, object] | None = None) -> Function:
        """`f` as a function of the operands alone, with `changes` to some static leaves."""
        tree, slots, statics = self.skeleton, self.slots, changes or {}

        def with_the_rest(*operands: Value) -> Pytree:
            leaves, structure = jax.tree.flatten(tree)
            given = statics | dict(zip(slots, operands, strict=True))
            leaves = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
            args, kwargs = jax.tree.unflatten(structure, leaves)
            return f(*args, **kwargs)

        with_the_rest.func = f  # type: ignore[attr-defined]  # as on a partial, for messages
        return with_the_rest


def on_plain_arrays(f: Function, kinds: list[str], copying: bool) -> Function:
    """`f`, for laws that know nothing of keys or weak types, and that use an array twice."""

    def op(*operands: Pytree) -> Pytree:
        given = [restored(x, kind) for x, kind in zip(operands, kinds, strict=True)]
        if copying:
            given = [jnp.copy(x) if isinstance(x, jax.Array) else x for x in given]
        return jax.tree.map(_as_an_array, f(*given))

    return op


def _as_an_array(result: Pytree) -> Value:
    if is_key(result):
        return jax.random.key_data(result)
    plain = isinstance(result, int | float | complex | np.ndarray | np.generic)
    return jnp.asarray(result) if plain else result
