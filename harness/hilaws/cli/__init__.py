"""The command line. Each command's module is imported on use, to keep `--help` quick."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from hilaws import processes
from hilaws.cli.arguments import parser
from hilaws.errors import SetupError
from hilaws.report import stale
from hilaws.run import crashes, interrupts
from hilaws.upgrade import credentials


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 fine, 1 something broke, 2 could not run."""
    try:
        args = parser().parse_args(argv)
    except SystemExit as usage:
        if usage.code:
            _remove_old_reports(argv)
        raise
    try:
        with interrupts.on_termination():
            _remove_old_reports(argv)  # first, so that not even a kill leaves one
            return _run(args)
    except SetupError as error:
        message = str(error)
    except KeyboardInterrupt:
        message = "interrupted"
    except BaseException as error:
        # As into `head`, which rich turns into an exit. Python would complain again as it flushes.
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 2
        message = crashes.own_crash(error)
    with suppress(OSError):  # the terminal may have hung up
        print(f"hilaws: {credentials.redacted(message)}", file=sys.stderr)
    return 2


def _run(args: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a reason or message can be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.update(processes.CPU_ONLY)  # before anything imports JAX
    module, function = args.command.split(":")
    status = int(getattr(import_module(f"hilaws.cli.{module}"), function)(args))
    print(end="", flush=True)
    return status


def _remove_old_reports(argv: Sequence[str] | None) -> None:
    """This reads the arguments by itself, because a mistyped one ends a run too."""
    outputs = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    for option in ("--json", "--markdown", "--html"):
        outputs.add_argument(option, type=Path, nargs="?")
    with suppress(argparse.ArgumentError):
        found, others = outputs.parse_known_args(argv)
        for path in filter(None, vars(found).values()):
            stale.remove_report(path, inputs=[Path(other) for other in others])
