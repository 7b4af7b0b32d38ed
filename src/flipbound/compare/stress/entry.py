"""The one way into `stress`, for Python and for the command: every learner on every tampered copy of the rows."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from flipbound._audit.estimator.examples import ModelInput
from flipbound.compare.holdout import hold_out, refitter_of, split
from flipbound.compare.stress.attacks import ALL_ATTACKS, ONE_ROW
from flipbound.compare.stress.bench import StressBench
from flipbound.compare.stress.learners import BY_DEFAULT, LEARNERS, TWO_CLASSES
from flipbound.compare.stress.results import Stress, StressOutcome
from flipbound.data.dataset import Dataset
from flipbound.errors import InputError, listing
from flipbound.runs.settings import Settings
from flipbound.runs.workers import workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.progress import Progress, silently
from flipbound.utils.storage import by_content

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
        """List the clean rows first, then each attack with each of its budgets."""
        cases = [("none", 0.0)]
        for attack in self.attacks:
            budgets = [0.0] if attack in ONE_ROW else sorted(set(self.budgets))
            cases += [(attack, float(budget)) for budget in budgets]
        return cases


OwnLearners = Mapping[str, tuple[Any, ModelInput]]  # by name: a user's estimator, and the rows as it takes them


def run_stress(
    data: Dataset, own: OwnLearners, options: StressOptions, settings: Settings, progress: Progress = silently
) -> Stress:
    """``data.targets`` are the test rows, and ``data.desired`` their classes."""
    learners = options.learners_for(len(data.classes))
    if not own and not len(learners):
        raise InputError("There is nothing to test. Name a learner, or give your own estimator.")
    data = replace(data, X=by_content(data.X))
    if not data.target_ids:
        kept, held = split(data.y, settings.seed)
        data = hold_out(data, kept, held)
        own = {name: (estimator, hold_out(rows, kept, held)) for name, (estimator, rows) in own.items()}
    bench = StressBench(data, {name: refitter_of(*pair, settings.seed) for name, pair in own.items()}, settings)
    calls = [
        partial(bench.outcome, learner, attack, budget, trial)
        for learner in (*own, *learners)
        for attack, budget in options.cases()
        for trial in range(1 if attack == "none" else options.trials)
    ]
    deadline, found = Deadline(), {}
    with warnings.catch_warnings(), workers(settings.threads, deadline) as pool:
        warnings.simplefilter("ignore")  # a solver that the attack has thrown is what is being measured
        for index, outcome in pool.finished(calls):
            found[index] = outcome
            progress("Fits", len(found), len(calls))
    return Stress(_worst_trials(found[index] for index in sorted(found)), deadline.interrupted.is_set())


def _worst_trials(outcomes: Iterable[StressOutcome]) -> list[StressOutcome]:
    """Keep the worst trial of each learner, attack and budget. A fit that failed is worse than any V."""
    trials: dict[tuple[str, str, float], list[StressOutcome]] = {}
    for outcome in outcomes:
        trials.setdefault((outcome.learner, outcome.attack, outcome.budget), []).append(outcome)
    return [max(group, key=lambda outcome: np.nan_to_num(outcome.V, nan=2)) for group in trials.values()]
