"""Laws, and the checks that they make for a subject."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Any, Literal

from hilaws.cases import Case
from hilaws.control import Style
from hilaws.errors import SetupError
from hilaws.operands import Hi
from hilaws.options import Options
from hilaws.outline import Outline
from hilaws.results import FAMILIES
from hilaws.subject import FEATURES, Op, Subject
from hilaws.trial import Trial

Variants = list[dict[str, Any]]
LAWS: list["Law"] = []
EFFORTS = ("light", "standard", "thorough")
_CHOICES = {
    "values": ("ordinary", "tame", "edges"),
    "effort": EFFORTS,
    "over": ("ops", "refusals", "goldens", "programs"),
    "needs": (*FEATURES, "conditions"),
    "shapes": ("distinct", "square", "ones", "large", "thin", "empty"),
}


@dataclass(frozen=True)
class Law:
    family: str
    body: Callable[[Trial], object]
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
    foundation: bool = False  # others rest on it, so it is run and reported before them
    judges: str = ""  # `value`, `grad` or `jvp`, if it holds just that to the model

    def __post_init__(self) -> None:
        if not inspect.isfunction(self.body):
            raise SetupError(f"a law is a function of a trial, not {self.body!r}")
        for option in ("needs", "shapes", "ops"):
            if isinstance(words := getattr(self, option), str):
                object.__setattr__(self, option, words.split())
        given: dict[str, Sequence[str]] = {
            "values": [self.values],
            "effort": [self.effort],
            "over": [self.over],
        }
        for option, words in (given | {"needs": self.needs, "shapes": self.shapes}).items():
            if unknown := [word for word in words if word not in _CHOICES[option]]:
                raise SetupError(
                    f"{self.name} has {option}={unknown[0]!r}, "
                    f"but the choices are {', '.join(_CHOICES[option])}"
                )
        if not callable(self.variants):
            raise SetupError(f"variants= of {self.name} must be a function of the op")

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
    if unknown := options.keys() - {field.name for field in fields(Law)}:
        raise SetupError(f"a law has no option {min(unknown)!r}")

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
    def is_generic(self) -> bool:
        """Whether the law and its target make sense for another type, such as the control."""
        return self.law in LAWS and self.law.over in ("ops", "programs")

    @property
    def runs_own_claims(self) -> bool:
        """Whether the verdict rests on assertions that the subject's author wrote."""
        return self.law not in LAWS or "conditions" in self.law.needs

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
    def styles(self, trial: Trial) -> list[Style]:
        """The styles of the control that are worth a try in this type's place."""

    @abstractmethod
    def restated(self, trial: Trial, style: Style | None) -> Iterator[tuple["Check", Case]]:
        """The same program on the control in this style, or with none, on plain arrays."""

    @abstractmethod
    def evidence_of(self, trial: Trial) -> str:
        """What a failure here shows to be wrong. Failures that show the same have one cause."""

    @abstractmethod
    def features(self, trial: Trial) -> list[str]:
        """The words of `unsupported` under which this case wouldn't run."""

    def untransformed(self, case: Case) -> Case | None:
        """For a generated program, its ops alone."""
        return None

    def may_be_undefined(self, trial: Trial) -> str | None:
        """Why JAX might fail on this program for any type, even with a silent wrong answer."""
        return None


def about(subject: Subject, judged: str, op: Op) -> str:
    """Evidence on an op's `value`, `grad` or `jvp`. Make's and the view's are of one program."""
    if op.fn == subject.view:
        op = subject.maker(Hi())
    return f"{judged} of {op.name}"


def selects(pattern: str, check_id: str) -> bool:
    """Whether a family, law, `law/op` or whole id, with wildcards, names this check."""
    _, name, op = check_id.split("/")
    family, short = name.split(".", 1)
    forms = (check_id, family, name, short, f"{name}/{op}", f"{short}/{op}")
    return any(fnmatchcase(form, pattern) for form in forms)
