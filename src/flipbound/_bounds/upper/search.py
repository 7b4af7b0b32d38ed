"""Schedule the searches for witnesses: once without a target, then for batches of targets."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.effort import BoundsEffort
from flipbound._bounds.upper.anneal import CoolingSchedule, anneal
from flipbound._bounds.upper.polish import polish
from flipbound.evidence.bounds.bundle import Bundle, Witness
from flipbound.evidence.bounds.pooling import best_witnesses, constant_witnesses
from flipbound.evidence.bounds.problem import Targets
from flipbound.utils.matrices import dense

SKEWS = np.array([0.35, 0.5, 0.7, 1, 2, 4, 8, 16])
COLD_START = partial(CoolingSchedule, 0.7, 0.003, pace=0.03)
REHEAT = partial(CoolingSchedule, 0.05, 0.002, pace=0.1)
SCATTER = partial(CoolingSchedule, 0.25, 0.002, pace=0.1)  # hot enough to leave the start's basin
OFF_CENTRE = 0.381966011  # of the gap between two rows: on a grid, its middle is just where a target lies
MOST_TRIES = 8
PILOTS = 4  # training rows that stand in for targets while the skews are ranked


def _anneal_all(
    context: Context, start: np.ndarray, schedule: CoolingSchedule, targets: np.ndarray | None = None
) -> list:
    """One hyperplane for each skew and target, in two halves that may run at once."""
    space, n = context.space, 1 if targets is None else len(targets)
    return context.gather(
        [
            partial(
                anneal,
                space.rows,
                space.copies,
                np.tile(start, (len(half) * n, 1)),
                None if targets is None else np.tile(targets, (len(half), 1)),
                half.repeat(n),
                schedule,
                context.deadline,
            )
            for half in np.split(SKEWS, 2)
        ]
    )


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
    space, deadline = context.space, context.deadline
    best, direction = best_hyperplane(context, effort)
    scores = space.rows @ direction.astype(np.float32)
    pilots = np.argsort(scores)[(np.linspace(0.3, 0.8, PILOTS) * len(scores)).astype(int)]
    trials = (
        []
        if deadline.passed
        else _anneal_all(context, direction, REHEAT(effort.target_steps // 2), -dense(space.rows[pilots]))
    )
    costs = np.concatenate([counts for _, counts in trials]).reshape(-1, PILOTS).sum(axis=1) if trials else []
    skews = SKEWS[np.argsort(costs, kind="stable")] if len(costs) == len(SKEWS) else np.roll(SKEWS, -3)
    witnesses = (best, *context.witnesses(_shifted(context, best.hyperplane)))
    return Bundle(witnesses, complete=not deadline.passed, hints=tuple(skews.tolist()))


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
    """A witness for each target, starting from the best known hyperplane. None can have under ``lower_bound`` errors."""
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
    tries = int(np.clip(effort.anneal_cells // space.rows.size, 1, 2 * MOST_TRIES))
    start = space.direction(base.hyperplane)
    found, counts = [], []
    for schedule, n in ((REHEAT, (tries + 1) // 2), (SCATTER, tries // 2)):
        if n:
            directions, errors = anneal(
                space.rows,
                space.copies,
                np.tile(start, (n * len(waiting), 1)),
                np.tile(vectors, (n, 1)),
                np.resize(skews, n).repeat(len(waiting)),
                schedule(effort.target_steps),
                deadline,
            )
            found += np.split(directions, n)
            counts += np.split(errors, n)

    hyperplanes = []
    for j, (i, winner) in enumerate(zip(waiting, np.argmin(counts, axis=0), strict=True)):
        direction, rng = found[winner][j], context.part(i).rng()
        direction = polish(space, direction, vectors[j], lower_bound, effort.walk_cells, rng, deadline)
        hyperplanes.append(space.hyperplane(direction, targets[i]))
    return best_witnesses(context.problem, targets, [*best, *context.witnesses(hyperplanes)])
