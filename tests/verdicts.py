"""Small subjects on the control type, and their verdicts through `hilaws.check`."""

import jax
import numpy as np

import hilaws
from hilaws import Dense, Hi, Op, Subject
from hilaws.blame.failures import UNLISTED
from hilaws.control import box, unbox


def boxed(f, model, *others, dtype=np.float32, shape="n", **options):
    """A subject whose op `f` gets the array in a box, and then the `others`."""

    def op(value, *rest, **statics):
        return f(unbox(value), *rest, **statics)

    make = Op(box, Dense(shape, dtype), model=lambda x: x)
    ops = [make, Op(op, Hi(shape), *others, model=model, **options)]
    return Subject("boxed", make=box, view=unbox, ops=ops)


def with_slope(f, factor):
    """`f`, with derivatives that are `factor` times the right ones."""

    def rule(primals, tangents):
        result, tangent = jax.jvp(f, primals, tangents)
        wide = np.float32 if tangent.dtype.itemsize < 4 else tangent.dtype
        return result, (tangent.astype(wide) * factor).astype(tangent.dtype)

    wrong = jax.custom_jvp(f)
    wrong.defjvp(rule)
    return wrong


def report(subject, *laws, **options):
    options = {"profile": "quick", "shrink": False, "failures": None} | options
    return hilaws.check(subject, laws, raises=False, **options)


def statuses(subject, *laws, **options):
    return set(report(subject, *laws, **options).counts)


def failure(subject, *laws, **options):
    return report(subject, *laws, **options).failures[0].failure


def unlisted(found):
    """The checks that are known as JAX's fault, for a cause that no ledger names."""
    return [r.id for r in found.results if any(f.ledger.startswith(UNLISTED) for f in r.known)]
