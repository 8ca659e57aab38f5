"""Nothing that `hilaws upgrade` starts outlives it."""

import signal
import socket
import subprocess
import sys

import pytest

from . import commands, processes

PARENT = """
import os, signal, sys
from hilaws.upgrade import children
signal.signal(signal.SIGTERM, signal.default_int_handler)
children.run([sys.executable, "-c", sys.argv[1], sys.argv[2]], os.environ)
"""
CHILD = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"
WATCHFUL_CHILD = f"""
import os
from hilaws.upgrade import children
with children.ending_with(os.getppid()):
    {CHILD.replace("run", "Popen")}.wait()
"""


@pytest.mark.parametrize(
    ("child", "number"),
    [(CHILD, signal.SIGTERM), (WATCHFUL_CHILD, signal.SIGKILL)],
    ids=["stopped", "killed"],
)
def test_a_grandchild_that_ignores_sigterm_ends_too(tmp_path, child, number):
    command = [sys.executable, "-c", PARENT, child, processes.HOLD]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        processes.wait_until_held(tmp_path, process)
        process.send_signal(number)
    assert processes.is_released(tmp_path)


def test_uv_ends_while_it_waits_for_the_index(tmp_path):
    code = (
        "import signal; from hilaws.cli import main; "
        "signal.signal(signal.SIGTERM, signal.default_int_handler); "
        "raise SystemExit(main(['upgrade', '1', '2']))"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        index = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{server.getsockname()[1]}"}
        variables = commands.ENVIRONMENT | index
        with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=variables) as process:
            connection, _ = server.accept()
            process.terminate()
        assert process.returncode == 2
        with connection:
            connection.settimeout(5)
            connection.makefile("rb").read()  # times out unless uv's end has closed
