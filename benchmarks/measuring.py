"""Timing a command, with all the processes that it starts."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = sys.executable
HILAWS = [PYTHON, "-m", "hilaws"]


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    megabytes: int  # of the largest process
    output: str

    def __str__(self):
        return f"{self.wall:6.1f} s, {self.cpu:6.1f} CPU s, {self.megabytes:5} MB"


def measure(folder, *command, cache="cache", status=0):
    """Run in `folder`, with the cache in `folder / cache`. The exit status must be `status`."""
    variables = {"HILAWS_CACHE_DIR": str(Path(folder, cache)), "PYTHONPATH": str(ROOT)}
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        output = process.stdout.read()
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"{command} did not end with status {status}:\n{output[-4000:]}")
    seconds = time.perf_counter() - started
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, output)
