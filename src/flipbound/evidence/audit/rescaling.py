"""What it does to a fit that a StandardScaler is fitted again on fewer rows.

A new mean only moves the intercept. A new scale only changes the penalty: in the clean features' units, a column's is
multiplied by the variance v that the remaining rows have there. Each removed row has a share in how far v is from 1.
See "A scaler that is fitted again" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from flipbound.evidence.audit.objective import SLACK, Objective
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.audit.tolerance import Tolerance

# Proofs cover removals that keep this share of the rows, and this much of every column's standard deviation.
LEAST_KEPT, LEAST_SCALE = 0.8, 0.25
GREATEST_SCALE = LEAST_KEPT**-0.5 + SLACK
# Of a column's mean, in standard deviations. It needs no slack: LEAST_SCALE keeps the true shift 2% under it.
GREATEST_SHIFT = (1 / LEAST_KEPT - 1) ** 0.5


@dataclass(frozen=True, eq=False)
class Rescaling:
    objective: Objective
    threat: Threat

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each row's share in |v - 1|, by column. With n left, v - 1 = Σ (1 - z²)/n - (Σ z/n)² over removed rows."""
        squares = self.objective.standard_scores**2
        return (np.abs(1 - squares) + GREATEST_SHIFT**2 * squares) / (LEAST_KEPT * len(squares)) + SLACK

    @cached_property
    def most_changes(self) -> int:
        """The most removals that the proofs cover."""
        threat, m = self.threat, len(self.objective.y)
        if not self.objective.standardised:
            return m
        drifts = threat.ranked(self._shares[threat.editable].T).cumsum(axis=1).max(axis=0)
        return int(((drifts < 1 - LEAST_SCALE**2) & (m - threat.most_rows[1:] >= LEAST_KEPT * m)).sum())

    def drifts(self, k: int) -> np.ndarray:
        """Return the least and the greatest v - 1 of each column under k changes. Both are 0 for other columns."""
        m, gone = len(self.objective.y), self.threat.most_rows[k]
        left, drifts = max(m - gone, 1), np.zeros((2, len(self.objective.penalty)))
        # (Σ z)² is at most the rows that are gone times Σ z².
        drifts[0, self.objective.standardised] = -(self._worst_squares[k] * m / left - gone) / left - SLACK
        drifts[1, self.objective.standardised] = gone / left + SLACK
        return drifts

    @cached_property
    def _worst_squares(self) -> np.ndarray:
        """For each k and column, a bound on Σ z² less the number of rows gone, plus the most that can be gone."""
        excesses = self.objective.standard_scores.T**2 - 1
        return np.column_stack([self.threat.worst_sums(column) + self.threat.most_rows for column in excesses])

    def pulls(self, moves: np.ndarray, coefficients: np.ndarray) -> np.ndarray | float:
        """Bound how much each row's removal can add to the penalty's slope along any vector within ``moves``.

        ``coefficients`` bounds the new fit's. The last axis of both may hold many classes' hyperplanes, end to end.
        """
        objective = self.objective
        if not objective.standardised:
            return 0.0
        width = len(objective.penalty)
        slopes = objective.penalty * coefficients.reshape(-1, width) + objective.l1_penalty
        sizes = (moves.reshape(*moves.shape[:-1], -1, width) * slopes).sum(axis=-2)
        return sizes[..., objective.standardised] @ self._shares.T  # the shares' slack covers these sums

    def enlarged(self, objective: Objective) -> Objective:
        """Return the objective with cells at least as large as any that the solver can be given."""
        if not objective.standardised:
            return objective
        shifts = sparse.csr_array(np.ones((len(objective.y), 1))) @ sparse.csr_array(
            self._where(GREATEST_SHIFT, 0)[None]
        )
        X = (abs(objective.X) + shifts) * self._where(1 / LEAST_SCALE, 1)
        return replace(objective, X=sparse.csr_array(X) if sparse.issparse(X) else X)

    def in_clean_units(self, tolerance: Tolerance) -> Tolerance:
        """Convert a tolerance from the solver's units, in which a cell x is (x - shift)/scale."""
        if not self.objective.standardised:
            return tolerance
        scales, shifts = self._where(GREATEST_SCALE, 1), self._where(GREATEST_SHIFT, 0)
        of_intercept = tolerance.box[-1] + tolerance.axes[-1] * tolerance.radii.max()
        drift = tolerance.drift * self._where(1 / LEAST_SCALE, 1)
        drift[-1] += drift @ shifts
        return replace(
            tolerance,
            box=scales * tolerance.box + shifts * of_intercept,
            axes=scales * tolerance.axes,
            drift=drift,
            score_rounding=tolerance.score_rounding * (1 + np.linalg.norm(shifts)) / LEAST_SCALE,
        )

    def _where(self, if_standardised: float, otherwise: float) -> np.ndarray:
        columns = np.arange(len(self.objective.penalty))
        return np.where(np.isin(columns, self.objective.standardised), if_standardised, float(otherwise))
