"""Cached environments that differ in jax and jaxlib, and in as little else as possible."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata, util
from pathlib import Path

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from hilaws.errors import SetupError
from hilaws.execute.cache import cache_dir
from hilaws.run import project
from hilaws.storage import files
from hilaws.upgrade import credentials, newest, uv
from hilaws.upgrade.uv_settings import JAX, OVERRIDES, name_of

KEEP_DAYS = 30
# The comparison itself runs outside the environments, and pytest doesn't run in them.
NOT_NEEDED = ("jax", "uv", "filelock", "jinja2", "tomli-w", "wrapt")
# Each must match its jaxlib, and the checks run on the CPU.
ACCELERATORS = re.compile(r"jax-(cuda|rocm)\d*-(plugin|pjrt)|libtpu(-nightly)?")
# A module that stands in for a package elsewhere. Unlike a symlink, it takes no privilege.
FORWARDER = """import sys
from importlib import util

spec = util.spec_from_file_location(__name__, {origin!a})
sys.modules[__name__] = module = util.module_from_spec(spec)
spec.loader.exec_module(module)
"""


def requirement_for(side: str) -> str:
    """A side is a version, `installed`, `latest`, a path, or a requirement on jax."""
    if side in ("installed", "latest"):
        return f"jax=={metadata.version('jax')}" if side == "installed" else "jax"
    try:
        return f"jax=={Version(side)}"
    except InvalidVersion:
        if Path(side).exists():
            return f"jax @ {Path(side).resolve().as_uri()}"
    try:
        if Requirement(side).name == "jax":
            return side
    except InvalidRequirement:
        pass
    shown = credentials.abridged(side)
    raise SetupError(f"{shown!r} is no version, file, folder or requirement on jax")


def _versions(pins: Sequence[str]) -> dict[str, str]:
    """Those of jax and jaxlib. One that comes from a file or a URL has none."""
    parts = (pin.partition("==") for pin in pins)
    return {name: version for name, _, version in parts if name in JAX}


@dataclass(frozen=True)
class Environment:
    python: Path
    pins: list[str]
    variables: dict[str, str]
    versions: dict[str, str]
    held_back: str


@dataclass
class Builder:
    """Ask for the newest release first: its needs are the highest, and the rest then follow."""

    interpreter: str
    also: Sequence[str] = ()  # requirements
    extras: Sequence[str] = ()  # of the project
    groups: Sequence[str] = ()
    preferred: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        installed = (
            f"{d.name.lower().replace('_', '-')}=={d.version}" for d in metadata.distributions()
        )
        self.preferred = {name_of(pin): pin for pin in installed}
        self.pyproject = project.pyproject()
        self.table = files.read_toml(self.pyproject) if self.pyproject else {}
        if self.table.get("project", {}).get("name") == "hilaws":  # which is on the path already
            self.table = {}

    def _wanted_of_the_project(self) -> list[str | Path]:
        """As uv's arguments."""
        about = self.table.get("project", {})
        for kind, asked, known in (
            ("extra", self.extras, about.get("optional-dependencies", {})),
            ("dependency group", self.groups, self.table.get("dependency-groups", {})),
        ):
            if unknown := set(map(name_of, asked)) - set(map(name_of, known)):
                raise SetupError(f"the project has no {kind} {min(unknown)!r}")
        return [
            *([self.pyproject] if self.pyproject and about else []),
            *(f"--extra={name}" for name in self.extras),
            *(f"--group={self.pyproject}:{name}" for name in self.groups),
        ]

    def pins(self, requirement: str) -> list[str]:
        own = [
            r for r in metadata.requires("hilaws") or () if Requirement(r).name not in NOT_NEEDED
        ]
        found = uv.resolve(self.interpreter, [requirement], without=OVERRIDES)
        jax = [pin for pin in found if name_of(pin) in JAX]

        def resolved(*left_out: str) -> list[str]:
            return uv.resolve(
                self.interpreter,
                [*jax, *own, *self.also],
                *self._wanted_of_the_project(),
                *("--no-emit-package", "hilaws"),
                overrides=[*jax, *(f"{name}; sys_platform == 'none'" for name in left_out)],
                preferred=list(self.preferred.values()),
            )

        pins = resolved("hilaws")
        if plugins := list(filter(ACCELERATORS.fullmatch, map(name_of, pins))):
            pins = resolved("hilaws", *plugins)
        if replaced := [pin for pin in jax if pin not in pins]:
            raise SetupError(f"the project replaces {credentials.abridged(replaced[0])}")
        self.preferred |= {name_of(pin): pin for pin in pins}
        return pins

    def build(self, requirement: str) -> Environment:
        pins = self.pins(requirement)
        versions = _versions(pins)
        release = Version(versions["jax"]) if "jax" in versions else None
        held_back = newest.held_back(self.interpreter, requirement, release)
        root = self.pyproject.parent if self.pyproject and "build-system" in self.table else None
        key = os.path.realpath(self.interpreter), pins, root
        folder = cache_dir() / "environments" / _digest(key)
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        folder.parent.mkdir(parents=True, exist_ok=True)
        install = "pip", "install", "--python", python, "--no-deps"
        with FileLock(folder.with_suffix(".lock")):
            ready = folder / "ready"  # written last, so an interrupted install starts afresh
            if not (ready.exists() and python.exists()):
                shutil.rmtree(folder, ignore_errors=True)
                uv.run("venv", "--no-project", "--python", self.interpreter, folder)
                uv.run(*install, "--requirements", "-", given="\n".join(pins))
            # What comes from this machine can change under the same name.
            local = [pin for pin in pins if "file:" in pin] + (
                [f"-e {root.as_uri()}"] if root else []
            )
            if local:
                ready.unlink(missing_ok=True)
                uv.run(*install, "--reinstall", "--requirements", "-", given="\n".join(local))
            path = [running_hilaws(folder / "links")]
            ready.touch()
        path += [self.pyproject.parent / "src"] if self.pyproject else []
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        variables = {
            "PYTHONPATH": os.pathsep.join([*map(str, path), *inherited]),
            # Bytecode goes with the environment, and never beside the user's files.
            "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
        }
        return Environment(python, pins, variables, versions, held_back)


def _digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def running_hilaws(parent: Path) -> Path:
    """A folder for PYTHONPATH. Each installation has its own, since they share environments."""
    specs = filter(None, map(util.find_spec, ("hilaws", "hitypes")))
    origins = {spec.name: spec.origin for spec in specs}
    folder = parent / _digest(origins)
    for name, origin in origins.items():
        files.write(folder / f"{name}.py", FORWARDER.format(origin=origin))
    return folder


def prune() -> None:
    for ready in (cache_dir() / "environments").glob("*/ready"):
        if ready.stat().st_mtime < time.time() - KEEP_DAYS * 86400:
            ready.unlink(missing_ok=True)
            shutil.rmtree(ready.parent, ignore_errors=True)
