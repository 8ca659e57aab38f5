"""Where pip's configuration files say that packages come from, in uv's words."""

import configparser
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import platformdirs

from hilaws.errors import SetupError
from hilaws.storage import files

_NAME = "pip.ini" if os.name == "nt" else "pip.conf"


def locations() -> dict[str, str | list[str]]:
    options = _options()
    found: dict[str, str | list[str]] = {
        name: places
        for name in ("extra-index-url", "find-links")
        if (places := list(filter(_may_exist, options.get(name, "").split())))
    }
    if "extra-index-url" in found:
        found["index-strategy"] = "unsafe-best-match"  # uv's name for how pip chooses
    if url := options.get("index-url"):
        found["index-url"] = url
    if hosts := options.get("trusted-host"):
        found["allow-insecure-host"] = hosts.split()
    return found


def _may_exist(place: str) -> bool:
    """pip passes over a folder that isn't there, but uv stops."""
    if place.startswith("file:"):
        return os.path.exists(url2pathname(urlsplit(place).path))
    return "://" in place or os.path.exists(place)


def _options() -> dict[str, str]:
    """Those of `pip install`. A later file overrides an earlier one."""
    parser = configparser.RawConfigParser()
    parser.optionxform = lambda name: name.lower().replace("_", "-")  # type: ignore[method-assign, assignment]
    for path in filter(Path.is_file, _paths()):
        try:
            parser.read_string(files.read_text(path))
        except configparser.Error as error:  # whose text quotes the line, and so any password
            raise SetupError(f"{path} is no valid configuration of pip's") from error
    sections = filter(parser.has_section, ("global", "install"))
    return {name: value for section in sections for name, value in parser.items(section)}


def _paths() -> list[Path]:
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    system = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    user = [
        Path.home() / ("pip" if os.name == "nt" else ".pip"),
        Path.home() / ".config" / "pip",
        platformdirs.user_config_path("pip", appauthor=False, roaming=True),
    ]
    folders = [*map(Path, system.split(os.pathsep)), Path("/etc")]
    folders += [] if os.path.exists(chosen) else user
    return [*(folder / _NAME for folder in [*folders, Path(sys.prefix)]), Path(chosen)]
