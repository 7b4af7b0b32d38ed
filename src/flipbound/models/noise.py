"""How far the user's solver stops from the exact minimiser, measured on each target."""

from collections.abc import Callable

import numpy as np

from ..evidence.model.check import Question
from ..solvers.deadline import Deadline
from .refit import Fit, Refit

SAFETY = 3.0  # times the largest error seen
PROBES = (0, 1, 3)  # random flips in each trial fit


def solver_noise(
    question: Question, clean: Fit, refit: Refit, exact: Callable[[np.ndarray], np.ndarray], seed: int,
    deadline: Deadline,
) -> np.ndarray:  # fmt: skip
    """The margin that a lower bound keeps for each target. ``exact`` gives the minimiser for labels of ±1.

    The trials are fits of the whole pipeline, so this would also expose an objective that is not the model's.
    """
    objective, rng = question.objective, np.random.default_rng(seed)
    flippable, d = np.flatnonzero(question.flippable), question.X.shape[1]
    noise = np.zeros(len(question.desired))
    for count in PROBES:
        y = question.y.copy()
        y[rng.permutation(flippable)[:count]] ^= 1
        if deadline.passed:
            return noise + np.inf
        if (fit := refit(y) if count else clean) is None:
            continue
        plane = exact(2.0 * y - 1)
        on_rows = np.diff(fit.training_scores())[:, 0] - objective.X @ plane
        on_targets = np.diff(fit.read(range(len(noise))).scores)[:, 0] - question.targets @ plane[:d] - plane[d:].sum()
        noise = np.maximum(noise, np.maximum(np.abs(on_targets), np.sqrt(np.mean(on_rows**2))))
    return SAFETY * np.where(np.isnan(noise), np.inf, noise) + 1e-12
