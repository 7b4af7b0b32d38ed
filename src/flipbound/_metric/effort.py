"""Budgets of work for a metric. They count cells and steps, never seconds, so runs repeat exactly."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class MetricEffort:
    search_cells: float  # the stand-in's cells times its fits, at one budget
    most_fits: int
    fresh_fits: range  # of the best sets, and as many again after random changes; more where fits are cheap
    price_steps: int
    proof_cells: float  # the model's cells times the targets that get a proof of their own


EFFORTS = {
    "quick": MetricEffort(6e7, 100, range(1, 6), 30, 6e7),
    "default": MetricEffort(5e8, 600, range(3, 21), 100, 6e8),
    "thorough": MetricEffort(3e9, 4000, range(8, 61), 500, math.inf),
}
