"""Straight lines under each term's tilted energy, and what their sum says about a score.

For a tilt v, a term's tilted energy is f(u) = (u + c)·q(u), with c = x·v. It need not be convex, but a line can lie
under it across the term's box. If the lines' slopes add up to a multiple of a normal, their sum bounds that normal's
score. The evidence stores one point Δ, and each line touches f near its u = x·Δ. See "Lines" in
docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.losses import FORMULA_ERROR, Loss
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.rounding import EPSILON

BISECTIONS = 9
ROUNDED_CORNER = 0.02  # of a coefficient's reach: over this width, the lines under an L1 term turn round its corner
POINTS_AT_ONCE = 32  # enough for BLAS to run at speed
CELLS_AT_ONCE = 1 << 15  # points x rows: stays in the cache


@dataclass(frozen=True, eq=False)
class Cuts:
    """For each of n normals z:  scale·(z·Δ) <= offset + ‖residual‖·√E + the total tilted energy."""

    scales: np.ndarray
    offsets: np.ndarray
    residuals: np.ndarray
    residual_errors: np.ndarray

    @classmethod
    def of(
        cls, normals: np.ndarray, points: np.ndarray, totals: np.ndarray, errors: np.ndarray, offsets: np.ndarray
    ) -> Cuts:
        """Build the cuts from Σ slope·x over each point's lines, a bound on its errors, and their summed offsets."""
        scales = np.vecdot(totals, points) / np.vecdot(normals, points)
        wanted = scales[:, None] * normals
        return cls(scales, offsets, wanted - totals, errors + 2 * EPSILON * (np.abs(wanted) + np.abs(totals)))

    @classmethod
    def joined(cls, parts: Sequence[Cuts]) -> Cuts:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, chosen: np.ndarray) -> Cuts:
        return Cuts(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def residual_norms(self, metric: Metric) -> np.ndarray:
        return metric.norms(self.residuals, self.residual_errors)


class Lines(Protocol):
    """A way to draw lines under all terms' energies from a point."""

    def cuts(self, normals: np.ndarray, points: np.ndarray) -> Cuts: ...


def tilted_energy(loss: Loss, constants: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return f and its derivative for a weight of 1, from these of `Minorants.constants`."""
    y, scores, clean_slopes, shifts = constants
    slopes, curvatures = loss.derivatives(y, scores + u)
    rises, lever = slopes - clean_slopes, u + shifts
    return lever * rises, rises + lever * curvatures


@dataclass(frozen=True, eq=False)
class Minorants:
    """Lines under the terms' tilted energies, valid while every u is within ``sides``."""

    terms: Terms
    sides: np.ndarray
    tilt: np.ndarray
    coefficient_reach: np.ndarray  # roughly; no bound depends on its accuracy

    @cached_property
    def ends(self) -> np.ndarray:
        """Each term's lowest and highest u."""
        return np.array([-self.sides[1], self.sides[0]])

    @cached_property
    def shifts(self) -> np.ndarray:
        """Each row's c: its product with the tilt."""
        return self.terms.merged.X @ self.tilt

    def row_energy(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return f and its derivative, for a weight of 1."""
        return tilted_energy(self.terms.merged.loss, self.constants, u)

    @cached_property
    def constants(self) -> np.ndarray:
        """Each row's label, clean score, clean slope and c."""
        return np.array([self.terms.merged.y, self.terms.scores, self.terms.slopes, self.shifts])

    @cached_property
    def row_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's lowest and highest u, and f there."""
        ends = self.ends[:, : self.terms.n_rows]
        return ends, self.row_energy(ends)[0]

    @cached_property
    def spans(self) -> np.ndarray:
        """For each row, a lowest and a highest u between which f is convex."""
        terms = self.terms
        return np.array(terms.merged.loss.convex_span(terms.merged.y, terms.scores - self.shifts)) - terms.scores

    @cached_property
    def knees(self) -> np.ndarray:
        """The lowest and the highest u whose tangent passes under f at the box's ends. Both lie where f is convex."""
        terms, (ends, at_ends), span = self.terms, self.row_ends, self.spans
        knees = ends.clip(*span)
        values, slopes = self.row_energy(knees)
        sides, rows = np.nonzero(~(values + slopes * (ends - knees) <= at_ends))  # the others have their knee
        end, at_end, span = ends[sides, rows], at_ends[sides, rows], span[:, rows]
        inner, outer = np.arcsinh(knees[1 - sides, rows]), np.arcsinh(knees[sides, rows])  # a box may be very wide
        energy = partial(tilted_energy, terms.merged.loss, self.constants[:, rows])
        for _ in range(BISECTIONS):
            u = np.sinh(middle := (inner + outer) / 2)
            values, slopes = energy(u)
            under = values + slopes * (end - u) <= at_end
            inner, outer = np.where(under, middle, inner), np.where(under, outer, middle)
        knees[sides, rows] = np.sinh(inner).clip(*span)
        return knees

    def row_lines(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and offset of a line under each row's f, for a weight of 1: f(u) >= slope·u - offset.

        A tangent lies under f where that is convex. Elsewhere f is concave, so the line only has to be lowered to f at
        the box's ends.
        """
        (low, high), (at_low, at_high) = self.row_ends
        u = np.minimum(np.maximum(u, self.knees[0]), self.knees[1])
        values, slopes = self.row_energy(u)
        at_low = np.minimum(values + slopes * (low - u), at_low)
        at_high = np.minimum(values + slopes * (high - u), at_high)
        slopes = (at_high - at_low) / (high - low)
        return slopes, slopes * low - at_low

    def penalty_lines(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and the offset of a line under the tilted energy of each coefficient's penalty."""
        terms, tilt = self.terms, self.tilt
        slopes, offsets = terms.merged.penalty * (2 * steps + tilt), terms.merged.penalty * steps**2
        if not terms.merged.l1_penalty.any():
            return slopes, offsets
        # The L1 term is straight on both sides of the corner at which the coefficient is 0, and may jump there.
        (low, high), corner = self.ends[:, terms.n_rows :], -terms.hyperplane
        below, above = -terms.merged.l1_penalty - terms.l1_slopes, terms.merged.l1_penalty - terms.l1_slopes
        at_low, at_high = ((end + tilt) * np.where(end < corner, below, above) for end in (low, high))
        inside = (low <= corner) & (corner <= high)
        chord = (at_high - at_low) / (high - low)
        middle = np.where(inside, corner, 0)
        at_middle = at_low + chord * (middle - low)
        at_middle = np.where(inside, np.minimum(at_middle, np.minimum(*((middle + tilt) * [below, above]))), at_middle)
        left, right = (at_middle - at_low) / (middle - low), (at_high - at_middle) / (high - middle)
        turn = np.clip(0.5 + (steps - middle) / (ROUNDED_CORNER * self.coefficient_reach), 0, 1)
        l1_slopes = left + turn * (right - left)
        points = (low, at_low), (middle, at_middle), (high, at_high)
        return slopes + l1_slopes, offsets + np.max([l1_slopes * u - value for u, value in points], axis=0)

    @cached_property
    def _formula_error(self) -> float:
        """A bound on the total offset's error. It also covers the rounding of c, and of merged rows' weights."""
        terms, merged, widths = self.terms, self.terms.merged, self.sides.max(axis=0)
        # Beyond its knees a row's slope stays within bounds, so only one of f's factors grows with the box.
        near = 1 + np.abs(terms.scores) + np.abs(self.knees).max(axis=0) + merged.magnitudes @ np.abs(self.tilt)
        relative = FORMULA_ERROR + 4 * EPSILON * (np.bincount(terms.group) + np.count_nonzero(self.tilt))
        far = near + widths[: terms.n_rows]
        of_rows = (1 + merged.loss.greatest_curvature) * (relative * merged.weights) @ (near * far)
        reaches = 1 + widths[terms.n_rows :] + np.abs(self.tilt)
        return float(of_rows + FORMULA_ERROR * (merged.l1_penalty @ reaches))

    def cuts(self, normals: np.ndarray, points: np.ndarray) -> Cuts:
        """Draw a cut at each point. Any point is valid, and that of least tilted energy for its score is tight."""
        merged, step = self.terms.merged, max(1, CELLS_AT_ONCE // self.terms.n_rows)
        totals, penalty_offsets = self.penalty_lines(points)
        sizes = np.abs(totals) + merged.penalty * np.abs(self.tilt)
        offsets = penalty_offsets.sum(axis=1) + merged.rounding * np.abs(penalty_offsets).sum(axis=1)
        for start in range(0, len(points), POINTS_AT_ONCE):
            part = slice(start, start + POINTS_AT_ONCE)
            slopes = points[part] @ merged.X.T  # each row's u, until its line's slope takes its place
            for first in range(0, len(slopes), step):
                some = slice(first, first + step)
                slopes[some], row_offsets = self.row_lines(slopes[some])
                slopes[some] *= merged.weights
                offsets[part][some] += row_offsets @ merged.weights + merged.rounding * (
                    abs(row_offsets) @ merged.weights
                )
            totals[part] += slopes @ merged.X
            sizes[part] += np.sqrt(np.vecdot(slopes, slopes))[:, None] * self.terms.column_lengths
        return Cuts.of(normals, points, totals, merged.rounding * sizes, offsets + self._formula_error)
