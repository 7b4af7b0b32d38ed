"""The terms whose energies add up to E(Δ): one for each distinct row, and the penalty on each coefficient.

A row's score moves by u = x·Δ and its slope by q(u), and its energy is u·q(u). A coefficient's score is the coefficient
itself. Arrays over the terms have the rows first, then the coefficients.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.losses import FORMULA_ERROR
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK, Objective
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.matrices import Matrix, column_squares, dense


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms around a reference hyperplane. Any will do: ``residual`` bounds its gradient, cell by cell."""

    merged: Objective  # in which identical rows are one, with their total weight
    group: np.ndarray  # each training row's position in it
    hyperplane: np.ndarray
    scores: np.ndarray
    l1_slopes: np.ndarray
    residual: np.ndarray

    @classmethod
    def of(cls, objective: Objective, threat: Threat, hyperplane: np.ndarray) -> Terms:
        objective.require_hyperplane(hyperplane)
        merged, group = _merged(objective)
        scores, score_errors = merged.scores(hyperplane[None])
        gradient, errors = merged.gradients(merged.clean, hyperplane[None], scores, score_errors)
        smooth = (merged.weights * merged.loss.slope(merged.y, scores[0])) @ merged.X + merged.penalty * hyperplane
        # The computed scores and merged weights stand for the true ones. That shifts every later gradient a little.
        heaviest = 2 * np.maximum(objective.weights, threat.changed_weights(objective))
        shifts = (heaviest * objective.loss.greatest_curvature * score_errors[0, group]) @ objective.magnitudes
        slopes = np.abs(merged.loss.slope(merged.y, scores[0]))
        shifts += objective.rounding * ((merged.weights * slopes) @ merged.magnitudes)
        residual = np.abs(gradient[0]) + 4 * errors[0] + shifts
        if not np.isfinite(residual).all():
            raise VerificationError("the hyperplane's gradient cannot be computed")
        return cls(merged, group, hyperplane, scores[0], merged.l1_slopes(hyperplane, smooth), residual)

    @property
    def n_rows(self) -> int:
        return len(self.scores)

    @cached_property
    def penalty(self) -> np.ndarray:
        return np.resize(self.merged.penalty, len(self.hyperplane))

    @cached_property
    def slopes(self) -> np.ndarray:
        return self.merged.loss.slope(self.merged.y, self.scores)

    @cached_property
    def column_lengths(self) -> np.ndarray:
        return np.sqrt(column_squares(self.merged.X, np.ones(self.n_rows)))

    @cached_property
    def units(self) -> np.ndarray:
        """A move of each term that is like a move of 1 in a score. A coefficient's depends on its column's size."""
        typical_cells = self.column_lengths / np.sqrt(self.n_rows)
        return np.append(np.ones(self.n_rows), 1 + 1 / np.where(typical_cells > 0, typical_cells, 1))

    def normals(self, terms: np.ndarray) -> np.ndarray:
        """The x of these terms."""
        is_row, normals = terms < self.n_rows, np.zeros((len(terms), len(self.hyperplane)))
        normals[is_row] = self._rows(terms[is_row])
        normals[~is_row, terms[~is_row] - self.n_rows] = 1
        return normals

    def _rows(self, terms: np.ndarray) -> np.ndarray:
        return dense(self.merged.X[terms])

    def moves(self, steps: np.ndarray, X: Matrix) -> np.ndarray:
        """Return the u of each row's term under each step. ``X`` is the merged rows, in any precision."""
        return steps @ X.T

    def metric(self, sides: np.ndarray) -> Metric:
        """Return a metric in which Δ's squared length is at most its energy, while each u is within ``sides``.

        ``sides[0]`` is how far each term's score may rise, and ``sides[1]`` how far it may fall.
        """
        merged, ends = self.merged, sides * [[1], [-1]]
        row_ends, coefficient_ends = ends[:, : self.n_rows], ends[:, self.n_rows :]
        rises = np.abs(merged.loss.slope(merged.y, self.scores + row_ends) - self.slopes)
        rises -= FORMULA_ERROR * (1 + np.abs(self.scores) + np.abs(row_ends))
        secants = (rises.clip(0) / np.abs(row_ends)).min(axis=0)
        # The L1 penalty resists in both directions only where it holds a coefficient at 0.
        pinned = (merged.l1_penalty - np.sign(coefficient_ends) * self.l1_slopes) / np.abs(coefficient_ends)
        penalty = merged.penalty + pinned.min(axis=0) * (self.hyperplane == 0)
        metric = Metric.best(merged.with_penalty(penalty * (1 - SLACK)), merged.weights * secants * (1 - SLACK))
        if metric is None:
            raise VerificationError("the objective is not provably convex enough within the sides")
        return metric

    def norms(self, metric: Metric) -> np.ndarray:
        return np.append(metric.norms(self.merged.X), metric.lengths)


def _merged(objective: Objective) -> tuple[Objective, np.ndarray]:
    X, group = objective.X, np.arange(len(objective.y))
    first: np.ndarray | slice = slice(None)
    if isinstance(X, np.ndarray):
        # Rows are sorted by a digest, as a sorted copy of them would take several times their memory.
        digests = [
            blake2b(row.tobytes() + label.tobytes(), digest_size=24).digest()
            for row, label in zip(X, objective.y, strict=True)
        ]
        _, distinct, among_distinct = np.unique(np.array(digests, "V24"), return_index=True, return_inverse=True)
        if len(distinct) < len(X):
            first, group = distinct, among_distinct
    weights = np.bincount(group, objective.weights)
    merged = replace(
        objective, X=X[first], y=objective.y[first], sample_weights=weights, class_weights=np.ones(2), masses=None
    )
    return merged, group
