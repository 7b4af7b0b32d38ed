"""The loss of ridge classification."""

import numpy as np

from flipbound.evidence.audit.losses.base import SmoothLoss


class Squared(SmoothLoss):
    """(score - label)² / 2."""

    name = "ridge"
    at_zero = 0.5
    greatest_curvature = 1.0

    def slope(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores - labels

    def curvature(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.ones_like(scores)

    def least_curvature(self, labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.ones_like(low)

    def convex_span(self, labels: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.full_like(pivots, -np.inf), np.full_like(pivots, np.inf)

    def rise(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        return np.abs(u)

    def remainder_ratio(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        return np.zeros_like(u)
