"""Schedule the searches for witnesses: once without a target, then for batches of targets.

The best hyperplane without a target gets the longest search, since every target's search starts from it. Each
search anneals, and then polishes the result. See docs/reference/methods.md, "`bounds`: upper bounds".
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.effort import NARROW_GAP, BoundsEffort
from flipbound._bounds.upper.anneal import CoolingSchedule, anneal
from flipbound._bounds.upper.polish import polish
from flipbound.evidence.bounds.bundle import Bundle, Witness
from flipbound.evidence.bounds.pooling import best_witnesses, constant_witnesses
from flipbound.evidence.bounds.problem import Targets
from flipbound.utils.matrices import dense

# How many times further the smoothed loss reaches on the wrong side than on the right.
SKEWS = np.array([0.35, 0.5, 0.7, 1, 2, 4, 8, 16])
COLD_START = partial(CoolingSchedule, 0.7, 0.003, pace=0.03)
REHEAT = partial(CoolingSchedule, 0.05, 0.002, pace=0.1)
SCATTER = partial(CoolingSchedule, 0.25, 0.002, pace=0.1)  # hot enough to leave the start's basin
DASH = partial(CoolingSchedule, 0.05, 0.001, pace=0.2)  # goes as far as a reheat in half the steps
OFF_CENTRE = 0.381966011  # of the gap between two rows: on a grid, its middle is just where a target lies
MOST_TRIES = 8
TALL = 1000  # rows for each dimension. So many make the count of errors smooth, and half the steps do as well
LEAST_WALK = 1 / 8  # of the budget. A walk saves a few errors, most of them early, so a wide gap gets a short one
PILOTS = 4  # training rows that stand in for targets while the skews are ranked


def _anneal_all(
    context: Context, start: np.ndarray, schedule: CoolingSchedule, targets: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """One hyperplane for each skew and target, in two halves that may run at once."""
    space, n = context.space, 1 if targets is None else len(targets)

    def with_skews(skews: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = np.tile(start, (len(skews) * n, 1))
        repeated = None if targets is None else np.tile(targets, (len(skews), 1))
        return anneal(space.rows, space.copies, starts, repeated, skews.repeat(n), schedule, context.deadline)

    return context.gather([partial(with_skews, half) for half in np.split(SKEWS, 2)])


def best_hyperplane(context: Context, effort: BoundsEffort) -> tuple[Witness, np.ndarray]:
    """The hyperplane with the fewest errors found, and the annealed direction that led to it."""
    space, deadline = context.space, context.deadline
    best = min(constant_witnesses(context.problem), key=lambda witness: witness.errors)
    direction, errors = space.copies @ space.rows + 1e-3 * context.rng().standard_normal(space.rank), np.inf
    for schedule in [COLD_START(effort.base_steps)] + [REHEAT(effort.target_steps)] * effort.reheats:
        if errors == 0 or (deadline.passed and errors < np.inf):
            break
        for found, counts in _anneal_all(context, direction, schedule):
            if counts.min() < errors:
                direction, errors = found[counts.argmin()], counts.min()
    walks = [
        partial(polish, space, direction, None, 0, 2 * effort.walk_cells, context.part(i).rng(), deadline)
        for i in range(2)
    ]
    return context.better(
        best, [space.hyperplane(d, None) for d in [direction, *context.gather(walks)]], None
    ), direction


def search_base(context: Context, effort: BoundsEffort) -> Bundle:
    """The best hyperplane without a target, first; then shifted copies. The hints rank the skews for targets."""
    best, direction = best_hyperplane(context, effort)
    skews = _ranked_skews(context, effort, direction)
    witnesses = (best, *context.witnesses(_shifted(context, best.hyperplane)))
    return Bundle(witnesses, complete=not context.deadline.passed, hints=tuple(skews.tolist()))


def _ranked_skews(context: Context, effort: BoundsEffort, direction: np.ndarray) -> np.ndarray:
    """Best first, by what it costs each to give a few training rows the other class. Out of time, from 1 upwards."""
    rows = context.space.rows
    order = np.argsort(rows @ direction.astype(np.float32))
    pilots = order[(np.linspace(0.3, 0.8, PILOTS) * len(order)).astype(int)]
    schedule = REHEAT(effort.target_steps // 2)
    halves = [] if context.deadline.passed else _anneal_all(context, direction, schedule, -dense(rows[pilots]))
    if len(halves) < 2:
        return np.roll(SKEWS, -3)
    costs = np.concatenate([errors for _, errors in halves]).reshape(-1, PILOTS).sum(axis=1)
    return SKEWS[np.argsort(costs, kind="stable")]


def _shifted(context: Context, hyperplane: np.ndarray) -> list[np.ndarray]:
    """Parallel hyperplanes past 1, 2, 4, ... rows each way: some bound for targets that a run never reaches."""
    scores = np.unique(context.problem.X @ hyperplane[:-1] + hyperplane[-1])
    crossed = 2 ** np.arange(int(np.log2(len(scores))) + 1)
    cuts = np.searchsorted(scores, 0) + np.append(crossed, -crossed)
    cuts = cuts[(cuts > 0) & (cuts < len(scores))]
    return [
        np.append(hyperplane[:-1], hyperplane[-1] - scores[i] + OFF_CENTRE * (scores[i] - scores[i - 1])) for i in cuts
    ]


def search_targets(
    context: Context,
    effort: BoundsEffort,
    targets: Targets,
    known: Sequence[Witness],
    skews: Sequence[float],
    lower_bound: int,
) -> list[Witness]:
    """A witness for each target, starting from the best known one. None can have under ``lower_bound`` errors."""
    space, deadline = context.space, context.deadline
    base = min(known, key=lambda witness: witness.errors)
    best = best_witnesses(context.problem, targets, known)
    for i in range(len(targets)):
        if best[i].errors > base.errors and not deadline.passed:
            best[i] = context.better(best[i], [space.shortcut(base.hyperplane, targets[i])], targets[i])

    # A target that costs no more than the base hyperplane could gain only by beating that hyperplane's longer search.
    waiting = [i for i in range(len(targets)) if best[i].errors > base.errors]
    if not waiting or deadline.passed:
        return best
    vectors = np.array([space.embed(targets[i]) for i in waiting])
    annealed = _anneal_for_targets(context, effort, space.direction(base.hyperplane), vectors, skews)
    hyperplanes = []
    for j, i in enumerate(waiting):
        direction, errors = annealed[j]
        share = (NARROW_GAP / max(errors - lower_bound, NARROW_GAP)) ** 0.5
        if cells := effort.walk_cells * max(share, LEAST_WALK):
            direction = polish(space, direction, vectors[j], lower_bound, cells, context.part(i).rng(), deadline)
        hyperplanes.append(space.hyperplane(direction, targets[i]))
    return best_witnesses(context.problem, targets, [*best, *context.witnesses(hyperplanes)])


def _anneal_for_targets(
    context: Context, effort: BoundsEffort, start: np.ndarray, targets: np.ndarray, skews: Sequence[float]
) -> list[tuple[np.ndarray, float]]:
    """For each target's unit row, the best direction and its errors. Half the tries stay near the start."""
    space = context.space
    tries = int(np.clip(effort.anneal_cells // space.rows.size, 1, 2 * MOST_TRIES))
    is_tall = len(space.copies) > TALL * space.rank
    steps, near = (effort.target_steps // 2, DASH) if is_tall else (effort.target_steps, REHEAT)
    found, counts = [], []
    for cooling, n in ((near, (tries + 1) // 2), (SCATTER, tries // 2)):
        if n:
            starts, repeated = np.tile(start, (n * len(targets), 1)), np.tile(targets, (n, 1))
            each_skew, schedule = np.resize(skews, n).repeat(len(targets)), cooling(steps)
            directions, errors = anneal(
                space.rows, space.copies, starts, repeated, each_skew, schedule, context.deadline
            )
            found += np.split(directions, n)
            counts += np.split(errors, n)
    return [(found[winner][j], counts[winner][j]) for j, winner in enumerate(np.argmin(counts, axis=0))]
