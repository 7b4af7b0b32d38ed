"""The loss of LinearSVC."""

import numpy as np

from flipbound.evidence.audit.losses.base import Loss


class SquaredHinge(Loss):
    """max(0, 1 - label * score)²."""

    name = "squared_hinge"
    at_zero = 1.0
    greatest_curvature = 2.0
    kinks = (-1.0, 1.0)

    def slope(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return -2 * labels * np.maximum(1 - labels * scores, 0)

    def curvature(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return 2 * (labels * scores < 1).astype(scores.dtype)

    def least_curvature(self, labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.minimum(self.curvature(labels, low), self.curvature(labels, high))

    def convex_span(self, labels: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A parabola meets a line at a margin of 1. The corner is concave unless the pivot lies beyond it.
        furthest = np.where(labels * pivots >= 1, np.inf, 1 - 1e-6)
        return np.where(labels > 0, -np.inf, -furthest), np.where(labels > 0, furthest, np.inf)
