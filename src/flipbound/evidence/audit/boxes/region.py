"""Boxes that hold every row's score under any changes within a budget, and what follows for a target.

`Region.assuming` is steps 1 to 3 of "Boxes" in docs/reference/audit-evidence.md, and `Region.movement` is
"A target". Δ is the change in the hyperplane, and u = x·Δ the change in a row's score.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.gram import gram_bounds
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.metric import FULL_COLUMNS, Metric
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.threats import Drops
from flipbound.evidence.records import Table
from flipbound.evidence.rounding import UNDERFLOW
from flipbound.utils.matrices import dense

NARROWEST, WIDEST = 1e-3, 1e6  # between these, `rise` and `remainder_ratio` are accurate to far under SLACK
PIECES = (0.0, 0.35, 0.7, 1.0)  # of the side of a box on which the remainder works against a target
CELLS_AT_ONCE = 1 << 15  # directions x rows: stays in the cache


@dataclass(frozen=True, eq=False)
class Boxes:
    """The claim that, under at most ``budget`` changes, no score rises by ``sides[0]`` or falls by ``sides[1]``."""

    budget: int
    sides: Table  # (2, m)
    longest: int  # see `gram_bounds`
    multipliers: Table | None = None  # (2, m), to bound each score as a target's is


@dataclass(frozen=True, eq=False)
class Movement:
    """Bounds on t·Δ under k changes, for n targets t. Arrays have a row for each target."""

    region: Region
    k: int
    error: np.ndarray  # from an inexact direction, the residual, the solver's tolerance and rounding
    influences: np.ndarray  # each change's first-order effect
    remainders: np.ndarray  # (pieces, n, m): the most that a row adds beyond first order on a piece of its box
    energies: np.ndarray  # and the most energy that it can hold there

    def variants(self, multipliers: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return two pairs (constant, terms), each with t·Δ <= constant + the sum of the changed rows' terms.

        The first bounds the energy by the square of Δ's length, and the second by what the changed rows supply.
        """
        region, column = self.region, multipliers[:, None]
        remainder = (self.remainders - column * self.energies).max(axis=0).clip(0).sum(axis=1)
        constant, length = (self.error + remainder) * (1 + SLACK), region.lengths[self.k] * (1 + SLACK)
        return [
            (constant + multipliers * length**2, self.influences),
            (constant + multipliers * length * region.lengths[0], self.influences + column * region.supplies),
        ]

    def total(self, multipliers: np.ndarray) -> np.ndarray:
        threat = self.region.reference.threat
        totals = (constant + threat.worst_sum(terms, self.k) for constant, terms in self.variants(multipliers))
        return np.minimum(*totals)  # every part has its own slack, which covers these sums


@dataclass(frozen=True, eq=False)
class Region:
    """What holds while the scores stay within ``sides``. Only `checked` shows that they do."""

    reference: ReferenceFit
    budget: int
    sides: np.ndarray
    metric: Metric
    lengths: np.ndarray  # lengths[k] bounds the norm of Δ, and the root of its energy, under k changes

    @classmethod
    def assuming(cls, reference: ReferenceFit, boxes: Boxes) -> tuple[Region, np.ndarray]:
        """Assume the boxes. Return their region, and the sides that the ellipsoid ΔᵀHΔ <= (g + ρ)·Δ then implies."""
        objective, (up, down) = reference.objective, boxes.sides
        if not 1 <= boxes.budget <= min(boxes.longest, reference.threat.size):
            raise VerificationError("the budget is not between 1 and the number of rows that it draws on")
        if not ((boxes.sides >= NARROWEST) & (boxes.sides <= WIDEST)).all():
            raise VerificationError(f"a side is not between {NARROWEST:g} and {WIDEST:g}")
        rise, scores = reference.loss.rise, reference.scores
        secants = np.minimum(rise(scores, up) / up, rise(scores, -down) / down)
        metric = Metric.best(objective, objective.weights * secants * (1 - SLACK))
        if metric is None:
            raise VerificationError("the objective is not provably convex enough within them")
        gram = gram_bounds(reference, reference.drops(boxes.sides), metric, boxes.budget, boxes.longest)
        residual = _residual_norm(reference, metric, boxes.budget)
        residual += _rescaled_norm(reference, metric, boxes.budget, gram.lengths[-1] + residual)
        by_ball = (gram.products + gram.row_norms * (gram.lengths[-1] + 2 * residual)) / 2
        implied = np.minimum(by_ball, gram.row_norms * (gram.lengths[-1] + residual)) * (1 + SLACK)
        return cls(reference, boxes.budget, boxes.sides, metric, gram.lengths + residual), implied

    @classmethod
    def within(cls, reference: ReferenceFit, budget: int, sides: np.ndarray, metric: Metric, energy: float) -> Region:
        """Take boxes that another lemma has shown to hold, with a cap on the energy and a metric for it."""
        if not ((sides >= NARROWEST) & (sides <= WIDEST)).all():
            raise VerificationError(f"a side is not between {NARROWEST:g} and {WIDEST:g}")
        lengths = np.full(budget + 1, np.sqrt(energy))
        fixed, growing = scaler_pulls(reference, metric, budget)
        lengths[0] = _residual_norm(reference, metric, budget) + fixed + growing * lengths[-1]
        return cls(reference, budget, sides, metric, lengths)

    @classmethod
    def checked(cls, reference: ReferenceFit, boxes: Boxes) -> Region:
        tables = [table for table in (boxes.sides, boxes.multipliers) if table is not None]
        if any(table.shape != (2, len(reference.scores)) for table in tables):
            raise VerificationError("they need two numbers for each row")
        region, implied = cls.assuming(reference, boxes)
        if boxes.multipliers is not None:
            if not (boxes.multipliers >= 0).all() or reference.objective.X.shape[1] > FULL_COLUMNS:
                raise VerificationError("a multiplier is negative, or there are too many columns for multipliers")
            implied = np.minimum(implied, region.row_totals(boxes.multipliers[None])[0])
        return region.closed(implied)

    def closed(self, implied: np.ndarray) -> Region:
        """Require the implied boxes to be smaller. Scores move continuously, so they then cannot leave the boxes."""
        if not (inside := (implied < self.sides).all(axis=0)).all():
            raise VerificationError(f"row {np.argmin(inside)} is not shown to stay in its box")
        return replace(self, sides=np.maximum(implied, NARROWEST))

    def row_totals(self, multipliers: np.ndarray) -> np.ndarray:
        """Bound each score's rise and fall, for each of several choices of multipliers: (choices, 2, m)."""
        X, directions = self.reference.objective.X, self.reference.row_directions
        totals, step = np.empty_like(multipliers), max(8, CELLS_AT_ONCE // X.shape[0])
        for start in range(0, X.shape[0], step):
            part = slice(start, start + step)
            for side, sign in enumerate((1, -1)):
                movement = self.movement(sign * X[part], sign * directions[part], self.budget)
                totals[:, side, part] = [movement.total(choice[side, part]) for choice in multipliers]
        return totals

    def movement(self, normals: np.ndarray, directions: np.ndarray, k: int) -> Movement:
        """Bound the targets' movement under k changes. Any directions v are valid, and v = H⁻¹t is tight."""
        reference, objective = self.reference, self.reference.objective
        projections, projection_errors = objective.scores(directions)
        terms, shrinkage = reference.curvature * projections, objective.penalty * directions
        residuals = normals - terms @ objective.X - shrinkage
        residual_errors = (np.abs(terms) * (objective.rounding + 2 * reference.score_errors)) @ objective.magnitudes
        residual_errors += objective.rounding * (abs(shrinkage) + abs(normals))
        error = self.metric.norms(residuals, residual_errors) * self.lengths[k]
        error += np.abs(directions) @ reference.residual + reference.tolerance.along(directions, k)
        error += projection_errors @ self._slope_changes + np.sqrt(UNDERFLOW)

        influences = self.drops.times(projections)
        coefficients = np.abs(reference.hyperplane) + self.lengths[k] * self.metric.lengths
        influences += reference.rescaling.pulls(np.abs(dense(directions)), coefficients)
        (remainders_up, energies_up), (remainders_down, energies_down) = self._pieces
        opposed = projections < 0
        energies = np.where(opposed, energies_up[:, None], energies_down[:, None])
        remainders = np.abs(projections) * np.where(opposed, remainders_up[:, None], remainders_down[:, None])
        return Movement(self, k, error, influences + SLACK * np.abs(influences), remainders, energies)

    @cached_property
    def drops(self) -> Drops:
        return self.reference.drops(self.sides)

    @cached_property
    def supplies(self) -> np.ndarray:
        """The most energy, δ·u, that changing each row can supply."""
        return self.drops.times(self.sides * [[1], [-1]]).max(axis=0).clip(0) * (1 + SLACK)

    @cached_property
    def _slope_changes(self) -> np.ndarray:
        """A bound on each row's |q| + |δ|."""
        reference = self.reference
        rises = np.maximum(*(reference.loss.rise(reference.scores, end) for end in self.sides * [[1], [-1]]))
        return reference.objective.weights * rises + np.maximum(self.drops.greatest, -self.drops.least)

    @cached_property
    def _pieces(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For x·v < 0 and for x·v > 0, the largest energy on each piece of a box, times the largest κ and alone."""
        reference, (up, down), tables = self.reference, self.sides, []
        for sign, near, far in ((1, -down, up), (-1, up, -down)):
            pieces = [(near, near), *((start * far, end * far) for start, end in pairwise(PIECES))]
            energies = np.array([np.abs(end) * reference.loss.rise(reference.scores, end) for _, end in pieces])
            energies *= reference.objective.weights * (1 + SLACK)
            ratios = np.array(
                [sign * reference.loss.remainder_ratio(reference.scores, start) + SLACK for start, _ in pieces]
            )
            tables.append((energies * ratios, energies))
        return tables


def _residual_norm(reference: ReferenceFit, metric: Metric, budget: int) -> float:
    """Bound the norm of the reference's own gradient, together with the solver's ρ."""
    return float(reference.residual @ metric.lengths + reference.tolerance.norm(metric, budget))


def scaler_pulls(reference: ReferenceFit, metric: Metric, budget: int) -> tuple[float, float]:
    """Bound the norm of a refitted scaler's pull, as a fixed part and one for each unit of Δ's length."""
    if not reference.objective.standardised:
        return 0.0, 0.0
    fixed, growing = (
        float(reference.threat.worst_sum(np.asarray(reference.rescaling.pulls(metric.lengths, coefficients)), budget))
        for coefficients in (np.abs(reference.hyperplane), metric.lengths)
    )
    return fixed, growing


def _rescaled_norm(reference: ReferenceFit, metric: Metric, budget: int, length: float) -> float:
    """Return what a refitted scaler adds to this bound on Δ's norm. Its pull must grow more slowly than Δ."""
    fixed, growing = scaler_pulls(reference, metric, budget)
    if not growing < 0.9:
        raise VerificationError("a scaler may weaken the penalty too much")
    return float((fixed + growing * length) / (1 - growing))
