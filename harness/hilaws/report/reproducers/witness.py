"""`python witness.py SCRIPT OUTCOME SECONDS` runs a script, and writes down how it ended."""

import faulthandler
import gc
import json
import os
import runpy
import sys
import traceback
from pathlib import Path


def ending(script: str) -> tuple[str, str, list[str]]:
    """The exception's class and message, and the answer that the script called `actual`."""
    try:
        runpy.run_path(script, run_name="__main__")
    except BaseException as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        actual = frame.f_globals.get("actual") if frame.f_code.co_name == "<module>" else None
        numbers = [str(complex(x)) for x in getattr(actual, "flat", ())]
        return type(error).__name__, str(error), numbers
    return "", "", []


if __name__ == "__main__":
    script, outcome = (Path(name).absolute() for name in sys.argv[1:3])
    faulthandler.dump_traceback_later(float(sys.argv[3]), exit=True)  # in case hilaws is killed
    sys.argv = [str(script)]
    # Collecting garbage and shutting down take a good part of so short a life.
    gc.set_threshold(1_000_000)
    outcome.write_text(json.dumps(ending(str(script))))
    os._exit(0)
