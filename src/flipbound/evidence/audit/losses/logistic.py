"""The loss of logistic regression."""

import math

import numpy as np
from scipy.special import expit

from flipbound.evidence.audit.losses.base import SmoothLoss


class Logistic(SmoothLoss):
    """log(1 + exp(-label * score))."""

    name = "logistic"
    at_zero = math.log(2)
    greatest_curvature = 0.25
    greatest_slope = 1.0

    def slope(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return -labels * expit(-labels * scores)

    def curvature(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        tail = expit(-np.abs(scores))
        return tail * (1 - tail)

    def least_curvature(self, labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self.curvature(labels, np.maximum(np.abs(low), np.abs(high)))

    def convex_span(self, labels: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # It is convex where (s - pivot)·tanh(s/2) <= 2, and |tanh(s/2)| is under both 1 and |s|/2.
        root = np.sqrt(pivots**2 + 16)
        return np.minimum(pivots - 1.99, (pivots - root) / 2), np.maximum(pivots + 1.99, (pivots + root) / 2)

    def derivatives(self, labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore"):  # NumPy's exp is several times as fast as SciPy's expit
            misfits = 1 / (1 + np.exp(labels * scores))
        return -labels * misfits, misfits * (1 - misfits)

    def slope_error(self, slopes: np.ndarray, score_errors: np.ndarray) -> np.ndarray:
        # Moving a score by e changes the slope by at most the factor exp(e).
        return np.abs(slopes) * np.expm1(score_errors)

    def rise(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        side = np.sign(u)
        return expit(side * (scores + u)) * expit(-side * scores) * -np.expm1(-np.abs(u))

    def remainder_ratio(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (1 / u - 1 / np.expm1(u) if u.any() else 0.5) - expit(scores)
