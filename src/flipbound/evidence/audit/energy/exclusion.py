"""Show that no fit on a level tips the target. See "A target" under "Energy" in docs/reference/audit-evidence.md."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from flipbound.evidence.audit.energy.minorants import Lines
from flipbound.evidence.audit.energy.reach import Reach
from flipbound.evidence.audit.energy.supply import Level
from flipbound.evidence.audit.objective import SLACK, Halfspace
from flipbound.evidence.audit.problem import AuditProblem

# By how much the fact that the changed rows must supply the energy is weighed. Any that works will do.
MULTIPLIERS = (0.0, 1.0, 2.0)


def distance(problem: AuditProblem, hyperplane: np.ndarray, halfspace: Halfspace, coverage: float) -> float:
    """The target's score must rise by at least this much from the hyperplane's, before its decision can change."""
    normal, threshold = halfspace.normal, halfspace.threshold
    error = problem.rounding * (np.abs(normal) @ np.abs(hyperplane) + abs(threshold))
    return float(threshold - normal @ hyperplane - error - problem.tolerance(coverage).prediction_error(halfspace))


@dataclass(frozen=True, eq=False)
class TiltedCut:
    """scale·(t·Δ) <= offset + residual·√E + E + Σ c·δ over the changed rows + extras, while E <= ``energy``."""

    energy: float
    tilt: np.ndarray
    shifts: np.ndarray | None  # c for each training row; None without a tilt
    shift_errors: np.ndarray
    scale: float
    offset: float
    residual: float
    _sums: dict[tuple[Level, float], np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, reach: Reach, lines: Lines, tilt: np.ndarray, normal: np.ndarray, point: np.ndarray) -> TiltedCut:
        """``lines`` are the reach's minorants for this tilt."""
        cuts, terms = lines.cuts(normal[None], point[None]), reach.terms
        shifts, errors = (part[0, terms.group] for part in terms.merged.scores(tilt[None]))
        line = cuts.scales[0], cuts.offsets[0], cuts.residual_norms(reach.metric)[0]
        return cls(reach.energy, tilt, shifts if tilt.any() else None, errors, *line)

    def most_excluded(self, level: Level, k: int, coverage: float, distance: float, multiplier: float) -> int:
        """The most changes, up to k, after which no fit on the level has the target's score risen by ``distance``."""
        if not (self.scale > 0 and level.energy <= self.energy):
            return -1
        fixed = self.offset + self.residual * np.sqrt(level.energy)
        if self.shifts is not None:
            fixed += level.extra_influence(self.tilt, self.shifts, k, coverage)
        if multiplier:  # add that multiple of (supply - E), which is never negative
            fixed += multiplier * level.extra_supply(k, coverage)
        energy = (1 - multiplier) * (level.energy if multiplier < 1 else level.below)
        totals = self._worst_sums(level, multiplier)[: k + 1] * (1 + SLACK)
        totals += fixed + energy + SLACK * (abs(fixed) + abs(energy))
        return int((totals < self.scale * distance).sum()) - 1  # the totals' slack covers this product too

    def _worst_sums(self, level: Level, multiplier: float) -> np.ndarray:
        """Of c·δ plus that multiple of the supply, over the changed rows. A search asks for them many times."""
        if (level, multiplier) not in self._sums:
            each = multiplier * level.supplies
            if self.shifts is not None:
                each += level.drops.times(self.shifts) + level.drops.sizes * self.shift_errors
                each += level.pulls(np.abs(self.tilt))
            self._sums[level, multiplier] = level.problem.threat.worst_sums(each)
        return self._sums[level, multiplier]


@dataclass(frozen=True, eq=False)
class Withstood:
    """How many changes a target is shown to withstand."""

    changes: int
    limit: Level | None  # the level that is not excluded for one change more; None if no level is their cap
    used: frozenset[int]  # the positions of the cuts that it rests on

    @classmethod
    def of(
        cls,
        levels: Sequence[Level],
        cuts: Sequence[TiltedCut],
        normal: np.ndarray,
        distance: float,
        k: int,
        coverage: float,
    ) -> Withstood:
        """Up to k. Each level must be either beyond the cap or excluded, so they are taken from the top down."""
        caps = np.maximum.accumulate([-1, *(level.most_capped(k, coverage) for level in levels)])
        changes, limit, used = int(caps[-1]) if distance > 0 else -1, None, set[int]()
        for level, capped_below in zip(levels[::-1], caps[-2::-1].tolist(), strict=True):
            if changes <= capped_below:
                continue
            if np.sqrt(level.energy) * level.reach.metric.norms(normal) < distance:  # the norm has slack
                break
            most, best, multiplier = capped_below, None, None
            for multiplier, (index, cut) in product(MULTIPLIERS, enumerate(cuts)):
                if (excluded := cut.most_excluded(level, changes, coverage, distance, multiplier)) > most:
                    most, best = excluded, index
                if most == changes:
                    break
            used |= set() if best is None else {best}
            if most < changes:
                changes, limit = most, level
            elif multiplier == 0:  # that holds for every smaller energy too
                break
        return cls(changes, limit, frozenset(used))
