"""What runs inside an environment: `python -m hilaws.upgrade.probe REQUEST ANSWER`."""

import platform
import sys
import sysconfig
from dataclasses import dataclass, replace
from importlib import metadata, util
from pathlib import Path

import msgspec
from packaging.version import Version

from hilaws import processes
from hilaws.errors import SetupError
from hilaws.report import terminal
from hilaws.run import workers
from hilaws.run.options import Options
from hilaws.storage import files
from hilaws.upgrade import children
from hilaws.upgrade.reports import Side, State


@dataclass(frozen=True)
class Request:
    name: str
    label: str
    options: Options
    versions: dict[str, str]  # of jax and jaxlib, unless they come from a file or URL
    parent: int  # the process that asks


@dataclass(frozen=True)
class Answer:
    side: Side
    unmatched: tuple[str, ...] = ()  # the patterns that select no check on this release


def answer(request: Request) -> Answer:
    side = Side(
        request.name, "unknown", jax=metadata.version("jax"), python=platform.python_version()
    )
    specs = filter(None, map(util.find_spec, ("jax", "jaxlib")))
    if stranger := _stranger({spec.name: (spec.origin or "", "") for spec in specs}, {}):
        return Answer(replace(side, jax="", problem=stranger))
    options = request.options
    try:
        with terminal.progress(request.label) as progress:
            report, errors = workers.run(options, progress)
    except SetupError as error:
        errors = [str(error)]
    try:
        from hilaws import _jax  # noqa: PLC0415  (after the run, which has a timeout)

        side = replace(side, api=_jax.hijax_api(), coming=_jax.coming_flags())
    except (ImportError, AttributeError, KeyError) as error:
        return Answer(replace(side, problem=f"hilaws needs what this JAX lacks: {error}"))
    if errors:
        at_import = errors[0].startswith(tuple(f"{source}: " for source in options.subjects))
        state: State = "unimportable" if at_import else "unknown"
        return Answer(replace(side, state=state, problem=errors[0]))
    imported, matched = files.read_json(Path(options.record, processes.SIDE_FILE))
    if stranger := _stranger(imported, request.versions):
        return Answer(replace(side, jax="", problem=stranger))
    unmatched = tuple(pattern for pattern in options.laws if pattern not in matched)
    return Answer(replace(side, state="checked", results=report.results), unmatched)


def _stranger(imported: dict[str, tuple[str, str]], versions: dict[str, str]) -> str:
    """What was imported in place of the release that was asked for, by its file and version."""
    homes = {Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")}
    for name, (file, version) in imported.items():
        if Path(file).parent.parent.resolve() not in homes:
            return (
                f"{name} is imported from {file}, and not from the release that "
                "was asked for: take it off PYTHONPATH or out of the project, or name it as a side"
            )
        if name in versions and Version(version).public != Version(versions[name]).public:
            return (
                f"{name} {version} was imported, but {versions[name]} was asked for: "
                f"delete {sys.prefix} to have it built again"
            )
    return ""


def main(request_file: Path, answer_file: Path) -> int:
    request = msgspec.json.decode(request_file.read_bytes(), type=Request)
    try:
        with children.ending_with(request.parent):
            files.write(answer_file, msgspec.json.encode(answer(request)))
    except KeyboardInterrupt:
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
