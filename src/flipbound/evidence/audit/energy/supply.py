"""What the changed rows can supply, and the cap that this puts on the energy.

See "The cap" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from flipbound.evidence.audit.energy.reach import Reach
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.threats import Drops

PIECES = (0.0, 0.3, 0.5, 0.7, 0.85, 1.0)  # of a side of a box, on each of which δ is bounded by its extremes
LEVEL_RATIO = 1.12  # between the energies of neighbouring levels
LOWEST_SHARE = 1 / 8  # of the first shell's energy, at which the levels start


@dataclass(frozen=True, eq=False)
class Level:
    """The fits whose energy is over ``below``, and at most ``energy``."""

    problem: ConvexProblem
    reach: Reach
    below: float
    energy: float
    top: Level | None = None  # the highest level of its shell, unless this is it
    _extra_supplies: dict[tuple[int, float], float] = field(default_factory=dict)  # as all targets ask for them

    @property
    def _sides(self) -> np.ndarray:
        return self.reach.sides(self.energy)[:, : self.reach.terms.n_rows]

    @cached_property
    def _coefficient_sides(self) -> np.ndarray:
        return self.reach.sides(self.energy)[:, self.reach.terms.n_rows :].max(axis=0)

    def pulls(self, moves: np.ndarray) -> np.ndarray | float:
        """Return what each row's removal can add through a scaler, along any vector within ``moves``."""
        return self.problem.rescaling.pulls(moves, np.abs(self.reach.terms.hyperplane) + self._coefficient_sides)

    def _drops(self, low: np.ndarray, high: np.ndarray) -> Drops:
        """Bound each row's δ while each term's u is between ``low`` and ``high``."""
        terms = self.reach.terms
        ends = (terms.scores + np.array([low, high]))[:, terms.group]
        return Drops.between(self.problem.objective, self.problem.threat, ends)

    @cached_property
    def drops(self) -> Drops:
        if self.top is not None and self._constant_drops:
            return self.top.drops
        up, down = self._sides
        return self._drops(-down, up)

    def supplies_by_side(self) -> tuple[np.ndarray, np.ndarray]:
        """Return bounds on each training row's u·δ(u) at each box end that it has, and those ends: (ends, rows)."""
        group, supplies = self.reach.terms.group, np.zeros((2, len(self.problem.y)))
        for side, end in enumerate(self._sides * [[1], [-1]]):
            for start, stop in pairwise((0.0, 1.0) if self._constant_drops else PIECES):
                low, high = np.minimum(start * end, stop * end), np.maximum(start * end, stop * end)
                drops = self.drops if self._constant_drops else self._drops(low, high)
                supplies[side] = np.maximum(supplies[side], drops.times(stop * end[group]))
        return supplies, np.array([group, group + len(self.reach.norms)])

    @cached_property
    def _constant_drops(self) -> bool:
        """Whether δ is the same at every score, as under flips between equal weights. That only saves work."""
        if self.top is not None:
            return self.top._constant_drops
        return self.problem.objective.masses is None and np.allclose(self.drops.least, self.drops.greatest)

    @cached_property
    def supplies(self) -> np.ndarray:
        return self.supplies_by_side()[0].max(axis=0) * (1 + SLACK) + self.pulls(self._coefficient_sides)

    @cached_property
    def supply_sums(self) -> np.ndarray:
        """For each k, the most that k changes supply, as long as that is under the level's energy."""
        sums = self.problem.threat.worst_sums(self.supplies)
        return sums[sums < self.energy]

    @cached_property
    def _drifting_supply_sums(self) -> np.ndarray:
        return self.problem.threat.worst_sums(self.drops.sizes * self._sides.max(axis=0)[self.reach.terms.group])

    @cached_property
    def _class_gradients(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's part of the gradient at the reference, and a bound on its error."""
        terms, merged = self.reach.terms, self.reach.terms.merged
        slopes = merged.weights * terms.slopes * (merged.y == [[-1], [1]])
        return slopes @ merged.X, self.problem.objective.rounding * (np.abs(slopes) @ merged.magnitudes)

    def extra_supply(self, k: int, tol_multiple: float) -> float:
        """Bound the energy from other causes: the reference's gradient, the solver's ρ, and a drift in the weights."""
        if (k, tol_multiple) not in self._extra_supplies:
            self._extra_supplies[k, tol_multiple] = self._extra_supply(k, tol_multiple)
        return self._extra_supplies[k, tol_multiple]

    def _extra_supply(self, k: int, tol_multiple: float) -> float:
        problem, metric = self.problem, self.reach.metric
        norm = self.reach.terms.residual @ metric.lengths + problem.tolerance(tol_multiple).norm(metric, k)
        drifting = 0.0
        if drift := problem.weight_drift(k):
            norm += drift * metric.norms(*self._class_gradients).sum()
            drifting = drift * (self.energy + self._drifting_supply_sums[k])
        return float(norm * np.sqrt(self.energy) + drifting) * (1 + SLACK)

    def extra_influence(self, tilt: np.ndarray, shifts: np.ndarray, k: int, tol_multiple: float) -> float:
        """Bound what the causes in `extra_supply` add to Σ c·δ. ``shifts`` has c for each training row."""
        problem = self.problem
        total = np.abs(tilt) @ self.reach.terms.residual + problem.tolerance(tol_multiple).along(tilt[None], k)[0]
        if drift := problem.weight_drift(k):
            objective, (gradients, errors) = problem.objective, self._class_gradients
            # A row's q² is at most its energy times its greatest curvature.
            of_rises = np.sqrt(objective.loss.greatest_curvature * (objective.weights @ shifts**2) * self.energy)
            of_changed = problem.threat.worst_sum(self.drops.sizes * np.abs(shifts), k)
            total += drift * (np.abs(gradients @ tilt).sum() + (errors @ np.abs(tilt)).sum() + of_rises + of_changed)
        return float(total) * (1 + SLACK)

    def most_capped(self, k: int, tol_multiple: float) -> int:
        """Count the changes, up to k, that supply less than this energy, and so cannot take a fit there or beyond."""
        # Both supplies have their own slack, which covers these sums.
        return int((self.supply_sums[: k + 1] + self.extra_supply(k, tol_multiple) < self.energy).sum()) - 1


def levels(problem: ConvexProblem, reaches: Sequence[Reach], kind: type[Level] = Level) -> list[Level]:
    """Cut the energies up to the greatest shell's into levels, each with the smallest shell that holds it."""
    found, below = [], 0.0
    for reach in reaches:
        start = below or reach.energy * LOWEST_SHARE
        steps = max(1, int(np.log(reach.energy / start) / np.log(LEVEL_RATIO) + 0.7))
        inner = np.geomspace(start, reach.energy, steps + 1)[:-1].tolist()
        limits = [below, *inner[1 if below else 0 :]]
        top = kind(problem, reach, limits[-1], reach.energy)
        found += [*(kind(problem, reach, low, high, top) for low, high in pairwise(limits)), top]
        below = reach.energy
    return found
