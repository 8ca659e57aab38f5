"""What a failure leaves behind: its case as a file, and a script."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import jax

from hilaws.blame.failures import Failure
from hilaws.errors import SetupError
from hilaws.generate import values
from hilaws.generate.cases import Case
from hilaws.laws.trial import BaseTrial
from hilaws.report.reproducers import Unwritable, reproducer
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
        trial.script = trial.script or reproducer(trial, failure)
        files.write(path, f"{title!r}\n\n{trial.script}")
    except (Unwritable, SetupError) as error:
        with suppress(OSError):
            path.unlink()  # an earlier run's
        return f"none, because {error}"
    return str(path)
