"""What a change does to a row's slope, wherever in a range its score ends up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flipbound.evidence.audit.losses.base import FORMULA_ERROR
from flipbound.evidence.audit.objective import Objective
from flipbound.evidence.audit.threats import Threat


@dataclass(frozen=True, eq=False)
class Drops:
    """For each training row, bounds on δ: by how much a change lowers its weighted slope."""

    least: np.ndarray
    greatest: np.ndarray
    sizes: np.ndarray  # the two slopes that δ is the difference of, added; they scale a drift in the weights

    @classmethod
    def between(cls, objective: Objective, threat: Threat, ends: np.ndarray) -> Drops:
        """``ends`` has each row's lowest score, and its highest."""
        scores = np.array([*ends, *(np.clip(kink, *ends) for kink in objective.loss.kinks)])
        new_weights = threat.changed_weights(objective)
        old = objective.weights * objective.loss.derivatives(objective.y, scores)[0]
        new = new_weights * objective.loss.derivatives(threat.changed(objective)[0], scores)[0]
        error = FORMULA_ERROR * (objective.weights + new_weights) * (1 + np.abs(ends).max(axis=0))
        sizes = np.abs(old).max(axis=0) + np.abs(new).max(axis=0) + error
        return cls((old - new).min(axis=0) - error, (old - new).max(axis=0) + error, sizes)

    def times(self, factors: np.ndarray) -> np.ndarray:
        """A bound on each factor times δ."""
        return np.maximum(factors * self.least, factors * self.greatest)
