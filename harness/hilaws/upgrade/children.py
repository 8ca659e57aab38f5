"""Child processes that end with their parent, along with all that they started."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

GRACE_SECONDS = 3
POLL_SECONDS = 0.5


def run(
    command: Sequence[str | Path], variables: Mapping[str, str], given: str | None = None
) -> subprocess.CompletedProcess[str]:
    """Run `command` as a process group. Its output is captured if it is `given` an input."""
    output = None if given is None else subprocess.PIPE
    with subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(given)
        finally:
            _end(process)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _end(process: subprocess.Popen[str]) -> None:
    if sys.platform == "win32":  # which has no process groups to signal
        process.kill()
        return
    try:
        _signal_group(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
    finally:
        _signal_group(process.pid, signal.SIGKILL)


def _signal_group(leader: int, number: int) -> None:
    # The group may have ended. macOS says so with a PermissionError while a zombie is left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


@contextmanager
def ending_with(parent: int) -> Iterator[None]:
    """For a child of `run`: end its group if it is told to stop, or if `parent` is killed."""
    if sys.platform == "win32":
        yield
        return
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        _signal_group(os.getpid(), signal.SIGKILL)
        raise


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(POLL_SECONDS)
    _signal_group(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    _signal_group(os.getpid(), signal.SIGKILL)
