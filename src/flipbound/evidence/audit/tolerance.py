"""The fits that a bound covers: all those whose gradient is small enough for the solver to stop.

A solver returns a hyperplane at which the gradient is some small ρ, not 0. That hyperplane is the exact minimiser
of the objective minus ρ·θ. So a proof that holds for every ρ in a `Tolerance` holds for every fit that the solver
can return. See "Real solvers" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK, Objective
from flipbound.evidence.audit.questions import Halfspace


@dataclass(frozen=True, eq=False)
class Tolerance:
    """Upper bounds on the three parts that add up to ρ, and on the errors of the prediction itself."""

    objective: Objective
    box: np.ndarray  # on each entry of the first part
    axes: np.ndarray  # the second part is axes * z ...
    radii: np.ndarray  # ... with z no longer than radii[k] after k changes
    label_noise: float  # the third is Σ √weight·z·x over the rows, with z no longer than this
    drift: np.ndarray  # on each coefficient's error, once the solver has stopped
    score_rounding: float  # on a score's rounding, for each unit of the target's length
    threshold_error: float  # on how far rounding moves the score at which the decision changes
    most_changes: int  # beyond these, the solver may minimise something else

    @classmethod
    def exact(cls, objective: Objective) -> Tolerance:
        """Return the tolerance that covers the exact minimiser alone."""
        m, zeros = len(objective.y), np.zeros_like(objective.penalty)
        return cls(objective, zeros, zeros, np.zeros(m + 1), 0.0, zeros, 0.0, 0.0, m)

    def widened(self, factor: float) -> Tolerance:
        return replace(self, box=factor * self.box, radii=factor * self.radii, label_noise=factor * self.label_noise)

    def repeated(self, times: int) -> Tolerance:
        """Return the tolerance for this many hyperplanes, end to end."""
        return replace(
            self, box=np.tile(self.box, times), axes=np.tile(self.axes, times), drift=np.tile(self.drift, times)
        )

    def along(self, directions: np.ndarray, k: int) -> np.ndarray:
        """Return a bound on ρ·v for each direction v."""
        if not self.label_noise:
            return self.along_solved(directions, 0.0, k)
        scores, errors = self.objective.scores(directions)
        return self.along_solved(directions, np.sqrt((np.abs(scores) + errors) ** 2 @ self.objective.weights), k)

    def along_solved(self, directions: np.ndarray, lengths: np.ndarray | float, k: int) -> np.ndarray:
        """Bound ρ·v without a pass over the rows, given bounds on each √(Σ weight·(x·v)²)."""
        total = np.abs(directions) @ self.box + self.radii[k] * np.linalg.norm(directions * self.axes, axis=-1)
        return (total + self.label_noise * lengths) * (1 + SLACK)

    def norm(self, metric: Metric, k: int) -> float:
        """Bound ρ's norm. Only the squared loss has label noise, and its Hessian keeps that norm under z's."""
        box = metric.box_norm(self.box) if self.box.any() else 0.0
        ball = self.radii[k] * metric.ball_norm(self.axes) if self.radii[k] else 0.0
        return (box + ball + self.label_noise) * (1 + SLACK)

    def prediction_error(self, halfspace: Halfspace) -> float:
        """Return how far short of the threshold a hyperplane must stay, for the model's own prediction to stay too."""
        normal = halfspace.normal
        error = np.abs(normal) @ self.drift + self.score_rounding * np.linalg.norm(normal) + self.threshold_error
        return float(error) * (1 + SLACK)

    def covers(self, gradient: np.ndarray, k: int) -> bool:
        """Say whether a fit with this gradient passes the tests that every covered fit passes."""
        objective = self.objective
        columns = np.resize(objective.column_lengths, len(gradient))
        box = self.box + columns * (columns @ self.drift)  # the drift moves the gradient too
        beyond = np.sign(gradient) * np.maximum(np.abs(gradient) - box, 0)
        direction = beyond / np.where(self.axes > 0, self.axes, 1) ** 2
        rest = replace(self, box=np.zeros_like(box))
        return bool(beyond @ direction <= rest.along(direction[None], k)[0])
