"""Weighted rows in whitened coordinates, where a hyperplane cannot be long unless it gets rows badly wrong.

A share's equation holds only up to a residual, and this is what limits the harm that a residual can do. See
docs/reference/evidence.md, "Residuals".
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from flipbound.errors import VerificationError
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.witness import sides
from flipbound.evidence.rounding import EPSILON, UNDERFLOW
from flipbound.utils.matrices import dense

LARGEST_DEFECT = 0.1  # four of these leave σ² - L·b above 0.53, and the rest of the way to 1/2 covers their rounding


@dataclass(frozen=True, eq=False)
class WhitenedRows:
    """The rows a_j = w_j z_j T. Every hyperplane φ in these coordinates has ‖φ‖ <= ``length_per_deficit`` · N."""

    rows: np.ndarray
    error_bounds: np.ndarray  # on each row's distance from the exact one, and on its rounding in a sum over the rows
    length_per_deficit: float

    @classmethod
    def of(
        cls, problem: Problem, positions: np.ndarray, weights: np.ndarray, balance: np.ndarray, relations: np.ndarray
    ) -> WhitenedRows:
        """For weights above 0 and a balance in [0, 1]. T is a computed inverse, and need not be accurate."""
        x = dense(problem.X[positions])
        x = x[:, _needed_columns(problem, x, relations)]
        n, k = len(x), x.shape[1] + 1
        with np.errstate(all="ignore"):  # an overflow ends in a NaN or an infinity, which fails the test below
            weighted = np.column_stack([x, np.ones(n)]) * (weights * problem.y[positions])[:, None]
            T = _inverse_factor(weighted * np.sqrt(balance)[:, None])
            rows = weighted @ T
            lengths = _lengths(rows)

            # Twice what k products, a weight and the rounding of decimal cells can lose.
            distances = _lengths(((k + 3) * EPSILON * np.abs(weighted) + UNDERFLOW) @ abs(T))
            rounding = (n + 3) * EPSILON
            error_bounds = distances + rounding * lengths
            longest = (lengths + distances).max()

            # This sum's rounding is under rounding · Σ balance · length², and so under longest · imbalance.
            gram = np.linalg.norm((rows.T * balance) @ rows - np.eye(k))
            displacement = np.sqrt(balance @ distances**2)
            imbalance = np.linalg.norm(balance @ rows) + balance @ error_bounds
        if not (gram <= LARGEST_DEFECT and displacement <= LARGEST_DEFECT):
            raise VerificationError("its rows come too close to lying on one hyperplane")
        if not longest * imbalance <= LARGEST_DEFECT:
            raise VerificationError("its balance does not make the rows sum to zero")
        return cls(rows, error_bounds, 4 * longest)

    def residual_bounds(self, piece: slice, multipliers: np.ndarray) -> np.ndarray:
        """Upper bounds on ‖a_i - Σ_j P_ij a_j‖ for the exact rows. The multipliers P are not negative."""
        residuals = self.rows[piece] - multipliers @ self.rows
        return _lengths(residuals) + self.error_bounds[piece] + multipliers @ self.error_bounds


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.linalg.norm(rows, axis=1) + np.sqrt(UNDERFLOW)


def _inverse_factor(rows: np.ndarray) -> np.ndarray:
    """R⁻¹ of the QR factorisation in which R has a positive diagonal; not finite if there is none."""
    n, k = rows.shape
    if n >= k and np.isfinite(rows).all():
        R = np.asarray(np.linalg.qr(rows, mode="r"))
        if R.diagonal().all():
            return linalg.solve_triangular(R * np.sign(R.diagonal())[:, None], np.eye(k), check_finite=False)
    return np.full((k, k), np.nan)


def _needed_columns(problem: Problem, x: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """Marks the columns that vary on these rows, less the last column of each hyperplane that holds them all exactly.

    Such a column follows from earlier ones and the intercept, so a hyperplane can do without it.
    """
    needed = (x != x[0]).any(axis=0)
    for index, relation in enumerate(relations):
        if len(relation) != x.shape[1] + 1 or not np.isfinite(relation).all() or not relation[:-1].any():
            raise VerificationError(f"relation {index} is not a hyperplane over these columns")
        columns = np.flatnonzero(relation[:-1])
        distinct = np.unique(x[:, columns], axis=0, return_index=True)[1]  # as each is scored in exact arithmetic
        if sides(problem, x[distinct] * (relation[:-1] != 0), relation[None]).any():
            raise VerificationError(f"relation {index} does not hold on every row")
        needed[columns[-1]] = False
    return needed
