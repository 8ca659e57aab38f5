"""The laws that hold for every type, and the checks that they make for a subject."""

from collections.abc import Iterator

from hilaws.declare.law import FAMILIES, CheckId, Law
from hilaws.declare.subject import Subject
from hilaws.errors import SetupError
from hilaws.laws import (
    autodiff,
    calling,
    control_flow,
    invariants,
    lowering,
    optional_rules,
    resharding,
    shard_map,
    sharding,
    vmap,
)
from hilaws.laws.checks import Check, OpCheck
from hilaws.programs import checks as programs

_MODULES = (
    *(lowering, calling, invariants, autodiff, optional_rules, vmap, control_flow),
    *(sharding, resharding, shard_map, programs),
)
GENERIC_LAWS: list[Law] = [law for module in _MODULES for law in module.LAWS]


def checks(subject: Subject) -> Iterator[Check]:
    """Cheap families first."""
    laws = sorted(GENERIC_LAWS + subject.laws, key=lambda law: FAMILIES.index(law.family))
    for law in (law for law in laws if law.over != "programs"):
        if law.own and sum(other.name == law.name for other in laws) > 1:
            raise SetupError(f"there is a law named {law.name} already")
        ops = {op.name: op for op in getattr(subject, law.over)}
        if unknown := set(law.ops or ()) - ops.keys():
            raise SetupError(f"{law.name} is for {min(unknown)!r}, which {subject.name} lacks")
        found = [OpCheck(subject, law, x, op) for x, op in ops.items() if x in (law.ops or ops)]
        found = [check for check in found if check.applies]
        if law.own and not found:
            raise SetupError(f"{law.name} has no variant for any op of {subject.name}")
        yield from found
    if subject.make:
        yield from programs.sweep(subject)


def find(subject: Subject, check_id: str) -> Check | None:
    parts = CheckId.parse(check_id)
    if (parts.subject, parts.law) == (subject.name, programs.GENERATED.name):
        return programs.ProgramCheck(subject, programs.GENERATED, parts.target)
    return next((check for check in checks(subject) if check.id == check_id), None)
