"""Laws, and the checks that they make for a subject."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Any, Literal

from hilaws.errors import SetupError
from hilaws.outline import Outline, outline
from hilaws.results import FAMILIES
from hilaws.subject import Op, Subject
from hilaws.trial import Trial

Variants = list[dict[str, Any]]
LAWS: list["Law"] = []


@dataclass(frozen=True)
class Law:
    family: str
    body: Callable[[Trial], None]
    _: KW_ONLY
    hook: str = "expand"  # where to look first when it fails
    needs: Sequence[str] = ()
    # The forms that the law takes for an op. With none, it doesn't apply to the op.
    variants: Callable[[Outline], Variants] = lambda op: [{}]
    # How much of the space of variants, static parameters and shapes a plan covers.
    effort: Literal["light", "standard", "thorough"] = "standard"
    shapes: Sequence[str] = ("distinct", "square", "ones", "large", "thin")
    values: Literal["ordinary", "tame", "edges"] = "ordinary"
    eager: bool = True  # whether one more case runs without jit
    over: Literal["ops", "refusals", "goldens"] = "ops"
    ops: Sequence[str] | None = None  # by name; all of them by default
    foundation: bool = False  # when it fails, other failures probably follow from that

    @property
    def name(self) -> str:
        return f"{self.family}.{self.body.__name__}"

    @property
    def claim(self) -> str:
        return (self.body.__doc__ or self.body.__name__).strip().splitlines()[0]


def law(family: str, into: list[Law] = LAWS, **options: Any) -> Callable[[Any], Any]:
    """A decorator that registers a law."""
    if family not in FAMILIES:
        raise SetupError(f"{family!r} is not one of the families {', '.join(FAMILIES)}")

    def register(body: Callable[[Trial], None]) -> Callable[[Trial], None]:
        new = Law(family, body, **options)
        if any(old.name == new.name for old in (into if into is LAWS else into + generic_laws())):
            raise SetupError(f"there is a law named {new.name} already")
        into.append(new)
        return body

    return register


def generic_laws() -> list[Law]:
    for family in FAMILIES:
        import_module(f"hilaws.laws.{family}")
    return list(LAWS)


@dataclass(frozen=True)
class Check:
    subject: Subject
    law: Law
    op: Op

    @property
    def id(self) -> str:
        return f"{self.subject.name}/{self.law.name}/{self.op.name}"

    def outlines(self) -> list[Outline]:
        """The op at each rank that its `...` may take, the most telling first."""
        first = outline(self.subject, self.op, 1)
        ranks = (1, 0, 2) if "...0" in first.dims else (0,)
        return [outline(self.subject, self.op, rank) for rank in ranks]

    @property
    def undeclared(self) -> str | None:
        family = [self.law.family] * (self.law.over == "ops")
        return self.outlines()[0].lacks(*family, *self.law.needs)


def selects(pattern: str, check_id: str) -> bool:
    """Whether a family, law, `law/op` or whole id, with wildcards, names this check."""
    _, name, op = check_id.split("/")
    family, short = name.split(".", 1)
    forms = (check_id, family, name, short, f"{name}/{op}", f"{short}/{op}")
    return any(fnmatchcase(form, pattern) for form in forms)


def checks(subject: Subject) -> Iterator[Check]:
    """The subject's checks, cheap families first."""
    for one in sorted(generic_laws() + subject.laws, key=lambda x: FAMILIES.index(x.family)):
        ops = getattr(subject, one.over)
        if unknown := set(one.ops or ()) - {op.name for op in ops}:
            raise SetupError(f"{one.name} is for {min(unknown)!r}, which {subject.name} lacks")
        for check in (Check(subject, one, op) for op in ops if op.name in (one.ops or [op.name])):
            if check.undeclared or any(map(one.variants, check.outlines())):
                yield check
