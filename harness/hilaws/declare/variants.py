"""Variants: the forms that a law takes for one op. A case keeps its variant as JSON data."""

import math
from collections.abc import Mapping
from typing import Literal, TypeAlias, TypeVar

import msgspec

from hilaws.errors import SetupError

Mode: TypeAlias = Literal["value", "grad", "jvp"]
Sharded: TypeAlias = dict[str, list[str]]  # dimension: mesh axes
Data: TypeAlias = dict[str, object]


class Variant(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the harness acts on. A law with more to say has a subclass."""

    mode: Mode = "value"
    wrt: list[int] = []  # the arrays to differentiate
    batch: int = 0  # how many axes go in front of every array
    branches: int = 0  # if any, the arrays are followed by an index below this
    mesh: dict[str, int] = {}
    sharded: Sharded = {}

    def pieces(self, dim: str) -> int:
        """How many shards `dim` is cut into."""
        return math.prod(self.mesh[axis] for axis in self.sharded.get(dim, ()))


V = TypeVar("V", bound=Variant)


def to_data(variant: Variant | Mapping[str, object]) -> Data:
    return dict(msgspec.json.decode(msgspec.json.encode(variant)))


def from_data(data: Data, kind: type[V]) -> V:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise SetupError(f"the variant {data} doesn't fit its law: {error}") from error
