"""From a hyperplane that nearly minimises an objective to the side that its true minimiser is on.

A small gradient means that the minimiser is near, as long as the objective curves enough on the way. This decides
single sets of changes. See "One set of changes" in docs/reference/audit-evidence.md.
"""

from collections.abc import Sequence

import numpy as np

from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.metric import FULL_COLUMNS, Metric
from flipbound.evidence.audit.objective import SLACK, Labelling, Objective
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.threats import Removal
from flipbound.evidence.audit.tolerance import Tolerance

CELLS_AT_ONCE = 1 << 21  # hyperplanes x rows
TIPS, UNDECIDED, STAYS = 1, 0, -1


def verdicts(
    problem: ConvexProblem,
    halfspace: Halfspace,
    sets: Sequence[np.ndarray],
    hyperplanes: np.ndarray,
    tol_multiple: float,
) -> np.ndarray:
    """Judge each set of changes: TIPS or STAYS if every covered fit is shown to do so, and else UNDECIDED."""
    objective, tolerance = problem.objective, problem.tolerance(tol_multiple)
    found, step = np.zeros(len(sets), np.int8), max(1, CELLS_AT_ONCE // len(objective.y))
    # Sets that are decided together share the least curvature, which has none of the rows that one of them removes.
    if isinstance(problem.threat, Removal):
        step = min(step, max(1, len(objective.y) // (4 * max([1, *map(len, sets)]))))
    if tolerance.label_noise:  # not needed for soundness, but stored certificates rely on each fit's own Hessian
        step = 1
    if objective.standardised and objective.l1_penalty.any():  # a labelling does not follow the L1 penalty's scale
        return found
    for start in range(0, len(sets), step):
        part = slice(start, start + step)
        labelling, k = problem.threat.applied(objective, sets[part]), max(map(problem.threat.count, sets[part]))
        found[part] = _verdicts(objective, halfspace, labelling, hyperplanes[part], tolerance, k)
    return found


def _verdicts(
    objective: Objective,
    halfspace: Halfspace,
    labelling: Labelling,
    hyperplanes: np.ndarray,
    tolerance: Tolerance,
    k: int,
) -> np.ndarray:
    scores, score_errors = objective.scores(hyperplanes)
    gradients, gradient_errors = objective.gradients(labelling, hyperplanes, scores, score_errors)
    # While no score moves by more than 1, the objective curves at least this much around every hyperplane.
    low, high = (scores - score_errors).min(axis=0) - 1, (scores + score_errors).max(axis=0) + 1
    curvature = labelling.weights * objective.loss.least_curvature(labelling.labels, low, high)
    curvature = curvature.min(axis=0)  # the slack on `near` and on the widths covers its rounding

    objective = objective.with_penalty(labelling.penalty.min(axis=0))

    normal, threshold = halfspace.normal, halfspace.threshold
    leads = hyperplanes @ normal - threshold
    lead_errors = objective.rounding * (np.abs(hyperplanes) @ np.abs(normal) + abs(threshold))
    lead_errors += tolerance.prediction_error(halfspace)
    found = np.full(len(hyperplanes), UNDECIDED, np.int8)
    builders = [Metric.diagonal, Metric.full] if objective.X.shape[1] <= FULL_COLUMNS else [Metric.diagonal]
    for build in builders:  # the cheaper one often suffices
        if (found != UNDECIDED).all() or (metric := build(objective, curvature)) is None:
            continue
        distances = metric.norms(gradients, gradient_errors) + tolerance.norm(metric, k)
        longest_row = (objective.magnitudes @ metric.lengths).max()
        if distances.max() * longest_row >= 1 - SLACK:
            longest_row = metric.norms(objective.X).max()
        near = distances * longest_row < 1 - SLACK
        widths = (distances * metric.norms(normal) + lead_errors) * (1 + SLACK)
        found[near & (leads > widths)] = TIPS
        found[near & (leads < -widths)] = STAYS
    return found
