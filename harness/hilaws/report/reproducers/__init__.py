"""Scripts that reproduce a failure, each seen to do so before it is offered.

Programs are closures, so a script is written by following what they refer to (`source`).
The first try copies the user's code, and needs only JAX. Copying can't be right for all of
Python, and needn't be: if that script doesn't fail in the same way in a process of its own
(`verifying`), the second try imports the user's code instead.
"""

import os

import jax

from hilaws.blame.failures import Failure
from hilaws.laws.trial import BaseTrial, Reproduction
from hilaws.report.reproducers import verifying
from hilaws.report.reproducers.program import script_for
from hilaws.report.reproducers.syntax import Unwritable

__all__ = ["Unwritable", "reproducer"]


def reproducer(trial: BaseTrial, failure: Failure) -> str:
    """The text of a script that fails as `trial` did. Raises `Unwritable` if there is none."""
    if verifying.VARIABLE in os.environ:  # or a module that runs checks on import would recur
        raise Unwritable("this run is itself part of a script")
    for importing in (False, True):
        try:
            with jax.enable_x64(trial.graph.x64 or jax.config.values["jax_enable_x64"]):
                script = script_for(trial, trial.reproduction or _plain(trial), failure, importing)
            problem = verifying.difference(script, trial.graph.subject)
        except Unwritable as error:
            problem = str(error)
        except (Exception, SystemExit) as error:  # reading a user's objects runs their code
            problem = f"writing it raised {type(error).__name__}: {error}"
        if not problem:
            return script.text
    raise Unwritable(problem)


def _plain(trial: BaseTrial) -> Reproduction:
    """A law can fail before it runs anything, as it traces the op for its types."""
    return Reproduction(trial.graph.observed, trial.samples(), jit=True, own=False)
