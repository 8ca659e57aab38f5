"""The test module that the command line hands to pytest: one item for each task of its job."""

import faulthandler
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from hilaws import crashes, devices, jobs, loading
from hilaws.errors import SetupError
from hilaws.options import Options, Profile
from hilaws.programs import fuzzing
from hilaws.registry import selects
from hilaws.results import Result
from hilaws.subject import Subject
from hilaws.tasks import Task, tasks, with_scouts

FOLDER = Path(os.environ[jobs.VARIABLE])
JOB = msgspec.json.decode((FOLDER / jobs.JOB_FILE).read_bytes(), type=jobs.Job)
SOURCES: dict[Subject, str] = {}


def _tasks(profile: Profile) -> list[Task]:
    bundled = [subject.name for subject in loading.bundled()]  # not on the user's time
    for source in JOB.sources or bundled:
        with _within_the_timeout():
            SOURCES.update(dict.fromkeys(loading.load(source), source))
    subjects = list(SOURCES)
    if JOB.fuzz_seconds:
        return fuzzing.rounds(subjects, JOB.fuzz_rounds, JOB.fuzz_seconds, JOB.fuzz_started)
    # The control's sweep shows what JAX itself can do, whatever the subjects are.
    control = [] if any(s.name == "control" for s in subjects) else loading.load("control")
    SOURCES.update(dict.fromkeys(control, "control"))
    with _within_the_timeout():  # this calls parts of the declarations
        listed = tasks(subjects + control, profile, JOB.patterns)
    found = [task for task in listed if task.subject in subjects or "/programs." in task.id]
    _require_a_selection(found, subjects)
    index, count = JOB.shard
    found = [task for task in found if JOB.only is None or task.id in JOB.only][index - 1 :: count]
    return with_scouts(found) if JOB.fail_fast else found


def _require_a_selection(found: list[Task], subjects: list[Subject]) -> None:
    """A pattern that matched may have matched only the control, which nobody asked for."""
    idle = [p for p in JOB.patterns if not any(selects(p, task.id) for task in found)]
    if not any(task.subject in subjects for task in found):
        idle = JOB.patterns
    if idle:
        names = ", ".join(subject.name for subject in subjects)
        raise SetupError(
            f"no check of {names} matches {idle[0]!r}, only the control's do; "
            "to run those, name `control` as a subject"
        )


@contextmanager
def _within_the_timeout() -> Iterator[None]:
    """pytest's own timer covers tests, but not their collection."""
    if not JOB.import_timeout:
        yield
        return
    with (FOLDER / jobs.HANG_FILE).open("a") as file:
        faulthandler.dump_traceback_later(JOB.import_timeout, file=file, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


def _tasks_or_their_error(profile: Profile) -> list[Task]:
    """An error travels as a task that raises it, so that it reaches the user as one line."""
    try:
        devices.dedicate()
        devices.require_devices()  # before a subject's module can ask for an accelerator
        return _tasks(profile)
    except KeyboardInterrupt:
        raise
    except SetupError as error:
        problem = error
    except BaseException as error:  # even a skip, with which pytest would collect nothing
        problem = SetupError(crashes.while_listing(error))

    def refuse(options: Options) -> Result:
        raise problem

    return [Task(jobs.NO_CHECK, refuse, None)]


@pytest.mark.hilaws(tasks=_tasks_or_their_error)
def test(hilaws_task: Task, hilaws_run: Callable[..., None]) -> None:
    source = SOURCES.get(hilaws_task.subject, "")
    hilaws_run(hilaws_task, source, JOB.options(hilaws_task.id, source))
