"""A law on one op: its cases, and how they shrink and run on the control."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from hilaws import draws, planning, shapes
from hilaws.cases import Case
from hilaws.options import Options
from hilaws.outline import Outline, outline
from hilaws.registry import LAWS, Check
from hilaws.subject import Op
from hilaws.trial import Trial
from hilaws.twins import twins

SHRINK_ATTEMPTS = 16


@dataclass(frozen=True)
class OpCheck(Check):
    op: Op

    @property
    def target(self) -> str:
        return self.op.name

    def outlines(self) -> list[Outline]:
        """The op at each rank that its `...` may take, the most telling first."""
        ranks = (1, 0, 2) if "...0" in outline(self.subject, self.op, 1).dims else (0,)
        return [outline(self.subject, self.op, rank) for rank in ranks]

    @property
    def applies(self) -> bool:
        return bool(self.undeclared) or any(map(self.law.variants, self.outlines()))

    @property
    def undeclared(self) -> str | None:
        family = [self.law.family] * (self.law.over == "ops")
        return self.outlines()[0].lacks(*family, *self.law.needs)

    def cases(self, options: Options) -> list[Case]:
        return planning.plan(self, self.outlines(), options.profile, options.seed)

    def trial(self, case: Case) -> Trial:
        op = outline(self.subject, self.op, shapes.rank_of(case.sizes))
        return Trial(op, case, self.law.values)

    def fits(self, case: Case) -> bool:
        op = outline(self.subject, self.op, shapes.rank_of(case.sizes))
        return (
            case.variant in self.law.variants(op)
            and case.sizes.keys() == {*op.dims, *shapes.batch(case.variant.get("batch", 0))}
            and all(size % case.pieces(dim) == 0 for dim, size in case.sizes.items())
            and op.takes(case.sizes, case.choices)
            and op.admits({d: n // case.pieces(d) for d, n in case.sizes.items()}, case.choices)
        )

    def shrink(self, case: Case, fails: Callable[[Case], bool]) -> Case:
        if self.law.over != "ops":  # equal sizes could make a refused call legal
            return case
        return draws.shrink(case, self.fits, fails, SHRINK_ATTEMPTS)

    def controls(self, trial: Trial) -> Iterator[tuple[Check, Case]]:
        if self.law in LAWS and self.law.over == "ops":  # a type's own law needs that type
            for subject, op in twins(trial.call):
                yield OpCheck(subject, self.law, op), replace(trial.case, values={})
