"""Golden files: `<golden_dir>/<program>/<first release that prints it>.txt`."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

import jax
from packaging.version import InvalidVersion, Version

from hilaws import _jax, releases
from hilaws.arrays import Function, Value
from hilaws.declare.subject import Subject
from hilaws.errors import Mismatch, SetupError
from hilaws.execute.hivalues import lo_types
from hilaws.execute.layouts import compiled_collectives, explicit_collectives
from hilaws.laws import claims
from hilaws.storage import files

HEADER = "hilaws golden, format 1"
SECTIONS = ("behaviour", "hi jaxpr", "lowered jaxpr")


class GoldenMismatch(Mismatch):
    """The program's behaviour differs from its golden, or it has none."""


class TextMismatch(GoldenMismatch):
    """The program behaves as its golden says, but prints differently."""


def render(f: Function, operands: Sequence[Value]) -> str:
    """The behaviour comes from the jaxpr's structure, so it doesn't depend on the printer."""
    traced = jax.jit(lambda *xs: f(*xs)).trace(*operands)
    lowered = _jax.lo_jaxpr(traced)
    facts = {
        "in": [" + ".join(lo_types(ty)) for ty in traced.jaxpr.in_avals],
        "out": [" + ".join(lo_types(ty)) for ty in traced.jaxpr.out_avals],
        "collectives in the jaxpr": explicit_collectives(lowered),
        "collectives once compiled": compiled_collectives(traced.lower().compile()),
    }
    behaviour = "\n".join(f"{name}: {', '.join(found) or 'none'}" for name, found in facts.items())
    bodies = [behaviour, _stable(str(traced.jaxpr)), _stable(str(lowered))]
    return _text(dict(zip(SECTIONS, bodies, strict=True)))


def _stable(text: str) -> str:
    """Take out what differs from process to process: addresses, and the order of sets."""
    text = _jax.without_addresses(text)
    names = r"'?\w+'?(?:, ?'?\w+'?)+"
    return re.sub(
        rf"(?<=[{{:]){names}(?=}})",
        lambda found: (", " if " " in found[0] else ",").join(sorted(re.split(", ?", found[0]))),
        text,
    )


def _text(sections: dict[str, str]) -> str:
    lines = "\n".join(f"== {name}\n{body}" for name, body in sections.items()).splitlines()
    kept = [line.rstrip() for line in lines if line.strip()]
    return "\n".join([HEADER, *kept, ""]).replace("\n== ", "\n\n== ")


def parse(text: str, where: Path | str) -> dict[str, str]:
    header, *rest = re.split(r"^== (.*?)[ \t]*$", text, flags=re.MULTILINE)
    if header.strip() != HEADER or tuple(rest[::2]) != SECTIONS:
        raise SetupError(
            f"{where}: a golden starts with {HEADER!r} and has the sections {', '.join(SECTIONS)}"
        )
    bodies = ["\n".join(x.rstrip() for x in body.splitlines() if x.strip()) for body in rest[1::2]]
    return dict(zip(SECTIONS, bodies, strict=True))


def stored(folder: Path) -> dict[Version, Path]:
    """A program's goldens, by the first release of each."""
    try:
        return dict(sorted((Version(path.stem), path) for path in folder.glob("*.txt")))
    except InvalidVersion as error:
        raise SetupError(f"{folder}: a golden is named for a JAX release, but: {error}") from error


def in_force(folder: Path, release: Version) -> Path | None:
    return next((p for v, p in reversed(stored(folder).items()) if v <= release), None)


def unused(subject: Subject) -> list[Path]:
    """Whatever in the subject's golden folder belongs to none of its programs."""
    folder = Path(subject.golden_dir or "")
    names = {golden.name for golden in subject.goldens}
    found = {path.parent for path in folder.glob("*/*.txt")} if subject.golden_dir else set()
    return sorted(path for path in found if path.name not in names)


def verify(subject: Subject, name: str, text: str, accept: bool) -> None:
    claims.note_assertion()
    folder, release = Path(subject.golden_dir or "") / name, releases.running()
    path = in_force(folder, release)
    new = parse(text, name)
    old = parse(files.read_text(path), path) if path else None
    if old == new:
        return
    if accept:
        _accept(folder, release, text, _text(old) if old else None)
    elif old is None:
        raise GoldenMismatch(f"{folder} has no golden for JAX {release}. It would be:\n{text}")
    else:
        before, after = _text(old).splitlines(), text.splitlines()
        diff = "\n".join(difflib.unified_diff(before, after, str(path), "this run", lineterm=""))
        if old["behaviour"] == new["behaviour"]:
            raise TextMismatch(f"the text changed, but no type, sharding or collective:\n{diff}")
        raise GoldenMismatch(f"the behaviour changed:\n{diff}")


def _accept(folder: Path, release: Version, text: str, old: str | None) -> None:
    if "site-packages" in folder.resolve().parts:
        raise SetupError(f"{folder} is part of an installed package: accept it in its source tree")
    # Later releases that read the old text must go on reading it.
    later = min((v for v in (*releases.SUPPORTED, *stored(folder)) if v > release), default=None)
    if old and later and later not in stored(folder):
        files.write(folder / f"{later}.txt", old)
    files.write(stored(folder).get(release, folder / f"{release}.txt"), text)
