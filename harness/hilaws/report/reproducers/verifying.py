"""Running a script in a fresh process, to see whether it fails as it should."""

import faulthandler
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hilaws import processes
from hilaws.declare.subject import Subject
from hilaws.oracles.comparing import WrongExample

SECONDS = 30
VARIABLE = "HILAWS_IN_SCRIPT"
_COMPARED = 2000  # characters of a message: a failure keeps only its start
_INCIDENTAL = re.compile(
    r"""
    \b0x[0-9a-f]{6,} | \bid=\d+ | (?<![.\d])-?\d{12,}  # addresses and hashes
    | (\S+\ at\ )?\S+\.py:\d+(:\d+)?(\ \(\S+\))?    # places in the source
    | \bloc\([^\n]* | \bjit\(\w+\)                  # the same in XLA's words
    | \b([A-Za-z_]\w*\.|<locals>\.)+(?=[A-Za-z_<])  # the module of a class or function
    | (^|\n)assert\ .*                              # what pytest adds to an assertion
    | The\ (error\ occurred\ while\ tracing|function\ being\ traced).*  # a tracer's history
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Script:
    """A script's text, and how it must fail."""

    text: str
    error: str
    message: str
    wrong: WrongExample | None = field(default=None, compare=False)  # the text implies it


@lru_cache(maxsize=256)
def difference(script: Script, subject: Subject) -> str:
    """How the script's end differs from its failure; empty if it doesn't.

    Many checks shrink to one script, which runs once for each subject that it may import.
    """
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            status = _run(script.text, Path(folder))
        except subprocess.TimeoutExpired:
            return f"the script was still running after {SECONDS} s"
        if not (outcome := Path(folder, "outcome.json")).exists():
            return f"the script ended its process with status {status}"
        error, message, actual = json.loads(outcome.read_text())
    if not error:
        return "the failure doesn't show when one example runs in a fresh process"
    if script.wrong and (error, message[: len(script.message)]) == (script.error, script.message):
        got = np.reshape([complex(x) for x in actual], script.wrong.actual.shape)
        margin = np.nan_to_num(script.wrong.allowed)
        same = np.isclose(got, script.wrong.actual, 0, margin, equal_nan=True)
        if np.all(same | np.isnan(script.wrong.allowed)):
            return ""
        return "the script gives another wrong answer"
    if (error, _essence(message)) == (script.error, _essence(script.message)):
        return ""
    return f"the script fails in another way: {error}: {' '.join(message.split())[:200]}"


def _essence(message: str) -> str:
    return " ".join(_INCIDENTAL.sub("", message[: 4 * _COMPARED]).split())[:_COMPARED]


def _run(text: str, folder: Path) -> int:
    (folder / "script.py").write_text(text, encoding="utf-8")
    if processes.WORKER_FOLDER in os.environ:
        # The check has its verdict, which --timeout must not replace. SECONDS takes over.
        faulthandler.cancel_dump_traceback_later()
    witness = Path(__file__).with_name("witness.py")
    command = [sys.executable, "-P", str(witness), "script.py", "outcome.json", str(2 * SECONDS)]
    quiet = subprocess.DEVNULL
    return subprocess.call(
        command,
        cwd=folder,
        env=_environment(),
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        timeout=SECONDS,
    )


def _environment() -> dict[str, str]:
    """A script must bring its own settings, and find the user's code by itself."""
    dropped = ("JAX_", "XLA_FLAGS", "PYTEST_", processes.WORKER_FOLDER)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    paths = (Path(x).absolute() for x in kept.get("PYTHONPATH", "").split(os.pathsep))
    libraries = [str(x) for x in paths if "site-packages" in x.parts or (x / "jax").is_dir()]
    return kept | {
        VARIABLE: "1",
        "PYTHONPATH": os.pathsep.join(libraries),
        "JAX_PLATFORMS": "cpu",
        "CUDA_VISIBLE_DEVICES": "",  # for any other library that the user's module starts
        "OPENBLAS_NUM_THREADS": "1",  # idle threads spin
    }
