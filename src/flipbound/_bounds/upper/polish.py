"""Improve a direction by vertex walks among the rows nearest to it.

Annealing ends near a good hyperplane but a few errors short of it. A walk counts errors exactly and costs a tableau
of all its rows, so it gets only those that it might cross. See docs/reference/methods.md, "`bounds`: upper bounds".
"""

from dataclasses import replace

import numpy as np

from flipbound._bounds.space import Space
from flipbound._bounds.upper.walk import ErrorCaps, walk
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import unit

WIDEST_RANK = 128  # beyond this a walk needs too many moves to get anywhere
NEAR_ROWS = 24  # times the rank: a walk seldom crosses rows further off
MOVES = 300  # times the rank: one walk, after which the near rows are chosen again
MOVES_PER_ROW = 15  # small tables have few vertices


def polish(
    space: Space,
    direction: np.ndarray,
    target: np.ndarray | None,
    lower_bound: int,
    cells: float,
    rng: np.random.Generator,
    deadline: Deadline,
    caps: ErrorCaps | None = None,
) -> np.ndarray:
    """A direction with no more errors, after working on about ``cells`` tableau cells or reaching ``lower_bound``.

    Errors over ``caps``, which serve only without a target, count before all others.
    """
    m, k = space.rows.shape
    if k > WIDEST_RANK:
        return direction
    n = min(m, max(NEAR_ROWS * k, 400))
    moves = min(MOVES * k, MOVES_PER_ROW * n, int(cells / (n * k)))
    direction = unit(direction.astype(float))
    scores = space.rows @ direction.astype(np.float32)
    caps = caps or ErrorCaps.none(m)
    errors = caps.cost(space.copies * (scores <= 0))
    walks = min(int(cells / (max(moves, 1) * n * k)), 2 + m // 20)
    for _ in range(walks):
        if errors <= lower_bound or deadline.passed:
            break
        near = np.argpartition(np.abs(scores), n - 1)[:n]
        rows, costs = space.exact_rows(near), space.copies[near]
        far_errors = space.copies * (scores <= 0)
        far_errors[near] = 0
        near_caps = replace(caps, is_positive=caps.is_positive[near], most=caps.most - caps.errors(far_errors))
        if target is not None:
            rows, costs = np.vstack([rows, target]), np.append(costs, costs.sum() + 100)
            near_caps = ErrorCaps.none(n + 1)
        found = unit(walk(rows, costs, direction, moves, lower_bound - float(far_errors.sum()), rng, near_caps))
        found_scores = space.rows @ found.astype(np.float32)
        found_scores[near] = rows[:n] @ found  # a thin cell's margins are lost in float32
        found_errors = caps.cost(space.copies * (found_scores <= 0))
        if found_errors <= errors and (target is None or target @ found > 0):
            direction, scores, errors = found, found_scores, found_errors
    return direction
