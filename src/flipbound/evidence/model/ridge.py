"""Ridge is linear in the labels: each flip moves the target's score by an amount of its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .metric import Metric
from .objective import SLACK, Goal, Objective


@dataclass(frozen=True, eq=False)
class Effects:
    """After flipping the rows S, t·θ - bar is within ``doubt`` of ``start + gains[S].sum()``."""

    start: float
    gains: np.ndarray
    doubt: float

    @classmethod
    def of(cls, objective: Objective, metric: Metric, goal: Goal, direction: np.ndarray) -> Effects:
        """Holds for any ``direction`` v, and is tight for v = H⁻¹t. ``metric`` is for H, with the rows' weights."""
        a, rounding = objective.weights, objective.rounding
        (c,), (error,) = objective.scores(direction[None])
        pull, terms = objective.penalty * direction, a * c
        residual = goal.t - terms @ objective.X - pull
        residual_doubt = rounding * (np.abs(terms) @ objective.sizes + np.abs(goal.t) + np.abs(pull))
        # t·θ = v·Hθ + residual·θ + Σ a (c - x·v) x·θ, where Hθ = Σ a y x. So θᵀHθ <= Σ a whatever the labels are.
        doubt = (metric.norms(residual, residual_doubt) + np.sqrt(a @ error**2)) * np.sqrt(a.sum())
        doubt += a @ error + 4 * rounding * (np.abs(terms).sum() + abs(goal.bar))
        return cls(terms @ objective.y - goal.bar, -2 * terms * objective.y, float(doubt) * (1 + SLACK))

    def fewest(self, flippable: np.ndarray, margin: float = 0.0) -> int:
        """No fewer flips can bring the score within ``margin`` of the bar. One more than there are, if none can."""
        ranked = np.sort(self.gains[flippable])[::-1].clip(0)
        safe = self.start + np.append(0, ranked.cumsum()) + self.doubt + margin < 0
        return int(safe.sum())

    def tips(self, rows: np.ndarray) -> bool:
        return bool(self.start + self.gains[rows].sum() > self.doubt)
