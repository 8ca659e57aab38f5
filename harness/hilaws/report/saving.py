"""What a failure leaves behind: its case as a file, and a script."""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import jax

from hilaws.blame.failures import Failure
from hilaws.errors import SetupError
from hilaws.generate import values
from hilaws.generate.cases import Case
from hilaws.laws.base_trial import BaseTrial, Reproduction
from hilaws.report.reproducers import verifying
from hilaws.report.reproducers.program import script_for
from hilaws.report.reproducers.syntax import Unwritable
from hilaws.storage import files


def with_failing_example(case: Case, trial: BaseTrial) -> Case:
    last = trial.reproduction
    if not (last and last.own):
        return case
    found = {k: list(map(values.to_json, v)) for k, v in last.samples.example(last.row).items()}
    kind = [bool(last.samples.ordinary[last.row]), bool(last.samples.extreme[last.row])]
    return replace(case, values={**found, "kind": kind})


def saved(trial: BaseTrial, failure: Failure, folder: str | None) -> Failure:
    assert failure.case
    case = with_failing_example(failure.case, trial)
    failure = replace(failure, case=case)
    if folder is None:
        return failure
    # Named for its content, so that runs in one folder never overwrite each other's cases.
    text = case.to_json()
    name = f"{case.check.replace('/', '-')}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    path = Path(folder, f"{name}.json")
    try:
        files.write(path, text)
    except (SetupError, RuntimeError) as error:  # the latter for a loop of links
        reason = f"none, because the case and its script could not be saved: {error}"
        return replace(failure, case_file="", script_file=reason)
    title = f"{case.check} fails with {failure.error}. Written for JAX {jax.__version__}."
    script = _script(trial, failure, title, path.with_suffix(".py"))
    return replace(failure, case_file=str(path), script_file=script)


def _script(trial: BaseTrial, failure: Failure, title: str, path: Path) -> str:
    """Write the script, and say where it is or why there is none."""
    if trial.law.over == "goldens":
        return ""
    try:
        trial.script = trial.script or _reproducer(trial, failure)
        files.write(path, f"{title!r}\n\n{trial.script}")
    except (Unwritable, SetupError) as error:
        with suppress(OSError):
            path.unlink()  # an earlier run's
        return f"none, because {error}"
    return str(path)


def _reproducer(trial: BaseTrial, failure: Failure) -> str:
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
