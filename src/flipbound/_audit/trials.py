"""Fresh fits of the user's model: to confirm a set of changes, and to watch its solver keep its stopping rule."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from flipbound._audit.estimator.refit import FittedModel, Predictions, RefitError, Refitter
from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED, Attack, RefitLog
from flipbound.evidence.audit.objective import Labelling
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline

PROBES, MORE_PROBES = 2, 24  # fits with a few random flips; more if the solver uses half of its iterations
ROOM_TO_SPARE = 10.0  # after a miss, certificates cover this many times what would have been enough
WIDEST_COVERAGE = 1e9


@dataclass(frozen=True)
class SolverRecord:
    """How the solver did in the first fits. A ``coverage`` of 0 means that nothing will be claimed about it."""

    coverage: float
    miss: str = ""

    @classmethod
    def probed(cls, problem: AuditProblem, clean: FittedModel, seed: int, deadline: Deadline) -> SolverRecord:
        if problem.rule is None:
            return cls(0)
        rng, editable = np.random.default_rng(seed), np.flatnonzero(problem.threat.editable)
        enough, busiest = 1.0, 0.0
        for probe in range(1 + MORE_PROBES):
            if probe > PROBES and busiest <= 0.5:
                break
            if deadline.passed:
                return cls(0)
            y = problem.y.copy()
            y[rng.permutation(editable)[: probe and 1 + 2 * (probe % 2)]] ^= 1
            try:
                fit = clean.refitter.refit(y) if probe else clean
            except RefitError:
                continue
            if fit is None:
                continue
            busiest = max(busiest, fit.share_of_iterations)
            while miss := solver_miss(problem, fit, y, enough):
                if miss == UNCONVERGED or enough >= WIDEST_COVERAGE:
                    return cls(0, miss)
                enough *= 10
        return cls(1.0 if enough == 1 else ROOM_TO_SPARE * enough)


def solver_miss(problem: AuditProblem, fit: FittedModel, y: np.ndarray, coverage: float) -> str:
    """How this fit of the classes ``y`` falls outside the coverage, or "" if it is inside."""
    objective, tolerance, changes = problem.objective, problem.tolerance(coverage), int((y != problem.y).sum())
    if changes > tolerance.most_changes:
        return ""
    hyperplanes = fit.hyperplane()[None, : len(objective.penalty)]
    labelling = Labelling(2.0 * y[None] - 1, objective.weights[None])
    gradient = objective.gradients(labelling, hyperplanes, hyperplanes @ objective.X.T, np.zeros((1, len(y))))[0][0]
    if tolerance.covers(gradient, changes):
        return ""
    return UNCONVERGED if fit.share_of_iterations >= 1 else STOPPED_SHORT


@dataclass(frozen=True, eq=False)
class Trial:
    labels: np.ndarray
    fit: FittedModel
    predictions: Predictions  # for the one target
    attack: Attack | None  # if they gave it the desired class


@dataclass(eq=False)
class Trials:
    """The fits for one target, with a log of those that went wrong."""

    problem: AuditProblem
    refitter: Refitter
    solver: SolverRecord
    target: int
    log: RefitLog = field(init=False)

    def __post_init__(self) -> None:
        self.log = RefitLog(miss=self.solver.miss)

    def run(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Trial | None:
        """None if the model cannot be trained so. Without ``labels``, each row gets the other one of two classes."""
        y, desired = self.problem.y.copy(), int(self.problem.desired[self.target])
        y[rows] = 1 - y[rows] if labels is None else labels
        try:
            if (fit := self.refitter.refit(y)) is None:
                return None
            predictions = fit.predict_target(self.target)
        except RefitError as error:
            self.log = replace(self.log, failures=self.log.failures + 1, error=self.log.error or str(error))
            return None
        if self.solver.coverage and not self.log.miss:
            self.log = replace(self.log, miss=solver_miss(self.problem, fit, y, self.solver.coverage))
        rows, score = np.sort(rows), predictions.score(0, desired)
        attack = Attack(rows, y[rows], score, predictions.probability(0, desired, self.refitter.positive))
        return Trial(y, fit, predictions, attack if predictions.classes[0] == desired and np.isfinite(score) else None)

    def confirmed(self, rows: np.ndarray) -> Attack | None:
        trial = self.run(rows)
        return trial.attack if trial else None
