"""The losses that proofs know, and what the checker and the searches need of each."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit

from flipbound.evidence.rounding import EPSILON

# The absolute error of a few operations on slopes, relative to the square of the largest number among them.
FORMULA_ERROR = 64 * EPSILON


class Loss(ABC):
    """A convex function of a row's score, for a label of +1 or -1. The arguments broadcast."""

    name: ClassVar[str]
    at_zero: ClassVar[float]  # the loss of a score of 0, where every solver starts
    greatest_curvature: ClassVar[float]
    greatest_slope: ClassVar[float] = np.inf  # in absolute value
    # Between these scores, any a·slope(label) - b·slope(-label) must be monotone.
    kinks: ClassVar[tuple[float, ...]] = ()
    knots: ClassVar[tuple[float, ...]] = ()  # rising scores, between and beyond which the slope is nearly straight

    @cached_property
    def knot_slopes(self) -> np.ndarray:
        """The slopes of the labels +1 and -1 at minus infinity, each knot, and infinity: (2, knots + 2, 1)."""
        return self.slope(np.array([1.0, -1.0])[:, None, None], np.array([-np.inf, *self.knots, np.inf])[:, None])

    @cached_property
    def chord_errors(self) -> np.ndarray:
        """How far the slope can be from any of its chords, on each piece that the knots make: (knots + 1, 1)."""
        return np.zeros((len(self.knots) + 1, 1))

    @abstractmethod
    def slope(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the first derivative, correct to a few units in the last place."""

    @abstractmethod
    def curvature(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the second derivative."""

    @abstractmethod
    def least_curvature(self, labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return a lower bound on the curvature at every score from ``low`` to ``high``."""

    @abstractmethod
    def convex_span(self, labels: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return scores between which (score - pivot)·slope is convex.

        That function must be convex on one interval and concave on either side of it. The span need not be all of
        the interval. Also, of the slope's secants from one score to any other in a range, the least
        must be to one of the range's ends.
        """

    def derivatives(self, labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and the curvature, accurate only to a few units of the greatest curvature."""
        return self.slope(labels, scores), self.curvature(labels, scores)

    def slope_error(self, slopes: np.ndarray, score_errors: np.ndarray) -> np.ndarray:
        """Return an upper bound on the change in these slopes when the scores are off by ``score_errors``."""
        return self.greatest_curvature * score_errors


class SmoothLoss(Loss):
    """A loss whose curvature does not depend on the label, with the further functions that boxes need."""

    @abstractmethod
    def rise(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Return |q(u)|, the change in the slope when the score moves by u, without cancellation."""

    @abstractmethod
    def remainder_ratio(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Return κ(u), which is q's excess over its tangent divided by u·q. It must not rise as u grows."""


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


class Logistic(SmoothLoss):
    """log(1 + exp(-label * score))."""

    name = "logistic"
    at_zero = math.log(2)
    greatest_curvature = 0.25
    greatest_slope = 1.0
    knots = (-8.5, -6, -4.5, -3.6, -2.9, -2.3, -1.8, -1.4, -1, -0.6, 0, 0.6, 1, 1.4, 1.8, 2.3, 2.9, 3.6, 4.5, 6, 8.5)

    @cached_property
    def chord_errors(self) -> np.ndarray:
        # The slope's second derivative is under the curvature, and under 0.1. Beyond the knots it barely moves.
        knots = np.array(self.knots)
        bends = np.minimum(self.curvature(knots, np.clip(0, knots[:-1], knots[1:])), 0.1)
        return np.array([expit(knots[0]), *(bends * np.diff(knots) ** 2 / 8), expit(-knots[-1])])[:, None]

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


class SquaredHinge(Loss):
    """max(0, 1 - label * score)²."""

    name = "squared_hinge"
    at_zero = 1.0
    greatest_curvature = 2.0
    kinks = knots = (-1.0, 1.0)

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


# By the name that a run folder records.
LOSSES: dict[str, Loss] = {loss.name: loss for loss in (Squared(), Logistic(), SquaredHinge())}
