"""How many seeded faults `check_op` catches with no declaration: `python benchmarks/detection.py`.

Each type's ops are called as tests/examples.py says. Beside `check_op`, the same calls get a hand
test: jit against eager, `check_grads` in both modes, and one vmap against a loop. Either
counts only where the right type passes it. Names of faults as arguments select those.
"""

import contextlib
import io
import multiprocessing
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads
from measuring import ROOT

sys.path.append(str(ROOT))
import hilaws
from hilaws.errors import tried
from hilaws.execute import devices
from hilaws.run import engine
from hilaws.run.options import Options
from tests.examples import examples
from tests.faults import FAULTS, seeded
from tests.faults.declaring import Fault


def alarm(example):
    """The first check that blames the op, or a note in brackets if the call can't be made."""
    try:
        args, statics = example.arguments()
        with contextlib.redirect_stderr(io.StringIO()):
            options = {"fail_fast": True, "shrink": False, "failures": None, "raises": False}
            report = hilaws.check_op(example.fn, *args, **statics, **options)
    except Exception:
        return f"({example.name} raises by itself)"
    laws = [result.id.split("/")[1] for result in report.failures if result.failure.blame == "type"]
    return f"{laws[0]} on {example.name}" if laws else ""


@cache
def is_quiet_when_right(target, name):
    return not alarm(next(x for x in examples(right(target)) if x.name == name))


def by_check_op(fault):
    """The first check that fails on the op, or else the first call that can't be made at all."""
    refused = ""
    for example in examples(loaded(fault)):
        found = alarm(example)
        if found and is_quiet_when_right(fault.target, example.name):
            if not found.startswith("("):
                return found
            refused = refused or found
    return refused


def assert_close(actual, expected):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        parts = (jax.typeof(x).lower_val(x) for x in (a, b))
        for x, y in zip(*parts, strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-5, atol=1e-5)


def jit_against_eager(f, args):
    assert_close(jax.jit(f)(*args), f(*args))


def gradients(f, args, mode):
    moving = [i for i, x in enumerate(args) if jnp.issubdtype(x.dtype, jnp.inexact)]

    def of_floats(*moved):
        given = dict(zip(moving, jax.device_put(moved)))
        results = f(*(given.get(i, x) for i, x in enumerate(args)))
        return [y for y in results if jnp.issubdtype(y.dtype, jnp.inexact)]

    check_grads(of_floats, [args[i] for i in moving], order=1, modes=[mode])


def vmap_against_a_loop(f, args):
    stacks = [jnp.stack([x, jnp.flip(x), jnp.roll(x, 1)]) for x in args]
    each = [f(*(x[i] for x in stacks)) for i in range(3)]
    assert_close(jax.vmap(f)(*stacks), jax.tree.map(lambda *xs: jnp.stack(xs), *each))


def passed_by_hand(subject):
    """Which parts of the hand test pass. All but the first need a function of arrays."""

    def passes(test, example):
        args, statics = example.arguments()
        traced = [
            i for i, x in enumerate(args) if tried(partial(jax.typeof, x)) and type(x) is not int
        ]

        def f(*xs):
            given = dict(zip(traced, xs))
            return example.fn(*(given.get(i, x) for i, x in enumerate(args)), **statics)

        test(f, [args[i] for i in traced])
        return True

    on_arrays = [
        partial(gradients, mode="fwd"),
        partial(gradients, mode="rev"),
        vmap_against_a_loop,
    ]
    with engine.prepared(Options()):  # for its cache of compiled programs
        return {
            (example.name, number)
            for example in examples(subject)
            for number, test in enumerate([jit_against_eager, *on_arrays * example.on_arrays])
            if tried(partial(passes, test, example))
        }


def loaded(fault):
    return seeded(fault, Path(tempfile.mkdtemp(dir=FOLDER)))


def right(target):
    return loaded(Fault("none", "", None, target, {}, None))


@cache
def right_by_hand(target):
    return passed_by_hand(right(target))


def verdicts(number):
    fault = FAULTS[number]
    by_hand = right_by_hand(fault.target) - passed_by_hand(loaded(fault))
    return fault.name, by_check_op(fault), bool(by_hand)


def start(folder):
    global FOLDER
    FOLDER = folder
    devices.dedicate()


def main(names):
    numbers = [i for i, fault in enumerate(FAULTS) if fault.name in names or not names]
    caught = raised = by_hand = 0
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(None, start, [folder], 16) as pool:
        for name, found, hand in pool.imap(verdicts, numbers):
            print(f"{name:44}{'hand' if hand else '':6}{found or 'missed'}", flush=True)
            raised += found.startswith("(")
            caught += bool(found) and not found.startswith("(")
            by_hand += hand
    print(
        f"of {len(numbers)} faults, check_op catches {caught}, and {raised} more make a call raise"
    )
    print(f"the hand test catches {by_hand}, those that raise included")


if __name__ == "__main__":
    main(sys.argv[1:])
