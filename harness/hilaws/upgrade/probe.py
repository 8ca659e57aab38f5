"""What runs inside an environment: `python -m hilaws.upgrade.probe REQUEST ANSWER`."""

import platform
import sys
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

import msgspec

from hilaws import files, workers
from hilaws.cli import terminal
from hilaws.errors import SetupError
from hilaws.jobs import Job
from hilaws.upgrade.reports import Side


@dataclass(frozen=True)
class Request:
    name: str
    label: str
    job: Job
    workers: int | None
    timeout: int


def answer(request: Request) -> Side:
    side = Side(
        request.name, "unknown", jax=metadata.version("jax"), python=platform.python_version()
    )
    try:
        with terminal.progress(request.label) as progress:
            report, errors = workers.run(request.job, request.workers, request.timeout, progress)
    except SetupError as error:
        return replace(side, problem=str(error))
    from hilaws import _jax  # noqa: PLC0415  (after the run, which reports a JAX that won't import)

    side = replace(side, api=_jax.hijax_api())
    if not errors:
        return replace(side, state="checked", results=report.results)
    at_import = errors[0].startswith(tuple(f"{source}: " for source in request.job.sources))
    return replace(side, state="unimportable" if at_import else "unknown", problem=errors[0])


if __name__ == "__main__":
    try:
        found = answer(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Request))
    except KeyboardInterrupt:
        sys.exit(2)
    files.write(Path(sys.argv[2]), msgspec.json.encode(found))
