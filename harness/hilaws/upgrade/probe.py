"""What runs inside an environment: `python -m hilaws.upgrade.probe REQUEST ANSWER`."""

import platform
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import metadata, util
from pathlib import Path

import msgspec
from packaging.version import Version

from hilaws.errors import SetupError
from hilaws.report import observations, terminal
from hilaws.report.observations import Imported
from hilaws.run import messages, workers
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
    if stranger := _stranger(_about_to_be_imported(), {}):
        return Answer(replace(side, jax="", problem=stranger))
    options = request.options
    try:
        with terminal.progress(request.label) as progress:
            report, errors = workers.run(options, progress)
    except SetupError as error:
        errors = [str(error)]
    from hilaws import _jax  # noqa: PLC0415  (after the run, which reports a JAX that won't import)

    imported = [*observations.imported(), *observations.imported_by_workers(Path(options.record))]
    if stranger := _stranger(imported, request.versions):
        return Answer(replace(side, jax="", problem=stranger))
    side = replace(side, api=_jax.hijax_api())
    if errors:
        at_import = errors[0].startswith(tuple(f"{source}: " for source in options.subjects))
        state: State = "unimportable" if at_import else "unknown"
        return Answer(replace(side, state=state, problem=errors[0]))
    matched = files.read_json(Path(options.record, messages.MATCHED_FILE))
    unmatched = tuple(pattern for pattern in options.laws if pattern not in matched)
    return Answer(replace(side, state="checked", results=report.results), unmatched)


def _about_to_be_imported() -> list[Imported]:
    specs = filter(None, map(util.find_spec, observations.PACKAGES))
    return [Imported(spec.name, "", spec.origin or "") for spec in specs]


def _stranger(imported: Iterable[Imported], versions: dict[str, str]) -> str:
    """What was imported in place of the release that was asked for, if anything was."""
    homes = {Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")}
    for module in imported:
        if Path(module.file).parent.parent.resolve() not in homes:
            return (
                f"{module.name} is imported from {module.file}, and not from the release that "
                "was asked for: take it off PYTHONPATH or out of the project, or name it as a side"
            )
        wanted = versions.get(module.name)
        if wanted and Version(module.version).public != Version(wanted).public:
            return (
                f"{module.name} {module.version} was imported, but {wanted} was asked for: "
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
