"""Running a program on many sets of values: compiled once, or eagerly."""

import inspect
from collections.abc import Iterable, Sequence
from functools import cached_property

import jax
import numpy as np
from jax.sharding import NamedSharding

from hilaws.arrays import Arrays, Function, Pytree, Stack
from hilaws.generate.values import Inputs, Samples

Shardings = dict[str, Sequence[NamedSharding]]  # for some of the inputs, one for each array


def inputs_of(program: Function) -> list[str]:
    return list(inspect.signature(program).parameters)


def place(example: Inputs, names: list[str], shardings: Shardings) -> list[Arrays]:
    """One example's inputs as JAX arrays, in the order of `names`."""
    return [
        [jax.device_put(x, s) for x, s in zip(example[name], _of(name, example, shardings))]
        for name in names
    ]


def _of(name: str, inputs: Inputs, shardings: Shardings) -> list[NamedSharding | None]:
    given = list(shardings.get(name, ()))
    return [*given, *[None] * (len(inputs[name]) - len(given))]


class Compiled:
    """A program lowered for the shapes of `samples`. Calls compile it, and give stacked results."""

    def __init__(self, program: Function, samples: Samples, shardings: Shardings) -> None:
        self.names = inputs_of(program)
        types = [
            [
                jax.ShapeDtypeStruct(x.shape[1:], x.dtype, sharding=sharding)
                for x, sharding in zip(samples.inputs[name], _of(name, samples.inputs, shardings))
            ]
            for name in self.names
        ]
        leaves, tree = jax.tree.flatten(types)

        # One name and flat arguments, so that laws whose programs lower alike share code.
        def flat(*arrays: jax.Array) -> Arrays:
            results, self.tree = jax.tree.flatten(program(*jax.tree.unflatten(tree, arrays)))
            return results

        self.lowered = jax.jit(flat).lower(*leaves)

    @cached_property
    def executable(self) -> jax.stages.Compiled:
        compiled = self.lowered.compile()
        del self.lowered  # which takes much more memory
        return compiled

    def __call__(self, samples: Samples) -> Pytree:
        stacks = [x for name in self.names for x in samples.inputs[name]]
        results = [self.executable(*example) for example in zip(*stacks, strict=True)]
        return jax.tree.unflatten(self.tree, _stacked(results))


def eagerly(program: Function, samples: Samples, shardings: Shardings) -> Pytree:
    names = inputs_of(program)
    results = [program(*place(samples.example(i), names, shardings)) for i in range(len(samples))]
    tree = jax.tree.structure(results[0])
    return jax.tree.unflatten(tree, _stacked(map(jax.tree.leaves, results)))


def _stacked(results: Iterable[Arrays]) -> list[Stack]:
    return [np.array([np.asarray(x) for x in column]) for column in zip(*results, strict=True)]
