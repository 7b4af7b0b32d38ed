"""Boxes that hold every row's score under any flips within a budget, and what follows for a target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..failure import VerificationError
from ..witness import UNDERFLOW
from .centre import Centre
from .gram import pull
from .metric import FULL_COLUMNS, Metric
from .objective import SLACK

NARROWEST, WIDEST = 1e-3, 1e6  # between these, `Centre.rise` and `Centre.bend` are accurate to far under SLACK
PIECES = (0.0, 0.35, 0.7, 1.0)  # of the side of a box on which the bend works against a target
CELLS_AT_ONCE = 1 << 15  # directions x rows: stays in the cache


@dataclass(frozen=True, eq=False)
class Boxes:
    """The claim that, under at most ``budget`` flips, no score rises by ``sides[0]`` or falls by ``sides[1]``."""

    budget: int
    sides: np.ndarray  # (2, m)
    longest: int
    multipliers: np.ndarray | None = None  # (2, m), to bound each score as a target's is


@dataclass(frozen=True, eq=False)
class Reach:
    """For n directions t, bounds on t·Δ. Arrays have a row for each direction."""

    region: Region
    k: int
    fixed: np.ndarray
    gains: np.ndarray  # each flip's first-order effect
    bends: np.ndarray  # (pieces, n, m): the most that a row's curvature adds on a piece of its box
    energies: np.ndarray  # and the most energy that it can hold there

    def variants(self, multipliers: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Two pairs (rest, gains), each with t·Δ <= rest + the sum of the gains over the flipped rows."""
        region, mu = self.region, multipliers[:, None]
        rest = (self.fixed + (self.bends - mu * self.energies).max(axis=0).clip(0).sum(axis=1)) * (1 + SLACK)
        length = region.lengths[self.k] * (1 + SLACK)
        return [
            (rest + multipliers * length**2, self.gains),
            (rest + multipliers * length * region.lengths[0], self.gains + mu * region.retreats),
        ]

    def total(self, multipliers: np.ndarray) -> np.ndarray:
        tops = (rest + np.sort(gains)[:, -self.k :].clip(0).sum(axis=1) for rest, gains in self.variants(multipliers))
        return np.minimum(*tops) * (1 + SLACK)


@dataclass(frozen=True, eq=False)
class Region:
    """What holds while the scores stay within ``sides``. Only `checked` shows that they do."""

    centre: Centre
    budget: int
    sides: np.ndarray
    metric: Metric
    lengths: np.ndarray  # lengths[k] bounds the norm of Δ, and the root of its energy, under k flips

    @classmethod
    def assuming(cls, centre: Centre, boxes: Boxes) -> tuple[Region, np.ndarray]:
        """Also returns the sides that the ellipsoid ΔᵀHΔ <= -g·Δ then implies."""
        objective, (up, down) = centre.objective, boxes.sides
        if not 1 <= boxes.budget <= min(boxes.longest, objective.flippable.sum()):
            raise VerificationError("the budget is not between 1 and the number of rows that it draws on")
        if not ((boxes.sides >= NARROWEST) & (boxes.sides <= WIDEST)).all():
            raise VerificationError(f"a side is not between {NARROWEST:g} and {WIDEST:g}")
        secants = np.minimum(centre.rise(up) / up, centre.rise(-down) / down)
        metric = Metric.best(objective, objective.weights * secants * (1 - SLACK))
        if metric is None:
            raise VerificationError("the objective is not provably convex enough within them")
        g = pull(objective, metric, boxes.budget, boxes.longest)
        residual = centre.residual @ metric.lengths
        implied = (np.array([g.against, g.along]) + g.norms * (g.lengths[-1] + 2 * residual)) / 2
        implied = np.minimum(implied, g.norms * (g.lengths[-1] + residual)) * (1 + SLACK)
        return cls(centre, boxes.budget, boxes.sides, metric, g.lengths + residual), implied

    @classmethod
    def checked(cls, centre: Centre, boxes: Boxes) -> Region:
        region, implied = cls.assuming(centre, boxes)
        if boxes.multipliers is not None:
            if not (boxes.multipliers >= 0).all() or centre.objective.X.shape[1] > FULL_COLUMNS:
                raise VerificationError("a multiplier is negative, or there are too many columns for multipliers")
            implied = np.minimum(implied, region.row_totals(boxes.multipliers[None])[0])
        return region.closed(implied)

    def closed(self, implied: np.ndarray) -> Region:
        """Scores start at the centre and move continuously, so they cannot leave boxes that imply smaller ones."""
        if not (inside := (implied < self.sides).all(axis=0)).all():
            raise VerificationError(f"row {np.argmin(inside)} is not shown to stay in its box")
        return replace(self, sides=np.maximum(implied, NARROWEST))

    def row_totals(self, multipliers: np.ndarray) -> np.ndarray:
        """Bounds on each score's rise and fall, for each of several choices of multipliers: (choices, 2, m)."""
        X, directions = self.centre.objective.X, self.centre.row_directions
        totals, step = np.empty_like(multipliers), max(8, CELLS_AT_ONCE // X.shape[0])
        for start in range(0, X.shape[0], step):
            part = slice(start, start + step)
            for side, sign in enumerate((1, -1)):
                reach = self.reach(sign * X[part], sign * directions[part], self.budget)
                totals[:, side, part] = [reach.total(choice[side, part]) for choice in multipliers]
        return totals

    def reach(self, targets: np.ndarray, directions: np.ndarray, k: int) -> Reach:
        """Holds for any directions v, and is tight for v = -H⁻¹t."""
        centre, objective = self.centre, self.centre.objective
        a, rounding = objective.weights, objective.rounding
        c, errors = objective.scores(directions)
        terms, pulls = centre.curvature * c, objective.penalty * directions
        residuals = terms @ objective.X + pulls + targets
        doubt = (np.abs(terms) * (rounding + 2 * centre.errors)) @ objective.sizes + rounding * (
            abs(pulls) + abs(targets)
        )
        fixed = self.metric.norms(residuals, doubt) * self.lengths[k] + np.abs(directions) @ centre.residual
        fixed += 2 * errors @ a + np.sqrt(UNDERFLOW)
        gains = a * objective.y * c
        gains = np.where(objective.flippable, gains + SLACK * np.abs(gains), -np.inf)
        (bends_up, energies_up), (bends_down, energies_down) = self._pieces
        energies = np.where(c > 0, energies_up[:, None], energies_down[:, None])
        bends = np.abs(c) * np.where(c > 0, bends_up[:, None], bends_down[:, None])
        return Reach(self, k, fixed, gains, bends, energies)

    @cached_property
    def retreats(self) -> np.ndarray:
        """The most energy that flipping each row can supply."""
        objective = self.centre.objective
        return objective.weights * np.where(objective.y > 0, self.sides[1], self.sides[0]) * (1 + SLACK)

    @cached_property
    def _pieces(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For c > 0 and for c < 0, the largest energy on each piece of a box, and that times the largest bend."""
        centre, (up, down), tables = self.centre, self.sides, []
        for sign, near, far in ((1, -down, up), (-1, up, -down)):
            pieces = [(near, near), *((start * far, end * far) for start, end in pairwise(PIECES))]
            energies = np.array([np.abs(end) * centre.rise(end) for _, end in pieces])
            energies *= centre.objective.weights * (1 + SLACK)
            bends = np.array([sign * centre.bend(start) + SLACK for start, _ in pieces])
            tables.append((energies * bends, energies))
        return tables
