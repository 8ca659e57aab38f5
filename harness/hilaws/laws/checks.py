"""A check: a law, applied to one op or program of a subject."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from hilaws.declare import shapes
from hilaws.declare.law import FEATURES, CheckId, Data, Law, Variant, from_data, to_data
from hilaws.declare.operands import Hi
from hilaws.declare.resolving import ResolvedOp, at_each_rank, resolve_at
from hilaws.declare.subject import Op, Subject
from hilaws.errors import tried
from hilaws.execute.calls import call_for, call_of
from hilaws.execute.graphs import alone
from hilaws.generate import planning, sizing
from hilaws.generate.cases import Case, Profile
from hilaws.generate.draws import FIXED
from hilaws.generate.shrinking import smaller_sizes
from hilaws.laws.base_trial import BaseTrial
from hilaws.laws.trial import Trial


@dataclass(frozen=True)
class Check(ABC):
    subject: Subject
    law: Law
    target: str

    @property
    def id(self) -> str:
        return str(CheckId(self.subject.name, self.law.family, self.law.title, self.target))

    @property
    def is_generic(self) -> bool:
        """Whether the law and its target make sense for another type, such as the control."""
        return not self.law.own and self.law.over in ("ops", "programs")

    @property
    @abstractmethod
    def undeclared(self) -> str | None:
        """Why the check can't run on this subject, if it can't."""

    @abstractmethod
    def cases(self, profile: Profile, seed: int) -> list[Case]: ...

    @abstractmethod
    def trial(self, case: Case) -> BaseTrial: ...

    @abstractmethod
    def fits(self, case: Case) -> bool:
        """Whether the check, as it is declared now, could be given `case`."""

    @abstractmethod
    def simpler(self, case: Case) -> Iterator[Case]:
        """The cases that fit, and are a step simpler in anything but their values."""

    @abstractmethod
    def evidence(self, case: Case) -> str:
        """What a failure here shows to be wrong. Failures that show the same have one cause."""

    @abstractmethod
    def features(self, case: Case) -> list[str]:
        """The words of `unsupported` under which this case wouldn't run."""

    def about(self, judged: str, op: Op) -> str:
        """Evidence on an op's `value`, `grad` or `jvp`. Make's and the view's have one program."""
        same = self.subject.maker(Hi()) if self.subject.make and op.fn == self.subject.view else op
        return f"{judged} of {same.name}"


@dataclass(frozen=True)
class OpCheck(Check):
    op: Op

    @property
    def applies(self) -> bool:
        if self.undeclared and not self.subject.given:
            return True
        return any(map(self.law.variants, at_each_rank(self.subject, self.op)))

    @property
    def undeclared(self) -> str | None:
        needs = [self.law.family, *self.law.needs] if self.law.over == "ops" else self.law.needs
        return at_each_rank(self.subject, self.op)[0].lacks(*needs)

    def cases(self, profile: Profile, seed: int) -> list[Case]:
        ranks = at_each_rank(self.subject, self.op)
        contracted = _contracted(ranks[0]) if "long" in self.law.shapes and ranks[0].dims else []
        return planning.plan(self.id, self.law, ranks, profile, seed, contracted)

    def _resolved(self, case: Case) -> ResolvedOp:
        return resolve_at(self.subject, self.op, case.sizes)

    def trial(self, case: Case) -> Trial:
        return Trial(self.law, case, alone(call_for(self._resolved(case), case)))

    def fits(self, case: Case) -> bool:
        op = self._resolved(case)
        if not any(_is(case.variant, variant) for variant in self.law.variants(op)):
            return False
        form = self.law.acted_on(case.variant)
        return (
            case.sizes.keys() == {*op.dims, *shapes.batch(form.batch)}
            and all(size % form.pieces(dim) == 0 for dim, size in case.sizes.items())
            and op.takes(case.sizes, case.choices)
            and op.admits({d: n // form.pieces(d) for d, n in case.sizes.items()}, case.choices)
        )

    def simpler(self, case: Case) -> Iterator[Case]:
        if self.law.over == "ops":  # equal sizes could make a refused call legal
            yield from smaller_sizes(case, self.fits)

    def evidence(self, case: Case) -> str:
        if judged := self.law.judges(case.variant):
            return self.about(judged, self.op)
        return f"{self.law.name} of {self.op.name}"

    def features(self, case: Case) -> list[str]:
        if 0 in case.sizes.values():
            return ["empty"]
        words = [word for word in self.law.needs if word in FEATURES]
        return words or [word for word in [self.law.family] if word in FEATURES]


@lru_cache(maxsize=256)
def _contracted(op: ResolvedOp) -> list[str]:
    choices = planning.choices_for(op)[0]
    sizes = sizing.sizes_for(sizing.Row(op, choices, "distinct"), FIXED) or {}
    return tried(lambda: call_of(op, tuple(sizes.items()), choices).contracted()) or []


def _is(data: Data, variant: Variant | Data) -> bool:
    if not isinstance(variant, Variant):
        return data == to_data(variant)
    return tried(lambda: from_data(data, type(variant))) == variant
