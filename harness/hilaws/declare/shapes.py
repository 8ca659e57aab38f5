"""Shape patterns such as `"... 4*n"`: parsing, filling in and matching."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache

from hilaws.errors import SetupError

Shape = tuple[int, ...]
Sizes = Mapping[str, int]

_SIDE = re.compile(r"(?:#|([1-9]\d*)\*)?([A-Za-z_]\w*(?:'\d+)?)|(\d+)(?:@(\w+(?:\*\w+)*))?")


@dataclass(frozen=True)
class Side:
    """One axis: `factor` times the dimension `name`, or just `factor`."""

    factor: int
    name: str | None = None
    mesh_axes: tuple[str, ...] = ()


def leading(rank: int) -> list[str]:
    """The names of the dimensions that `...` stands for."""
    return [f"...{i}" for i in range(rank)]


def batch(count: int) -> list[str]:
    """The names of the dimensions that a law adds in front of every array."""
    return [f"#{i}" for i in range(count)]


def place(array: int, axis: int) -> str:
    """What stands for the name of an axis that has a fixed size."""
    return f"{array}.{axis}"


def unit(name: str, array: int) -> str:
    """The name of the size 1 that stands for `#name` in one array, when that is broadcast."""
    return f"{name}'{array}"


def is_unit(dim: str) -> bool:
    return "'" in dim


def broadcasting(pattern: str) -> list[str]:
    return [word[1:] for word in pattern.split() if word.startswith("#")]


def settled(pattern: str, array: int, units: Collection[str]) -> str:
    """The pattern with each `#name` as that dimension, or else as its unit."""
    return re.sub(
        r"#(\w+)", lambda x: one if (one := unit(x[1], array)) in units else x[1], pattern
    )


def rank_of(sizes: Sizes) -> int:
    return sum(name.startswith("...") for name in sizes)


@cache
def sides(pattern: str, rank: int) -> tuple[Side, ...]:
    """The axes of `pattern`, with `rank` of them in place of `...`."""
    words = pattern.split()
    if words.count("...") > 1:
        raise SetupError(f"the shape {pattern!r} has more than one '...'")
    found: list[Side] = []
    for word in words:
        if word == "...":
            found += [Side(1, name) for name in leading(rank)]
        elif not (match := _SIDE.fullmatch(word)):
            raise SetupError(
                f"cannot read {word!r} in the shape {pattern!r}: "
                "separate axes by spaces, and write each as n, 3, 4*n, #n or ..."
            )
        elif match[2]:
            found.append(Side(int(match[1] or 1), match[2]))
        else:
            found.append(Side(int(match[3]), None, tuple(match[4].split("*") if match[4] else ())))
    return tuple(found)


def fill(pattern: str, sizes: Sizes) -> Shape:
    return tuple(
        side.factor * (sizes[side.name] if side.name else 1)
        for side in sides(pattern, rank_of(sizes))
    )


def match(patterns: list[str], shapes: list[Shape]) -> dict[str, int] | None:
    """The sizes that turn `patterns` into `shapes`, if there are any."""
    sizes: dict[str, int] = {}
    for pattern, shape in zip(patterns, shapes, strict=True):
        axes = sides(pattern, max(0, len(shape) - len(sides(pattern, 0))))
        for side, size in zip(axes, shape, strict=False):
            if side.name:
                sizes.setdefault(side.name, size // side.factor)
        if len(axes) != len(shape):
            return None
    return sizes if [fill(pattern, sizes) for pattern in patterns] == shapes else None
