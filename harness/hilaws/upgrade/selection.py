"""Which checks one side runs, given that another release may list other checks."""

import faulthandler
import hashlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import replace

from hilaws.jobs import Job
from hilaws.options import PROFILES


def shard_of(check_id: str, count: int) -> int:
    """By its id and not its place in the list, so that one shard sees a check on every side."""
    return int.from_bytes(hashlib.sha256(check_id.encode()).digest()) % count + 1


def for_this_release(job: Job, timeout: float) -> Job:
    """The job with its shard's checks named, and without the patterns that match none here."""
    index, count = job.shard
    if count == 1 and not job.patterns:
        return job
    with _importing(timeout):
        ids, patterns = _listed(job)
    if job.patterns and not patterns:
        return replace(job, patterns=[], only={})
    if count == 1:
        return replace(job, patterns=patterns)
    only: dict[str, list[str]] = {name: [] for name in ids if shard_of(name, count) == index}
    return replace(job, patterns=patterns, only=only, shard=(1, 1))


@contextmanager
def _importing(timeout: float) -> Iterator[None]:
    """Limit the time that the subjects take to import, and undo what workers would inherit."""
    path, variables = sys.path.copy(), os.environ.copy()
    faulthandler.dump_traceback_later(timeout, exit=True)
    try:
        with chdir("."), redirect_stdout(io.StringIO()):
            yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        sys.path[:] = path
        os.environ.clear()
        os.environ.update(variables)


def _listed(job: Job) -> tuple[list[str], list[str]]:
    """The id of every check that the job could run, and its patterns that match one."""
    from hilaws import devices, loading, registry, tasks  # noqa: PLC0415  (these import JAX)

    devices.require_devices()
    sources = job.sources or [subject.name for subject in loading.bundled()]
    subjects = list(dict.fromkeys(s for source in sources for s in loading.load(source)))
    if not any(subject.name == "control" for subject in subjects):
        subjects += loading.load("control")
    ids = [task.id for task in tasks.tasks(subjects, PROFILES[job.profile], ["*"])]
    return ids, [p for p in job.patterns if any(registry.selects(p, name) for name in ids)]
