"""Ridge: sort the rows' effects, and confirm the shortest prefix that crosses."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...evidence.model.findings import Finding, Flips, Floor
from ...evidence.model.metric import Metric
from ...evidence.model.ridge import Effects
from ...models.newton import Newton
from ...models.noise import solver_noise
from ...models.prefix import shortest
from .auditor import NOISY, TRIES, Auditor

ACCURACY = 1e-11


@dataclass(frozen=True, eq=False)
class RidgeAudit:
    auditor: Auditor
    newton: Newton
    metric: Metric
    noise: np.ndarray

    @classmethod
    def of(cls, auditor: Auditor) -> RidgeAudit | None:
        """None if the objective has no provably unique minimiser."""
        question, objective = auditor.question, auditor.question.objective
        if question.ridge_metric is None:
            return None
        newton = Newton.at(objective, objective.weights)

        def exact(y: np.ndarray) -> np.ndarray:
            return newton.solve(objective.weights, ((objective.weights * y) @ objective.X)[None], ACCURACY)[0]

        noise = solver_noise(question, auditor.clean, auditor.refit, exact, auditor.seed, auditor.deadline)
        return cls(auditor, newton, question.ridge_metric, noise)

    def find(self, target: int) -> Finding:
        auditor, objective, goal = self.auditor, self.newton.objective, self.auditor.question.goal(target)
        direction = self.newton.solve(objective.weights, goal.t[None], ACCURACY)[0]
        effects = Effects.of(objective, self.metric, goal, direction)
        # Twice the doubt keeps each claim clear of the checker's own rounding on another machine.
        bound = effects.fewest(objective.flippable, self.noise[target] + effects.doubt)
        order = np.flatnonzero(objective.flippable)
        order = order[np.argsort(-effects.gains[order], kind="stable")]
        crossing = np.flatnonzero(effects.start + effects.gains[order].cumsum() > 2 * effects.doubt) + 1

        def trial(size: int) -> Flips | None:
            return auditor.confirmed(target, order[:size])

        flips = None
        if len(crossing):
            flips = shortest(trial, crossing[0], crossing[-1], crossing[0], 1, TRIES, auditor.deadline)
        floor = Floor(bound) if bound > 1 else None
        return Finding(target, direction, floor, flips and replace(flips, proved=True), NOISY if bound == 0 else "")
