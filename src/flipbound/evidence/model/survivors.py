"""The sets of flips that a bound does not rule out, and that must be excluded one by one."""

import numpy as np

from .objective import Goal, Objective
from .region import Region


def survivors(
    objective: Objective, goal: Goal, region: Region | None, direction: np.ndarray, multiplier: float, k: int,
    most: int, margin: float = 0.0,
) -> list[np.ndarray] | None:  # fmt: skip
    """Every set of at most k flips that may bring the score within ``margin`` of the bar; None if over ``most``."""
    gains, need = np.zeros(len(objective.y)), 0.0
    if region is not None:
        variants = region.reach(goal.t[None], direction[None], k).variants(np.array([multiplier]))
        (rest,), (gains,) = min(variants, key=lambda pair: pair[0][0] + np.sort(pair[1][0])[-k:].clip(0).sum())
        need = region.centre.room(goal) - margin - rest
        need -= objective.rounding * (np.abs(gains[objective.flippable]).sum() + abs(need) + abs(rest))
    if not np.isfinite(need):
        return None
    rows = np.flatnonzero(objective.flippable)
    rows = rows[np.argsort(-gains[rows], kind="stable")]
    ranked, sums = gains[rows], np.append(0, gains[rows].clip(0).cumsum())

    found: list[np.ndarray] = []
    stack: list[tuple[list[int], float, int]] = [([], 0.0, 0)]  # a set, its gain, and the next row that it may take
    if need <= 0:
        found.append(rows[:0])
    while stack and len(found) <= most:
        chosen, gain, i = stack.pop()
        left = k - len(chosen)
        if not left or i == len(rows) or gain + ranked[i] + sums[min(i + left, len(rows))] - sums[i + 1] < need:
            continue
        if gain + ranked[i] >= need:
            found.append(np.sort(rows[[*chosen, i]]))
        stack += [(chosen, gain, i + 1), ([*chosen, i], gain + ranked[i], i + 1)]
    return found if len(found) <= most else None
