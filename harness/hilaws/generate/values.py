"""The sets of values that one compiled program takes."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from hilaws.arrays import Stack, is_inexact, widen
from hilaws.declare.operands import Dense, Example
from hilaws.errors import SetupError, tried

Inputs = dict[str, list[Stack]]
Rng = np.random.Generator
Nudge = Callable[[Stack], Stack]  # moves an input a little
Change = Callable[..., Stack]  # from an ordinary array and a generator
MARGIN = 0.1


@dataclass(frozen=True)
class Samples:
    """Programs name the inputs that they want: `arrays`, `tangents` or `cotangents`."""

    inputs: Inputs
    ordinary: Stack  # which examples have no edge value
    extreme: Stack  # which have values near the ends of their dtype's range

    def __len__(self) -> int:
        return len(self.ordinary)

    def take(self, rows: Stack | slice | list[int]) -> "Samples":
        inputs = {name: [x[rows] for x in stacks] for name, stacks in self.inputs.items()}
        return Samples(inputs, self.ordinary[rows], self.extreme[rows])

    def with_inputs(self, **inputs: list[Stack]) -> "Samples":
        return replace(self, inputs=self.inputs | inputs)

    def nudged(self, nudge: Nudge | None) -> "Samples":
        return self.with_inputs(**jax.tree.map(nudge, self.inputs)) if nudge else self

    def example(self, row: int) -> Inputs:
        return {name: [x[row, ...] for x in stacks] for name, stacks in self.inputs.items()}


def _rows(x: Stack) -> tuple[int, ...]:
    return (*x.shape[:-1], 1) if x.ndim else ()


# Each maps an ordinary array to an edge case. The tame ones keep its magnitude.
_TAME: list[Change] = [
    lambda x, rng: 0 * x,
    lambda x, rng: 0 * x + rng.integers(1, 9) / 4,
    lambda x, rng: 0 * x - 1,
    lambda x, rng: np.floor(2 * x) + 0.5,
    lambda x, rng: np.rint(x),
    lambda x, rng: x * (rng.random(x.shape) < 0.5),
    lambda x, rng: x * (rng.random(_rows(x)) < 0.5),
    lambda x, rng: -abs(x),
]


def _extremes(dense: Dense, alone: bool, drawn: Sequence[float]) -> list[Change]:
    info = jnp.finfo(dense.dtype)
    tiny, huge = float(info.tiny), float(info.max)
    # With other factors about, the order of a product would decide whether it overflows.
    top = huge if alone else huge**0.8
    scales = [100 * tiny, tiny**0.8, tiny**0.4, tiny**0.2, 100.0, huge**0.2, huge**0.45, top / 8]
    return [
        *(lambda x, rng, scale=scale: x * scale for scale in scales),
        lambda x, rng: np.where(abs(x) == abs(x).max(initial=0), np.sign(x) * top, x),
        lambda x, rng: x * huge ** rng.uniform(-0.2, 0.2, _rows(x)),
        lambda x, rng: np.where(x > 0, rng.choice([1.0, *drawn], x.shape).clip(-top, top), x),
    ]


def _scalings(dense: Dense) -> list[Change]:
    """Far from 1, but not so far that a derivative's powers of it leave the dtype's range."""
    huge = float(jnp.finfo(dense.dtype).max)
    top = min(max(huge**0.2, min(huge**0.5, 1e3)), 1e8)
    scales = [
        min(scale, top) for scale in (4, 15, 50, 150, 1e3, 1e4, top, 0.1, 1e-2, max(1e-4, 1 / top))
    ]
    low = -top if dense.low is None else max(dense.low, -top)
    high = top if dense.high is None else min(float(dense.high), top)
    return [
        *(lambda x, rng, scale=scale: x * scale for scale in scales),
        lambda x, rng: x * 10 ** rng.uniform(-1, 2.5, x.shape).clip(None, np.log10(top)),
        lambda x, rng: np.asarray(rng.uniform(min(low, high), high, x.shape)),
    ]


def _changes(kind: str, dense: Dense, alone: bool, drawn: Sequence[float]) -> list[Change]:
    if kind == "scaled":
        return _scalings(dense)
    return _TAME + (_extremes(dense, alone, drawn) if kind == "edges" else [])


def draw_arrays(
    specs: Sequence[Dense],
    shapes: Sequence[tuple[int, ...]],
    kind: str,
    count: int,
    edges: Sequence[float],
    rng: Rng,
) -> Samples:
    """`count` examples. `kind` is `ordinary`, or adds `tame`, all `edges`, or `scaled` ones."""
    floats = [i for i, x in enumerate(specs) if is_inexact(x) and not isinstance(x, Example)]
    start = int(rng.integers(2**30)) if any(isinstance(x, Example) for x in specs) else 0
    stacks = [
        _near(x, (count, *shape), start)
        if isinstance(x, Example)
        else _ordinary(x, (count, *shape), rng)
        for x, shape in zip(specs, shapes)
    ]
    ordinary, extreme = np.ones(count, bool), np.zeros(count, bool)
    if kind != "ordinary" and floats:
        changes = {i: _changes(kind, specs[i], len(floats) == 1, edges) for i in floats}
        first = max(1, count // (2 if kind == "tame" else 4))
        for row in range(first, count):
            # Each edge goes to all the arrays at once, and then to one at a time.
            turn, edge = divmod(row - first, len(changes[floats[0]]))
            turn %= len(floats) + 1
            for i in floats[turn - 1 : turn] if turn else floats:
                stacks[i][row] = _changed(changes[i][edge], stacks[i][row, ...], specs[i], rng)
            ordinary[row], extreme[row] = False, kind == "edges" and edge >= len(_TAME)
    return Samples({"arrays": stacks}, ordinary, extreme)


def _changed(change: Change, x: Stack, spec: Dense, rng: Rng) -> Stack:
    if np.iscomplexobj(x):
        return change(x.real, rng) + 1j * change(x.imag, rng)
    low = -np.inf if spec.low is None else spec.low
    return np.clip(change(x, rng), low, np.inf if spec.high is None else float(spec.high))


def integers_of(spec: Dense) -> range:
    """The values of an integer array. A missing bound is near the other one, or near zero."""
    low, high, info = spec.low, spec.high, jnp.iinfo(spec.dtype)
    if low is None:
        low = 0 if high is not None and int(high) > 0 else int(high or 0) - 8
    start = max(int(low), info.min)
    stop = min(max(start, 0) + 9 if high is None else int(high), info.max + 1)
    return range(start, max(stop, start + 1))


def _near(spec: Example, shape: tuple[int, ...], start: int) -> Stack:
    """The example first, then its neighbours. A batch has neighbours only, as they have no ties.

    The parts of a hi value may depend on each other, and its rules may count on that. They
    vary only along a batch axis, where a rule is compared with itself.
    """
    outer, known = shape[: len(shape) - spec.values.ndim + 1], len(spec.values)
    rows = np.arange(math.prod(outer)).reshape(outer)
    if len(outer) > 1 and known > 1:
        return spec.values[1 + (start + rows) % (known - 1)]
    return spec.values[0 * rows if spec.role == "part" else rows % known]


def _ordinary(spec: Dense, shape: tuple[int, ...], rng: Rng) -> Stack:
    low, high = spec.low, spec.high
    assert not isinstance(high, str)
    if spec.dtype == bool:
        return rng.random(shape) < 0.5
    if not is_inexact(spec):
        valid = integers_of(spec)
        return rng.integers(valid.start, valid.stop, shape)
    x = normal(shape, spec.dtype, rng)
    if low is None and high is None:
        return x
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    if high - low <= 16 or (np.isfinite(high - low) and not low < 1 < high and not low < -1 < high):
        return rng.uniform(0.95 * low + 0.05 * high, 0.05 * low + 0.95 * high, shape)
    # Wide bounds only say what the type can hold. A bound is often a pole, so keep off it.
    inward = low + MARGIN + abs(x) if abs(low) < abs(high) else high - MARGIN - abs(x)
    return np.where((low + MARGIN < x) & (x < high - MARGIN), x, inward)


def normal(shape: tuple[int, ...], dtype: DTypeLike, rng: Rng) -> Stack:
    x = rng.standard_normal(shape)
    return x + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else x


def finish(x: Stack, spec: Dense, outer: int, rounded: bool) -> Stack:
    """Make drawn values valid for `spec`. The first `outer` axes count examples."""
    if rounded and is_inexact(spec) and not isinstance(spec, Example):
        short = np.round(x, 1)
        fits = (spec.low is None or short > spec.low) & (spec.high is None or short < spec.high)
        x = np.where(fits & (short != 0), short, x)
    if spec.prepare:
        x = x.copy()
        for index in np.ndindex(x.shape[:outer]):
            try:
                with np.errstate(all="ignore"):
                    x[index] = spec.prepare(x[index])
            except Exception as error:
                raise SetupError(f"prepare= of Dense({spec.shape!r}) raised {error!r}") from error
    if is_inexact(spec):  # XLA takes a subnormal for zero, and NumPy doesn't
        x = np.array(x)
        for part in (x.real, x.imag) if np.iscomplexobj(x) else (x,):
            part[abs(part) < float(jnp.finfo(spec.dtype).tiny)] = 0
    with np.errstate(over="ignore"):
        return x.astype(spec.dtype)


def is_valid(x: Stack, spec: Dense, outer: int) -> bool:
    """Whether `spec` could have given these values, which were not drawn for it."""
    assert not isinstance(spec.high, str)
    real, below = widen(x).real, np.less_equal if is_inexact(spec) else np.less
    too_low = spec.low is not None and np.any(real < spec.low)
    too_high = spec.high is not None and not np.all(below(real, spec.high))
    if isinstance(spec, Example) or too_low or too_high:
        return False
    return bool(tried(lambda: np.array_equal(finish(widen(x), spec, outer, False), x)))


def to_json(x: Stack) -> list[object]:
    """A flat list. Text stands for what JSON has no number for."""
    flat = widen(x).ravel().tolist()
    return [v if not isinstance(v, complex) and np.isfinite(v) else repr(v) for v in flat]


def from_json(flat: Iterable[object], like: Stack) -> Stack:
    try:
        number = complex if like.dtype.kind == "c" else float
        parsed = [number(v) if isinstance(v, str) else v for v in flat]
        return np.array(parsed).astype(like.dtype).reshape(like.shape)
    except (TypeError, ValueError) as error:
        raise SetupError(f"the saved values don't fit {like.dtype}{list(like.shape)}") from error
