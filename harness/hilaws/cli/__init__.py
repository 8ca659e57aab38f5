"""The command line. Each command's module is imported on use, to keep `--help` quick."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from hilaws.cli.arguments import parser
from hilaws.errors import SetupError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 fine, 1 something broke, 2 could not run."""
    args = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a reason or message can be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    # Before anything imports JAX: a subject's module may make an array.
    os.environ["JAX_NUM_CPU_DEVICES"] = "8"
    os.environ["JAX_PLATFORMS"] = "cpu"
    module, function = args.command.split(":")
    try:
        return int(getattr(import_module(f"hilaws.cli.{module}"), function)(args))
    except SetupError as error:
        print(f"hilaws: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as into `head`. Python would complain again as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except KeyboardInterrupt:
        print("hilaws: interrupted", file=sys.stderr)
        return 2
