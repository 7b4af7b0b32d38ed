"""The highest lower bound that the boxes give one target, then raised by fitting the few sets that are left."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..evidence.model.findings import Floor
from ..evidence.model.minimiser import verdicts
from ..evidence.model.objective import Goal
from ..evidence.model.region import Region
from ..evidence.model.survivors import survivors
from ..solvers.deadline import Deadline
from .digits import rounded
from .newton import FINE, Newton

GOLDEN, GOLDEN_STEPS = 0.618034, 9
CUSHION = 1e-5  # relative: keeps a claim clear of the checker's own rounding on another machine


@dataclass(frozen=True, eq=False)
class FloorSearch:
    """``margin`` is kept between the exact minimiser's score and the bar, for the noise of the user's solver."""

    newton: Newton
    regions: Mapping[int, Region]
    goal: Goal
    direction: np.ndarray
    margin: float

    def _attempt(self, k: int) -> tuple[Region | None, float, bool]:
        """The smallest boxes for k flips, their best multiplier, and whether that rules out every set."""
        budget = min((budget for budget in self.regions if budget >= k), default=None)
        if budget is None:
            return None, 0.0, False
        region = self.regions[budget]
        reach = region.reach(self.goal.t[None], self.direction[None], k)
        room = (region.centre.room(self.goal) - self.margin) * (1 - CUSHION)
        low, high = 0.0, max(float((reach.bends / np.maximum(reach.energies, 1e-300)).max()), 0.0)
        tried: dict[float, float] = {}

        def total(mu: float) -> float:
            return tried[mu] if mu in tried else tried.setdefault(mu, reach.total(np.array([mu]))[0])

        left, right = high * (1 - GOLDEN), high * GOLDEN
        for _ in range(GOLDEN_STEPS):
            if min(total(left), total(right)) < room:
                break
            if total(left) < total(right):
                high, right, left = right, left, right - GOLDEN * (right - low)
            else:
                low, left, right = left, right, left + GOLDEN * (high - left)
        best = min(tried, key=total)
        return region, best, total(best) < room

    def by_boxes(self, upper: int) -> Floor | None:
        budgets = range(1, min(max(self.regions, default=0) + 1, upper))
        k = bisect_left(budgets, True, key=lambda k: not self._attempt(k)[2])
        if k == 0:
            return None
        region, multiplier, _ = self._attempt(k)
        return Floor(k + 1, region.budget if region else None, multiplier)

    def exhausted(
        self, floor: Floor | None, upper: int, clean: np.ndarray, most: int, deadline: Deadline
    ) -> tuple[Floor | None, list[np.ndarray]]:
        """Fits at most ``most`` sets. Also returns any that tip the target, the furthest first."""
        objective, fits = self.newton.objective, dict[bytes, np.ndarray]()
        for k in range(floor.bound if floor else 1, upper):
            region, multiplier, _ = self._attempt(k)
            margin = self.margin + (CUSHION * abs(region.centre.room(self.goal)) if region else 0)
            sets = survivors(objective, self.goal, region, self.direction, multiplier, k, most, margin)
            if sets is None or deadline.passed:
                break
            if new := [rows for rows in sets if rows.tobytes() not in fits]:
                planes = rounded(self.newton.minimise(objective.flipped(new), clean, 100 * FINE)[0], 9)
                fits |= {rows.tobytes(): plane for rows, plane in zip(new, planes, strict=True)}
            planes = np.array([fits[rows.tobytes()] for rows in sets]).reshape(len(sets), len(clean))
            found = verdicts(objective, self.goal, sets, planes, self.margin)
            if (found != -1).any():
                return floor, [sets[i] for i in np.argsort(-planes @ self.goal.t) if found[i] == 1 and len(sets[i])]
            floor = Floor(k + 1, region.budget if region else None, multiplier, tuple(sets), tuple(planes))
        return floor, []
