"""What Hypothesis draws: the sizes and edge values of a plan.

Everything here is built from booleans. Hypothesis mixes constants from the modules that
happen to be imported into its integers and floats, so those would depend on the worker
and the working directory.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

SMALL = range(2, 8)
_SETTINGS = settings(
    settings.get_profile("default"),
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)


@dataclass(frozen=True)
class Draw:
    """The free part of a signature. A plan decides which of these a case uses."""

    distinct: tuple[int, ...]
    side: int
    large: int
    edges: tuple[float, ...]


FIXED = Draw(distinct=(3, 2, 4, 5, 6, 7), side=2, large=9, edges=())  # where no seed has a say


@cache
def below(n: int) -> st.SearchStrategy[int]:
    """An integer in `range(n)` that shrinks towards 0."""
    bits = st.tuples(*[st.booleans()] * (n - 1).bit_length())
    return bits.map(lambda on: sum(bit << i for i, bit in enumerate(reversed(on))) % n)


@st.composite
def _edge(draw: st.DrawFn) -> float:
    mantissa = (1.0, 1.5, 1 + 2**-23, 2 - 2**-23)[draw(below(4))]
    exponent = draw(below(128)) * (-1) ** draw(below(2))
    return float((-1) ** draw(below(2)) * mantissa * 2.0**exponent)


@st.composite
def _draw(draw: st.DrawFn) -> Draw:
    rest = list(SMALL)
    distinct = tuple(rest.pop(draw(below(min(4, len(rest))))) for _ in SMALL)
    edges = tuple(draw(_edge()) for _ in range(3))
    return Draw(distinct, 2 + draw(below(3)), 9 + draw(below(32)), edges)


@lru_cache(maxsize=64)
def draws(key: str, count: int) -> list[Draw]:
    """`count` draws that depend on `key` alone."""
    found: list[Draw] = []

    @seed(key)
    @settings(_SETTINGS, max_examples=3 * count + 9, phases=[Phase.generate])
    @given(_draw())
    def collect(one: Draw) -> None:
        found.append(one)

    collect()
    # Hypothesis opens with its simplest examples, and follows others with near copies.
    varied = list({one.distinct: one for one in found if len(set(one.edges)) > 1}.values())
    return [varied[-1 - i % len(varied)] for i in range(count)]
