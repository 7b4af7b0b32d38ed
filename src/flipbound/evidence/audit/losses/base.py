"""What the checker and the searches need to know of a loss."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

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

    @abstractmethod
    def slope(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The first derivative, correct to a few units in the last place."""

    @abstractmethod
    def curvature(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The second derivative."""

    @abstractmethod
    def least_curvature(self, labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """A lower bound on the curvature at every score from ``low`` to ``high``."""

    @abstractmethod
    def convex_span(self, labels: np.ndarray, pivots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores between which (score - pivot)·slope is convex.

        That function must be convex on one interval and concave on either side of it. The span need not be all of
        the interval. Also, of the slope's secants from one score to any other in a range, the least
        must be to one of the range's ends.
        """

    def derivatives(self, labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the curvature, for a caller that needs them only to a few units of the greatest curvature."""
        return self.slope(labels, scores), self.curvature(labels, scores)

    def slope_error(self, slopes: np.ndarray, score_errors: np.ndarray) -> np.ndarray:
        """An upper bound on the change in these slopes when the scores are off by ``score_errors``."""
        return self.greatest_curvature * score_errors


class SmoothLoss(Loss):
    """One whose curvature does not depend on the label. Boxes need this much more of it."""

    @abstractmethod
    def rise(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        """|q(u)|: by how much the slope changes when the score moves by u, without cancellation."""

    @abstractmethod
    def remainder_ratio(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        """κ(u): q's excess over its tangent, divided by u·q. It must not rise as u grows."""
