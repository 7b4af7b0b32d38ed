"""From a plane that nearly minimises the logistic objective to the exact minimiser's score."""

import numpy as np
from scipy.special import expit

from .metric import FULL_COLUMNS, Metric
from .objective import SLACK, Goal, Objective

CELLS_AT_ONCE = 1 << 21  # planes x rows


def gradients(
    objective: Objective, labels: np.ndarray, planes: np.ndarray, scores: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The objective's gradient at each plane, and a bound on its error, cell by cell."""
    misfit, pull = expit(-labels * scores), objective.penalty * planes
    # Moving a score by e changes a misfit by at most the factor exp(e).
    doubt = (objective.weights * misfit * (objective.rounding + np.expm1(errors))) @ objective.sizes
    return pull - (objective.weights * labels * misfit) @ objective.X, doubt + objective.rounding * np.abs(pull)


def verdicts(
    objective: Objective, goal: Goal, sets: list[np.ndarray], planes: np.ndarray, margin: float = 0.0
) -> np.ndarray:
    """For each set of flips: +1 if it provably tips the target, -1 if it stays ``margin`` short, and else 0."""
    found, step = np.zeros(len(sets), np.int8), max(1, CELLS_AT_ONCE // len(objective.y))
    for start in range(0, len(sets), step):
        part = slice(start, start + step)
        found[part] = _verdicts(objective, goal, objective.flipped(sets[part]), planes[part], margin)
    return found


def _verdicts(objective: Objective, goal: Goal, labels: np.ndarray, planes: np.ndarray, margin: float) -> np.ndarray:
    scores, errors = objective.scores(planes)
    gradient, doubt = gradients(objective, labels, planes, scores, errors)
    # While no score moves by more than 1, the objective curves at least this much around every plane.
    furthest = (np.abs(scores) + errors).max(axis=0) + 1
    curvature = objective.weights * expit(furthest) * expit(-furthest) * (1 - SLACK)
    lead = planes @ goal.t - goal.bar
    lead_doubt = objective.rounding * (np.abs(planes) @ np.abs(goal.t) + abs(goal.bar))
    found = np.zeros(len(planes), np.int8)
    for build in (Metric.diagonal, Metric.full)[: 1 + (objective.X.shape[1] <= FULL_COLUMNS)]:
        if found.all() or (metric := build(objective, curvature)) is None:
            continue
        distance = metric.norms(gradient, doubt)
        inside = distance * (objective.sizes @ metric.lengths).max() < 1 - SLACK
        width = (distance * metric.norms(goal.t) + lead_doubt) * (1 + SLACK)
        found[inside & (lead > width)] = 1
        found[inside & (lead + margin < -width)] = -1
    return found
