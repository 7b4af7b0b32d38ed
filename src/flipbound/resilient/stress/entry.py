"""The one way into `stress`, for Python and for the command: every learner on every tampered copy of the rows."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from flipbound._audit.estimator.examples import Examples
from flipbound.data.dataset import Dataset
from flipbound.errors import InputError
from flipbound.resilient.holdout import hold_out, split
from flipbound.resilient.own import refitter_of
from flipbound.resilient.stress.bench import StressBench
from flipbound.resilient.stress.options import StressOptions
from flipbound.resilient.stress.results import Stress, StressOutcome
from flipbound.runs.run import Progress, silently
from flipbound.runs.settings import Settings
from flipbound.runs.workers import workers
from flipbound.utils.deadline import Deadline
from flipbound.utils.storage import by_content

OwnLearners = Mapping[str, tuple[Any, Examples]]  # by name: a user's estimator, and the rows as it takes them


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
    """One for each learner, attack and budget. A fit that failed is worse than any V."""
    trials: dict[tuple[str, str, float], list[StressOutcome]] = {}
    for outcome in outcomes:
        trials.setdefault((outcome.learner, outcome.attack, outcome.budget), []).append(outcome)
    return [max(group, key=lambda outcome: np.nan_to_num(outcome.V, nan=2)) for group in trials.values()]
