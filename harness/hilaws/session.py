"""The test module that the command line hands to pytest: one item for each task of its job."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import pytest

from hilaws import jobs, loading
from hilaws.devices import require_devices
from hilaws.errors import SetupError
from hilaws.options import Options, Profile
from hilaws.programs import fuzzing
from hilaws.results import Result
from hilaws.tasks import Task, tasks, with_scouts

JOB = msgspec.json.decode(Path(os.environ[jobs.VARIABLE]).read_bytes(), type=jobs.Job)
SOURCES: dict[Any, str] = {}


def _tasks(profile: Profile) -> list[Task]:
    require_devices()
    for source in JOB.sources or [subject.name for subject in loading.bundled()]:
        SOURCES.update(dict.fromkeys(loading.load(source), source))
    subjects = list(SOURCES)
    if JOB.fuzz_seconds:
        return fuzzing.rounds(subjects, JOB.fuzz_rounds, JOB.fuzz_seconds, JOB.fuzz_started)
    # The control's sweep shows what JAX itself can do, whatever the subjects are.
    control = [] if any(s.name == "control" for s in subjects) else loading.load("control")
    SOURCES.update(dict.fromkeys(control, "control"))
    found = [
        task
        for task in tasks(subjects + control, profile, JOB.patterns)
        if task.subject in subjects or "/programs." in task.id
        if JOB.only is None or task.id in JOB.only
    ]
    index, count = JOB.shard
    found = found[index - 1 :: count]
    return with_scouts(found) if JOB.fail_fast else found


def _tasks_or_their_error(profile: Profile) -> list[Task]:
    """An error travels as a task that raises it, so that it reaches the user as one line."""
    try:
        return _tasks(profile)
    except SetupError as error:
        problem = error

    def refuse(options: Options) -> Result:
        raise problem

    return [Task("", refuse, None)]


@pytest.mark.hilaws(tasks=_tasks_or_their_error)
def test(hilaws_task: Task, hilaws_run: Callable[..., None]) -> None:
    source = SOURCES.get(hilaws_task.subject, "")
    hilaws_run(hilaws_task, source, JOB.options(hilaws_task.id, source))
