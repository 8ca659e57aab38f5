"""Laws, and the checks that they make for a subject."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Any, Literal

from hilaws.cases import Case
from hilaws.errors import SetupError
from hilaws.options import Options
from hilaws.outline import Outline
from hilaws.results import FAMILIES
from hilaws.subject import Subject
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
    over: Literal["ops", "refusals", "goldens", "programs"] = "ops"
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
class Check(ABC):
    """A law, applied to one op or program of a subject."""

    subject: Subject
    law: Law

    @property
    def id(self) -> str:
        return f"{self.subject.name}/{self.law.name}/{self.target}"

    @property
    @abstractmethod
    def target(self) -> str: ...

    @property
    @abstractmethod
    def undeclared(self) -> str | None:
        """Why the check can't run on this subject, if it can't."""

    @abstractmethod
    def cases(self, options: Options) -> list[Case]: ...

    @abstractmethod
    def trial(self, case: Case) -> Trial: ...

    @abstractmethod
    def fits(self, case: Case) -> bool:
        """Whether the check, as it is declared now, could be given `case`."""

    @abstractmethod
    def shrink(self, case: Case, fails: Callable[[Case], bool]) -> Case: ...

    @abstractmethod
    def controls(self, trial: Trial) -> Iterator[tuple["Check", Case]]:
        """The same program on the control type, in each style that is worth a try."""

    def may_be_undefined(self, trial: Trial) -> str | None:
        """Why JAX might fail on this program for any type, even with a silent wrong answer."""
        return None

    def on_plain_arrays(self, trial: Trial) -> Iterator[tuple["Check", Case]]:
        """The same program without hi values, if it might make no sense even so."""
        return iter(())


def selects(pattern: str, check_id: str) -> bool:
    """Whether a family, law, `law/op` or whole id, with wildcards, names this check."""
    _, name, op = check_id.split("/")
    family, short = name.split(".", 1)
    forms = (check_id, family, name, short, f"{name}/{op}", f"{short}/{op}")
    return any(fnmatchcase(form, pattern) for form in forms)
