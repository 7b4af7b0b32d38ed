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
LOWEST_SHARE = 1 / 8  # of the first shell's energy, at which the levels start


@dataclass(frozen=True, eq=False)
class Level:
    """The fits whose energy is over ``below``, and at most ``energy``."""

    problem: ConvexProblem
    reach: Reach
    below: float
    energy: float
    pooled: bool = (
        False  # whether a scaler's change to the L2 penalty is bounded for all changes together, not row by row
    )
    top: Level | None = None  # the highest level of its shell, unless this is it
    _extra_supplies: dict[tuple[int, float], float] = field(default_factory=dict, init=False)  # all targets ask

    @property
    def _sides(self) -> np.ndarray:
        return self.reach.sides(self.energy)[:, : self.reach.terms.n_rows]

    @cached_property
    def _coefficient_sides(self) -> np.ndarray:
        return self.reach.sides(self.energy)[:, self.reach.terms.n_rows :].max(axis=0)

    def pulls(self, moves: np.ndarray) -> np.ndarray | float:
        """Return what each row's removal can add through a scaler, along any vector within ``moves``."""
        coefficients = np.abs(self.reach.terms.hyperplane) + self._coefficient_sides
        return self.problem.rescaling.pulls(moves, coefficients * (not self.pooled))

    def _penalty_drifts(self, k: int) -> np.ndarray | None:
        """Return the least and the greatest relative change ε in each coefficient's Λ, if `pulls` leaves it out."""
        if not (self.pooled and self.problem.objective.standardised):
            return None
        return np.array([np.resize(end, len(self._coefficient_sides)) for end in self.problem.rescaling.drifts(k)])

    def scaler_supply(self, k: int) -> float:
        """Bound the energy that a drift ε in the penalty supplies, which is -Σ ε·Λ·(θ + Δ)·Δ."""
        if (drifts := self._penalty_drifts(k)) is None:
            return 0.0
        terms, sides, sizes = self.reach.terms, self._coefficient_sides, np.abs(drifts).max(axis=0)
        pulls = sizes * np.abs(terms.hyperplane)
        linear = np.minimum(terms.penalty * pulls @ sides, np.sqrt(terms.penalty @ pulls**2 * self.energy))
        return float(linear + np.minimum(terms.penalty * sizes @ sides**2, sizes.max() * self.energy)) * (1 + SLACK)

    def scaler_gain(self, k: int, tilt: np.ndarray, point: np.ndarray, multiplier: float) -> float:
        """Bound that drift's work, -Σ ε·Λ·(θ + Δ)·(tilt + μΔ), less how far the penalty is above the point's line."""
        if (drifts := self._penalty_drifts(k)) is None:
            return 0.0
        terms, sides = self.reach.terms, self._coefficient_sides
        vertices = (point - drifts * (tilt + multiplier * terms.hyperplane) / 2) / (1 + multiplier * drifts)
        steps = np.array(np.broadcast_arrays(-sides, sides, np.nan_to_num(vertices).clip(-sides, sides)))
        works = -drifts * (terms.hyperplane + steps) * (tilt + multiplier * steps)
        gains = works + SLACK * np.abs(works) - (1 - SLACK) * (steps - point) ** 2
        return float(terms.penalty @ gains.max(axis=(0, 1)).clip(0))

    def works(self, tilt: np.ndarray, multiplier: float) -> np.ndarray:
        """Bound each training row's (c + μu)·δ, with each part at its own worst place in the box."""
        terms = self.reach.terms
        shifts, errors = (part[0, terms.group] for part in terms.merged.scores(tilt[None]))
        return multiplier * self._own_supplies + self.drops.times(shifts) + self.drops.sizes * errors

    def all_pulls(self, tilt: np.ndarray, multiplier: float) -> np.ndarray | float:
        """Return what each row's change adds to its `works`, through a scaler or through balanced class weights."""
        pulls = self.pulls(np.abs(tilt) + multiplier * self._coefficient_sides)
        if self.problem.objective.masses is None:
            return pulls
        return pulls - self.class_gradients[0] @ tilt @ self.problem.drift_rates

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
    def _own_supplies(self) -> np.ndarray:
        return self.supplies_by_side()[0].max(axis=0) * (1 + SLACK)

    @property
    def supplies(self) -> np.ndarray:
        return self._own_supplies + self.pulls(self._coefficient_sides)

    @cached_property
    def supply_sums(self) -> np.ndarray:
        """For each k, the most that k changes supply, as long as that is under the level's energy."""
        sums = self.problem.threat.worst_sums(self.supplies)
        return sums[sums < self.energy]

    @cached_property
    def _drifting_supply_sums(self) -> np.ndarray:
        return self.problem.threat.worst_sums(self.drops.sizes * self._sides.max(axis=0)[self.reach.terms.group])

    @cached_property
    def class_gradients(self) -> tuple[np.ndarray, np.ndarray]:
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
            norm += drift * metric.norms(*self.class_gradients).sum()
            drifting = drift * (self.energy + self._drifting_supply_sums[k])
        return float(norm * np.sqrt(self.energy) + drifting) * (1 + SLACK)

    def extra_influence(self, tilt: np.ndarray, k: int, tol_multiple: float) -> float:
        """Bound what the causes in `extra_supply` add to Σ c·δ, beyond `all_pulls`."""
        problem = self.problem
        total = np.abs(tilt) @ self.reach.terms.residual + problem.tolerance(tol_multiple).along(tilt[None], k)[0]
        if drift := problem.weight_drift(k):
            objective, (gradients, errors) = problem.objective, self.class_gradients
            shifts = objective.X @ tilt
            # A row's q² is at most its energy times its greatest curvature.
            of_rises = np.sqrt(objective.loss.greatest_curvature * (objective.weights @ shifts**2) * self.energy)
            of_changed = problem.threat.worst_sum(self.drops.sizes * np.abs(shifts), k)
            # `all_pulls` has the first-order drift along the classes' gradients, and this is what that misses.
            beyond = (drift**2 / (1 + drift) + SLACK * drift + objective.rounding) * np.abs(gradients @ tilt).sum()
            total += beyond + drift * ((errors @ np.abs(tilt)).sum() + of_rises + of_changed)
        return float(total) * (1 + SLACK)

    def most_capped(self, k: int, tol_multiple: float) -> int:
        """Count the changes, up to k, that supply less than this energy, and so cannot take a fit there or beyond."""
        extras = self.extra_supply(k, tol_multiple) + self.scaler_supply(k)
        # Each supply has its own slack, which covers these sums.
        return int((self.supply_sums[: k + 1] + extras < self.energy).sum()) - 1


def levels(
    problem: ConvexProblem, reaches: Sequence[Reach], kind: type[Level], ratio: float, pooled: bool
) -> list[Level]:
    """Cut the energies up to the greatest shell's into levels, each with the smallest shell that holds it."""
    found, below = [], 0.0
    for reach in reaches:
        start = below or reach.energy * LOWEST_SHARE
        steps = max(1, int(np.log(reach.energy / start) / np.log(ratio) + 0.7))
        inner = np.geomspace(start, reach.energy, steps + 1)[:-1].tolist()
        limits = [below, *inner[1 if below else 0 :]]
        top = kind(problem, reach, limits[-1], reach.energy, pooled)
        found += [*(kind(problem, reach, low, high, pooled, top) for low, high in pairwise(limits)), top]
        below = reach.energy
    return found
