"""The checks that the laws make for a subject."""

from collections.abc import Iterator

from hilaws.errors import SetupError
from hilaws.opchecks import OpCheck
from hilaws.programs.checks import ProgramCheck, law_named, sweep
from hilaws.registry import Check, generic_laws
from hilaws.results import FAMILIES
from hilaws.subject import Subject


def checks(subject: Subject) -> Iterator[Check]:
    """Cheap families first."""
    for law in sorted(generic_laws() + subject.laws, key=lambda x: FAMILIES.index(x.family)):
        ops = [] if law.over == "programs" else getattr(subject, law.over)
        if unknown := set(law.ops or ()) - {op.name for op in ops}:
            raise SetupError(f"{law.name} is for {min(unknown)!r}, which {subject.name} lacks")
        found = (OpCheck(subject, law, op) for op in ops if op.name in (law.ops or [op.name]))
        applying = [check for check in found if check.applies]
        if law in subject.laws and not applying:
            raise SetupError(f"{law.name} has no variant for any op of {subject.name}")
        yield from applying
    yield from sweep(subject)


def find(subject: Subject, check_id: str) -> Check | None:
    prefix, _, name = check_id.rpartition("/")
    if prefix == f"{subject.name}/programs.generated":
        return ProgramCheck(subject, law_named("generated"), name)
    return next((check for check in checks(subject) if check.id == check_id), None)
