"""The fewest errors with at most a given number in each class.

Annealing knows no caps, so the classes' relative weight is bisected to move its optimum towards them. A shift of
the intercept then meets the cap, and vertex walks pay a price for each error over it. See docs/reference/methods.md,
"Resilient classifiers".
"""

from dataclasses import replace

import numpy as np

from flipbound._bounds.context import Context
from flipbound._bounds.effort import BoundsEffort
from flipbound._bounds.upper.anneal import anneal
from flipbound._bounds.upper.polish import polish
from flipbound._bounds.upper.search import COLD_START, OFF_CENTRE, REHEAT
from flipbound._bounds.upper.walk import CAP_PENALTY, ErrorCaps

SKEWS = np.array([0.5, 1, 2, 6])
WEIGHINGS = 4  # bisection steps on the classes' relative weight
RESTART_CELLS, MOST_RESTARTS = 2000, 24  # over the table's cells: small tables get walks from random starts
PRICES = (1.5, 0.7, 4.0)


def search_capped(
    context: Context, effort: BoundsEffort, caps: ErrorCaps, start: np.ndarray, lower_bound: int
) -> list[np.ndarray]:
    """Hyperplanes to choose from. ``caps`` is over the space's rows, and ``start`` is the best one without caps."""
    space, deadline, rng = context.space, context.deadline, context.rng()
    sizes = caps.errors(space.copies)

    def wrong(direction: np.ndarray) -> np.ndarray:
        return space.copies * (space.rows @ direction.astype(np.float32) <= 0)

    def cost(direction: np.ndarray) -> float:
        return caps.cost(wrong(direction))

    def shifted(direction: np.ndarray) -> np.ndarray:
        return space.direction(best_shift(context, space.hyperplane(direction, None), caps.most))

    # Weighting the classes moves the optimum along the trade-off between them; a shift then meets the cap.
    found = [shifted(space.direction(start))] if start[:-1].any() else []
    weight = float(np.log(max(sizes[0], 1) / max(sizes[1], 1)))
    low, high = min(0.0, weight) - 0.5, max(0.0, weight) + 0.5
    for turn in range(1 + WEIGHINGS):
        copies = (space.copies * np.where(caps.is_positive, np.exp(weight), 1)).astype(np.float32)
        origin = min(found, key=cost) if turn else copies @ space.rows + 1e-3 * rng.standard_normal(space.rank)
        schedule = REHEAT(effort.target_steps) if turn else COLD_START(effort.base_steps // 2)
        directions, errors = anneal(
            space.rows, copies, np.tile(origin, (len(SKEWS), 1)), None, SKEWS, schedule, deadline
        )
        found += map(shifted, directions)
        over = caps.errors(wrong(directions[errors.argmin()])) > caps.most
        low, high = (weight, high) if over[1] or (not over[0] and weight < 0) else (low, weight)
        weight = (low + high) / 2
        if deadline.passed or min(map(cost, found)) <= lower_bound:
            break

    found = sorted(found, key=cost)[:2]
    restarts = int(min(MOST_RESTARTS, RESTART_CELLS * effort.reheats // space.rows.size))
    starts = [*found, *rng.standard_normal((restarts, space.rank))]
    for i, direction in enumerate(starts):
        if deadline.passed or min(map(cost, found)) <= lower_bound:
            break
        cells = 3 * effort.walk_cells / (1 if i < 2 else restarts)
        found.append(
            polish(space, direction, None, lower_bound, cells, rng, deadline, replace(caps, price=PRICES[i % 3]))
        )
    return [space.hyperplane(direction, None) for direction in found]


def best_shift(context: Context, hyperplane: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The parallel hyperplane, facing the same way, with the fewest errors over the caps and then in all."""
    problem = context.problem
    levels, place = np.unique(problem.X @ hyperplane[:-1], return_inverse=True)
    if len(levels) < 2:
        return hyperplane
    below = [np.bincount(place, problem.y == sign).cumsum() for sign in (-1, 1)]
    errors = np.array([below[0][-1] - below[0], below[1]])[:, :-1]
    i = int(np.argmin(errors.sum(axis=0) + CAP_PENALTY * (errors - most[:, None]).clip(0).sum(axis=0)))
    return np.append(hyperplane[:-1], -levels[i] - OFF_CENTRE * (levels[i + 1] - levels[i]))
