"""The user's settings for uv, less those that would choose a release of JAX.

uv can ignore all of its configuration files or none. So hilaws reads them as uv would, and
hands it one file with the settings that say where packages come from and how they are built.
"""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w
from packaging.utils import canonicalize_name

from hilaws.run import project
from hilaws.storage import files
from hilaws.upgrade import pip_settings

Table = dict[str, Any]  # parsed TOML

JAX = ("jax", "jaxlib")
CUTOFFS = ("exclude-newer", "exclude-newer-package")
_LOCATIONS = ("index", "index-url", "extra-index-url", "find-links")
_KEPT = (
    *_LOCATIONS,
    *CUTOFFS,
    *("no-index", "index-strategy", "keyring-provider", "torch-backend", "prerelease"),
    *("offline", "allow-insecure-host", "native-tls", "system-certs", "tls-ca-store"),
    *("http-proxy", "https-proxy", "no-proxy", "cache-dir", "no-cache", "link-mode"),
    *("concurrent-builds", "concurrent-downloads", "concurrent-installs"),
    *("no-build", "no-build-package", "no-binary", "no-binary-package", "only-binary"),
    *("config-settings", "config-settings-package", "build-constraint-dependencies"),
    *("extra-build-dependencies", "extra-build-variables", "no-sources"),
    *("python-preference", "python-downloads", "preview", "preview-features"),
)
# A project may need these for its other packages to resolve at all.
OVERRIDES = ("override-dependencies", "exclude-dependencies", "dependency-metadata")
_IGNORED_VARIABLES = (
    *("UV_OVERRIDE", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_RESOLUTION", "UV_REQUIRE_HASHES"),
    *("UV_CONFIG_FILE", "UV_NO_CONFIG", "UV_PROJECT", "UV_WORKING_DIR"),
    *("VIRTUAL_ENV", "PYTHONPATH"),
)


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])


def variables(without: tuple[str, ...] = ()) -> dict[str, str]:
    """The environment for uv, without the variables of the settings named."""
    ignored = {*_IGNORED_VARIABLES, *map(_variable, without)}
    found = {name: value for name, value in os.environ.items() if name not in ignored}
    if "PIP_INDEX_URL" in found and "UV_INDEX_URL" not in found:
        found.setdefault("UV_DEFAULT_INDEX", found["PIP_INDEX_URL"])
    # pyenv hides all but its selected version from PATH.
    pyenv = Path(found.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/*/bin")
    found["PATH"] = os.pathsep.join([found.get("PATH", ""), *map(str, sorted(pyenv))])
    found["UV_NO_WRAP"] = "1"  # a URL that is cut in two would escape redaction
    return found


def as_toml(without: tuple[str, ...] = ()) -> str:
    """The text of a uv.toml, without the settings named."""
    return tomli_w.dumps(_settings(without))


def offline() -> bool:
    return _is_on("UV_OFFLINE") or bool(_settings().get("offline"))


def _variable(setting: str) -> str:
    return "UV_" + setting.upper().replace("-", "_")


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")


def _settings(without: tuple[str, ...] = ()) -> Table:
    merged: Table = {}
    for path in _paths():
        merged = _merged(merged, _kept(_read(path) or {}, path.parent, without))
    return merged if _names_an_index(merged) else _merged(merged, pip_settings.locations())


def _names_an_index(settings: Table) -> bool:
    """Whether uv is told of one. pip's files then have no say."""
    in_files = {*settings, *settings.get("pip", ())} & {"index", "index-url", "no-index"}
    return bool(in_files or os.environ.keys() & {"UV_INDEX_URL", "UV_DEFAULT_INDEX"})


def _read(path: Path) -> Table | None:
    if not path.is_file():
        return None
    table = files.read_toml(path)
    return table.get("tool", {}).get("uv") if path.name == "pyproject.toml" else table


def _paths() -> list[Path]:
    """The project's file, the user's and the system's, in uv's order of precedence."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        files.read_text(Path(chosen))  # a mistyped name must not mean the public index
        return [Path(chosen).absolute()]
    if _is_on("UV_NO_CONFIG"):
        return []
    start = _workspace_root() or Path.cwd()
    names = "uv.toml", "pyproject.toml"
    local = [folder / name for folder in [start, *start.parents] for name in names]
    if os.name == "nt":
        user, system = [os.environ.get("APPDATA", "")], [os.environ.get("PROGRAMDATA", "")]
    else:
        user = [os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")]
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    if _is_on("UV_NO_SYSTEM_CONFIG"):
        system = []
    shared = [[Path(folder, "uv", "uv.toml") for folder in level] for level in (user, system)]
    firsts = (next((p for p in level if _read(p) is not None), None) for level in [local, *shared])
    return [path for path in firsts if path]


def _workspace_root() -> Path | None:
    """Where uv starts to look: at the nearest project, or the workspace that it belongs to."""
    if not (pyproject := project.pyproject()):
        return None
    member = pyproject.parent
    for root in member.parents:
        workspace = (_read(root / "pyproject.toml") or {}).get("workspace", {})
        members, excluded = (
            {path for pattern in workspace.get(key, ()) for path in _matches(root, pattern)}
            for key in ("members", "exclude")
        )
        if member in members - excluded:
            return root
    return member


def _matches(root: Path, pattern: str) -> Iterator[Path]:
    return (root / name for name in glob.glob(pattern, root_dir=root, recursive=True))


def _kept(table: Table, folder: Path, without: tuple[str, ...]) -> Table:
    kept: Table = {}
    for key, value in table.items():
        if key in without:
            continue
        if key == "pip" and isinstance(value, dict):
            kept[key] = _kept(value, folder, without)
        elif key in OVERRIDES:
            kept[key] = [entry for entry in value if not _names_jax(entry)]
        elif key in _LOCATIONS:
            kept[key] = _anchored(value, folder)
        elif key in _KEPT:
            kept[key] = value
    return kept


def _names_jax(entry: object) -> bool:
    """Whether a requirement, or a table of some, is for jax or jaxlib."""
    if isinstance(entry, dict):
        return any(_names_jax(entry.get(key)) for key in ("name", "package", "dependencies"))
    if isinstance(entry, list):
        return any(map(_names_jax, entry))
    return isinstance(entry, str) and name_of(entry) in JAX


def _anchored(location: object, folder: Path) -> object:
    """An index can be a path, which is relative to the file that names it."""
    if isinstance(location, list):
        return [_anchored(each, folder) for each in location]
    if isinstance(location, dict) and "url" in location:
        return location | {"url": _anchored(location["url"], folder)}
    if isinstance(location, str) and "://" not in location and not location.startswith("$"):
        return str(folder / location)
    return location


def _merged(first: Table, second: Table) -> Table:
    """As uv merges its files: arrays are joined, and otherwise the first wins."""
    merged = second | first
    for key in first.keys() & second.keys():
        a, b = first[key], second[key]
        if isinstance(a, dict) and isinstance(b, dict):
            merged[key] = _merged(a, b)
        elif key == "index":
            merged[key] = a + [index for index in b if not _is_superseded(index, a)]
        elif isinstance(a, list) and isinstance(b, list):
            merged[key] = a + b
    return merged


def _is_superseded(index: Table, earlier: list[Table]) -> bool:
    """One file may hold only one index of a name, and one default."""
    return any(
        index.get(key) and index[key] == other.get(key)
        for other in earlier
        for key in ("name", "default")
    )
