"""What the checker and the searches need to know of a loss."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np


class Loss(ABC):
    """A convex function of a row's score, for a label of +1 or -1. The arguments broadcast."""

    name: ClassVar[str]
    at_zero: ClassVar[float]  # the loss of a score of 0, where every solver starts
    greatest_curvature: ClassVar[float]

    @abstractmethod
    def slope(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The first derivative, correct to a few units in the last place."""

    @abstractmethod
    def curvature(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The second derivative."""

    @abstractmethod
    def least_curvature(self, labels: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """A lower bound on the curvature at every score from ``low`` to ``high``."""

    def slope_error(self, slopes: np.ndarray, score_errors: np.ndarray) -> np.ndarray:
        """An upper bound on the change in these slopes when the scores are off by ``score_errors``."""
        return self.greatest_curvature * score_errors
