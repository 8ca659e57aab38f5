"""The test module that the command line hands to pytest: one item for each of its tasks."""

import faulthandler
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import jax
import jaxlib.version
import msgspec
import pytest

from hilaws import processes
from hilaws.blame.stand_ins import CONTROL
from hilaws.declare.law import CheckId
from hilaws.errors import SetupError
from hilaws.execute import devices
from hilaws.report.results import Result
from hilaws.run import crashes, fuzzing, loading
from hilaws.run.options import Options
from hilaws.run.tasks import Sources, Task, tasks
from hilaws.storage import files

FOLDER = Path(os.environ[processes.WORKER_FOLDER])
OPTIONS = msgspec.json.decode((FOLDER / processes.OPTIONS_FILE).read_bytes(), type=Options)


@contextmanager
def _within_the_timeout() -> Iterator[None]:
    """pytest's own timer covers tests, but not their collection."""
    with (FOLDER / processes.HANG_FILE).open("a") as file:
        if OPTIONS.workers:
            faulthandler.dump_traceback_later(OPTIONS.timeout, file=file, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


def _tasks(sources: Sources, options: Options) -> list[Task]:
    """The control's sweep shows what JAX itself can do, so the command line adds it."""
    named = any(subject.name == CONTROL.name for subject in sources)
    return tasks(sources, options, beside=None if named else CONTROL)


def _for_a_comparison(sources: Sources) -> list[Task]:
    """Another release may list other checks.

    So a pattern may match none here, and a check's id decides its shard, not its place.
    """
    ids = [CheckId.parse(task.id) for task in _tasks(sources, Options(laws=("*",)))]
    matched = tuple(pattern for pattern in OPTIONS.laws if any(x.matches(pattern) for x in ids))
    imported = {x.__name__: (x.__file__, x.version.__version__) for x in (jax, jaxlib)}
    files.write(Path(OPTIONS.record, processes.SIDE_FILE), files.to_json([imported, matched]))
    if OPTIONS.laws and not matched:
        return []
    index, count = OPTIONS.shard
    found = _tasks(sources, replace(OPTIONS, laws=matched, shard=(1, 1)))
    return [task for task in found if zlib.crc32(task.id.encode()) % count == index - 1]


def _tasks_or_their_error(_: Options) -> list[Task]:
    """An error travels as a task that raises it, so that it reaches the user as one line."""
    try:
        devices.dedicate()
        devices.require_devices()  # before a subject's module can ask for an accelerator
        with _within_the_timeout():
            sources = loading.load_all(OPTIONS.subjects)
        if OPTIONS.fuzzing:
            return fuzzing.rounds(sources, OPTIONS)
        with _within_the_timeout():  # this calls parts of the declarations
            return _for_a_comparison(sources) if OPTIONS.record else _tasks(sources, OPTIONS)
    except KeyboardInterrupt:
        raise
    except SetupError as error:
        problem = error
    except BaseException as error:  # even a skip, with which pytest would collect nothing
        problem = SetupError(crashes.while_listing(error))

    def refuse() -> Result:
        raise problem

    return [Task("hilaws/setup.error/subjects", refuse)]


@pytest.mark.hilaws(tasks=_tasks_or_their_error)
def test(hilaws_task: Task, hilaws_run: Callable[[Task], None]) -> None:
    hilaws_run(hilaws_task)
