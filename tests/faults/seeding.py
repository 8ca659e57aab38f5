"""Imports an edited copy of a type. Its classes are new, so no cache of JAX's is shared."""

import importlib
import re
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = {"hitypes": "impl/hitypes", "properties": "properties", "oddtypes": "tests/oddtypes"}


@dataclass(frozen=True)
class Fault:
    name: str
    law: str  # with the op, if only one shows it
    file: str
    old: str
    new: str
    subject: str = "properties.subjects:QARRAY"


def _squeezed(text):
    """A pattern for `text` that doesn't mind how the formatter broke its lines."""
    return r",?\s*".join(map(re.escape, re.findall(r"\w+|\S", text)))


def seeded(fault, folder):
    """The fault's subject, from a copy of the sources in `folder`."""
    suffix = f"_{uuid.uuid4().hex[:8]}"
    edited = 0
    for package, source in PACKAGES.items():
        files = (ROOT / source).rglob("*.*")
        for path in (path for path in files if path.suffix in (".py", ".toml", ".json")):
            text, relative = path.read_text(), path.relative_to(ROOT / source)
            if f"{package}/{relative.as_posix()}" == fault.file:
                text, edited = re.subn(_squeezed(fault.old), lambda _: fault.new, text)
            copy = folder / (package + suffix) / relative
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(re.sub(r"\bhitypes\b", "hitypes" + suffix, text))
    assert edited == 1, f"{fault.old!r} occurs {edited} times in {fault.file}"
    (folder / "golden_jaxprs").symlink_to(ROOT / "golden_jaxprs")
    module, name = fault.subject.split(":")
    package, dot, rest = module.partition(".")
    sys.path.insert(0, str(folder))
    try:
        if package == "properties":  # the suites add laws of their own
            for suite in sorted((ROOT / package).glob("test_*.py")):
                importlib.import_module(f"{package}{suffix}.{suite.stem}")
        return getattr(importlib.import_module(package + suffix + dot + rest), name)
    finally:
        sys.path.remove(str(folder))
