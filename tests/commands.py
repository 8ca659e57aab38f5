"""Running hilaws as a user does: in a process and a folder of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from unittest import mock

from hilaws.cli import main

HILAWS = [sys.executable, "-m", "hilaws"]
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "PYTEST_"))}
WITHOUT_HILAWS = """
import runpy, sys
sys.modules.update(hilaws=None, hitypes=None)
runpy.run_path(sys.argv[1])
"""
DECLARATION = """
import os, time
from hilaws import *
from hilaws.control import box, unbox

def double(value):
    return {body}

SUBJECT = Subject("mine", make=box, view=unbox, ops=[
    Op(box, Dense("n"), model=lambda x: x),
    Op(double, Hi("n"), model=lambda x: {model}),
])
"""


def declare(folder, body="2 * unbox(value)", model="2 * x"):
    (folder / "mine.py").write_text(DECLARATION.format(body=body, model=model))
    return "mine.py:SUBJECT"


def run(folder, *command, **variables):
    environment = ENVIRONMENT | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def hilaws(folder, *arguments, **variables):
    return run(folder, *HILAWS, *arguments, **variables)


def in_this_process(folder, *arguments):
    """The exit status of a command that starts no worker, and so needs no process of its own."""
    with contextlib.chdir(folder), mock.patch.dict(os.environ):
        try:
            return main(list(arguments))
        except SystemExit as usage:
            return usage.code


def interrupted(folder, ready, *arguments, by=signal.SIGINT, **variables):
    """The exit status of hilaws, given Ctrl-C or `by` once a file matches the pattern `ready`."""
    # Tests that run as a shell's background job, or under nohup, inherit an ignored signal.
    before = signal.signal(by, signal.default_int_handler)
    process = subprocess.Popen([*HILAWS, *arguments], cwd=folder, env=ENVIRONMENT | variables)
    signal.signal(by, before)
    with process:
        while process.poll() is None and not any(folder.glob(ready)):
            time.sleep(0.001)
        process.send_signal(by)
    return process.returncode


def script(path):
    return run(os.path.dirname(path), sys.executable, "-c", WITHOUT_HILAWS, str(path))
