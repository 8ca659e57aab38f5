"""What a failure leaves behind: its case in words and as a file."""

import hashlib
from dataclasses import replace
from pathlib import Path

import jax

from hilaws import files, values
from hilaws.options import Options
from hilaws.results import Failure
from hilaws.scripts import Unwritable, script_for
from hilaws.subject import Golden
from hilaws.trial import Trial


def described(trial: Trial, failure: Failure) -> Failure:
    return replace(failure, setting=trial.setting)


def gather(trial: Trial, failure: Failure, options: Options) -> Failure:
    assert failure.case
    case, step = replace(failure.case, source=options.source), trial.step
    if step and step.sharded:
        saved = {k: list(map(values.to_json, v)) for k, v in step.samples.example(step.row).items()}
        kind = [bool(step.samples.ordinary[step.row]), bool(step.samples.extreme[step.row])]
        case = replace(case, values=saved | {"kind": kind})
    failure = described(trial, replace(failure, case=case))
    if options.failures is None:
        return failure
    # Named for its content, so that runs in one folder never overwrite each other's cases.
    text = case.to_json()
    name = f"{case.check.replace('/', '-')}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    path = options.failures / f"{name}.json"
    files.write(path, text)
    title = f"{case.check} fails with {failure.error}. Written for JAX {jax.__version__}."
    return replace(failure, case_file=str(path), script_file=_script(trial, title, path))


def _script(trial: Trial, title: str, case: Path) -> str:
    """Write the standalone script, and say where it is or why there is none."""
    if trial.step is None or isinstance(trial.outline.op, Golden):
        return ""
    try:
        trial.script = trial.script or script_for(trial, trial.step)
    except Unwritable as error:
        return f"none, because {error}"
    files.write(case.with_suffix(".py"), f"{title!r}\n\n{trial.script}")
    return str(case.with_suffix(".py"))
