"""A law on one op: its cases, and how they shrink and run on the control."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import jax

from hilaws import draws, planning, shapes
from hilaws.cases import Case
from hilaws.control import Style
from hilaws.options import Options
from hilaws.outline import Outline, outline
from hilaws.registry import Check, about
from hilaws.subject import FEATURES, Op
from hilaws.trial import Trial
from hilaws.twins import styles_for, twin_of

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

    def styles(self, trial: Trial) -> list[Style]:
        return styles_for(lambda: jax.tree.leaves(trial.call.types)) if self.is_generic else []

    def restated(self, trial: Trial, style: Style | None) -> Iterator[tuple[Check, Case]]:
        if self.is_generic:
            subject, op = twin_of(trial.call, style)
            yield OpCheck(subject, self.law, op), replace(trial.case, values={})

    def evidence_of(self, trial: Trial) -> str:
        if "grad" in trial.variant.get("modes", ()):  # a second derivative takes the first
            return about(self.subject, "grad", self.op)
        if self.law.judges:
            return about(self.subject, self.law.judges, self.op)
        return f"{self.law.name} of {self.op.name}"

    def features(self, trial: Trial) -> list[str]:
        if 0 in trial.case.sizes.values():
            return ["empty"]
        words = [word for word in self.law.needs if word in FEATURES]
        return words or [word for word in [self.law.family] if word in FEATURES]
