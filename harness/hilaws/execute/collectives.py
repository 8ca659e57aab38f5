"""The communication in a program."""

import re

import jax

from hilaws import _jax

_IN_HLO = re.compile(
    r"\s(all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)(?:-start)?\("
)
_IN_JAXPR = re.compile(r"psum|pmax|pmin|all_gather|all_to_all|reduce_scatter|ppermute")


def compiled_collectives(compiled: jax.stages.Compiled) -> list[str]:
    """The kinds of collective that XLA left in a program. How many is XLA's own business."""
    return sorted(set(_IN_HLO.findall(compiled.as_text() or "")))


def explicit_collectives(jaxpr: _jax.Jaxpr) -> list[str]:
    """The collectives that a jaxpr asks for, in order."""
    found = (_IN_JAXPR.match(equation.primitive.name) for equation in _jax.equations(jaxpr))
    return [match[0] for match in found if match]
