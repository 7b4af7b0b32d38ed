"""Which learners meet which attacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from flipbound.errors import InputError, listing
from flipbound.resilient.stress.attacks import ONE_ROW
from flipbound.resilient.stress.classes import ALL_ATTACKS
from flipbound.resilient.stress.learners import BY_DEFAULT, LEARNERS, TWO_CLASSES

BUDGETS = (0.05, 0.15, 0.3, 0.45)


@dataclass(frozen=True)
class StressOptions:
    learners: Sequence[str] | None = None
    attacks: Sequence[str] = ALL_ATTACKS
    budgets: Sequence[float] = BUDGETS
    trials: int = 1

    def __post_init__(self) -> None:
        learners = () if self.learners is None else self.learners
        for kind, given, known in (("learner", learners, LEARNERS), ("attack", self.attacks, ALL_ATTACKS)):
            if unknown := [name for name in given if name not in known]:
                raise InputError(f"There is no {kind} {listing(unknown)}. Give a list out of {listing(known)}.")
        if not len(self.budgets) or not all(isinstance(b, Real) and 0 <= float(b) < 1 for b in self.budgets):
            raise InputError(f"The budgets are {listing(self.budgets)}. Give shares of each class, from 0 to under 1.")
        if not isinstance(self.trials, Integral) or self.trials < 1:
            raise InputError(f"The number of trials is {self.trials!r}. Give 1 or more.")

    def learners_for(self, n_classes: int) -> Sequence[str]:
        if self.learners is None:
            return [name for name in BY_DEFAULT if n_classes == 2 or name not in TWO_CLASSES]
        if n_classes > 2 and (unfit := [name for name in self.learners if name in TWO_CLASSES]):
            raise InputError(f"There are {n_classes:,} classes, too many for {listing(unfit)}. Choose other learners.")
        return self.learners

    def cases(self) -> list[tuple[str, float]]:
        """Each attack with each of its budgets, after the clean rows."""
        cases = [("none", 0.0)]
        for attack in self.attacks:
            budgets = [0.0] if attack in ONE_ROW else sorted(set(self.budgets))
            cases += [(attack, float(budget)) for budget in budgets]
        return cases
