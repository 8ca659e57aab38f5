"""What a failure leaves behind: its case in words and as a file, and a script."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import jax

from hilaws import files, values
from hilaws.errors import SetupError
from hilaws.options import Options
from hilaws.results import Failure
from hilaws.scripts import Unwritable, reproducer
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
    try:
        files.write(path, text)
    except (SetupError, RuntimeError) as error:  # the latter for a loop of links
        reason = f"none, because the case and its script could not be saved: {error}"
        return replace(failure, case_file="", script_file=reason)
    title = f"{case.check} fails with {failure.error}. Written for JAX {jax.__version__}."
    script = _script(trial, failure, title, path.with_suffix(".py"))
    return replace(failure, case_file=str(path), script_file=script)


def _script(trial: Trial, failure: Failure, title: str, path: Path) -> str:
    """Write the script, and say where it is or why there is none."""
    if isinstance(trial.outline.op, Golden):
        return ""
    try:
        trial.script = trial.script or reproducer(trial, failure)
        files.write(path, f"{title!r}\n\n{trial.script}")
    except (Unwritable, SetupError) as error:
        with suppress(OSError):
            path.unlink()  # an earlier run's
        return f"none, because {error}"
    return str(path)
