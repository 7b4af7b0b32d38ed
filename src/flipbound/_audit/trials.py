"""Fresh fits of the user's model: to confirm a set of changes, and to watch its solver keep its stopping rule."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from flipbound._audit.estimator.features import classifier_rows
from flipbound._audit.estimator.refit import FittedModel, Predictions, RefitError
from flipbound._audit.softmax import softmax_gradient
from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED, Attack, Reached, RefitLog
from flipbound.evidence.audit.problem import BINARY, SOFTMAX, AuditProblem
from flipbound.evidence.audit.threats import REMOVED, Removal
from flipbound.utils.deadline import Deadline

PROBES, MORE_PROBES = 2, 24  # fits with a few random changes; more if the solver uses half of its iterations
SEARCH_SEEDS, FRESH_SEEDS = range(1, 10), range(10, 20)  # draws: a random model's set must work on all the first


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
        busiest = 0.0
        for probe in range(1 + MORE_PROBES):
            if probe and not problem.rule.tol and not problem.rule.stall:
                break  # a direct solver has no tolerance to miss
            if probe > PROBES and busiest <= 0.5:
                break
            if deadline.passed:
                return cls(0)
            y = problem.y.copy()
            rows = rng.permutation(editable)[: probe and 1 + 2 * (probe % 2)]
            y[rows] = problem.threat.new_classes((y[rows] + 1) % problem.n_classes)
            try:
                fit = clean.refitter.refit(y) if probe else clean
            except RefitError:
                continue
            if fit is None:
                continue
            busiest = max(busiest, fit.share_of_iterations)
            if miss := solver_miss(problem, fit, y, 1.0):  # the next fit may miss by any amount
                return cls(0, miss)
        return cls(1.0)


def solver_miss(problem: AuditProblem, fit: FittedModel, y: np.ndarray, coverage: float) -> str:
    """How this fit of the classes ``y`` falls outside the coverage, or "" if it is inside."""
    if len(np.unique(y[y != REMOVED])) < problem.n_classes:
        return ""  # it has fewer hyperplanes than the objective
    objective, changes = problem.objective, problem.threat.count(np.flatnonzero(y != problem.y))
    if (y == REMOVED).any():
        return solver_miss(_as_refitted(problem, fit, np.flatnonzero(y != REMOVED)), fit, y[y != REMOVED], coverage)
    hyperplanes, longest = fit.hyperplanes(len(objective.penalty)), problem.rule and problem.rule.longest
    if problem.strategy == SOFTMAX:
        covered = problem.tolerance(coverage).covers(softmax_gradient(objective, y, hyperplanes.ravel()), changes)
    else:
        parts = (
            [(problem, y)] if problem.strategy == BINARY else [(part, y == c) for c, part in enumerate(problem.parts)]
        )
        covered = all(
            _is_covered(part, np.flatnonzero(labels != part.y), hyperplane, coverage)
            for (part, labels), hyperplane in zip(parts, hyperplanes, strict=True)
        )
    if covered and not (longest and np.linalg.norm(hyperplanes, axis=1).max() > longest):
        return ""
    return UNCONVERGED if fit.share_of_iterations >= 1 else STOPPED_SHORT


def _as_refitted(problem: AuditProblem, fit: FittedModel, kept: np.ndarray) -> AuditProblem:
    """The rows that were left, as this fit's own steps gave them to its solver."""
    assert problem.form is not None
    return replace(
        problem,
        form=replace(problem.form, standardised=(), most_changes=None),
        threat=Removal(np.zeros(len(kept), bool)),
        X=classifier_rows(fit, kept) if fit.transformers else problem.X[kept],
        y=problem.y[kept],
        weights=problem.weights[kept],
    )


def _is_covered(problem: AuditProblem, rows: np.ndarray, hyperplane: np.ndarray, coverage: float) -> bool:
    objective, tolerance, changes = problem.objective, problem.tolerance(coverage), problem.threat.count(rows)
    if changes > tolerance.most_changes:
        return True  # no certificate speaks of so many
    scores, labelling = hyperplane[None] @ objective.X.T, problem.threat.applied(objective, [rows])
    return tolerance.covers(objective.gradients(labelling, hyperplane[None], scores, 0 * scores)[0][0], changes)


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
    clean: FittedModel
    solver: SolverRecord
    target: int
    log: RefitLog = field(init=False)

    def __post_init__(self) -> None:
        self.log = RefitLog(miss=self.solver.miss)

    def run(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Trial | None:
        """None if the model cannot be trained so. Without ``labels``, a flip is to the other one of two classes."""
        y = self.problem.y.copy()
        y[rows] = self.problem.threat.new_classes(1 - y[rows] if labels is None else labels)
        try:
            if (fit := self.clean.refitter.refit(y)) is None:
                return None
            predictions = fit.predict_target(self.target)
        except RefitError as error:
            self.log = replace(self.log, failures=self.log.failures + 1, error=self.log.error or str(error))
            return None
        if not self.log.miss:
            self.log = replace(self.log, miss=self._miss(fit, y))
        rows = np.sort(rows)
        attack = self._attack(rows, y[rows], predictions)
        if attack and self.clean.refitter.unset_seeds and not all(self.tips(y, draw) for draw in SEARCH_SEEDS):
            attack = None
        return Trial(y, fit, predictions, attack)

    def tips(self, y: np.ndarray, draw: int) -> bool:
        """Whether a fit with another seed gives the target a class that is asked for."""
        try:
            return self._is_asked(int(self.clean.refitter.reseeded(draw).fit(y).predict_target(self.target).classes[0]))
        except RefitError:
            return False

    def on_fresh_seeds(self, attack: Attack | None) -> Attack | None:
        """Note how often a random model's set works with seeds that had no part in choosing it."""
        if attack is None or not self.is_random:
            return attack
        y = self.problem.y.copy()
        y[attack.rows] = attack.labels
        worked = sum(self.tips(y, draw) for draw in FRESH_SEEDS)
        return replace(attack, fresh_seeds=len(FRESH_SEEDS), fresh_seeds_worked=worked)

    @property
    def is_random(self) -> bool:
        return bool(self.clean.refitter.unset_seeds)

    def _miss(self, fit: FittedModel, y: np.ndarray) -> str:
        return solver_miss(self.problem, fit, y, self.solver.coverage) if self.solver.coverage else ""

    def _is_asked(self, label: int) -> bool:
        problem = self.problem
        if problem.predictions is None:
            return bool(label == problem.desired[self.target])
        return bool(label != problem.predictions[self.target])

    def _attack(self, rows: np.ndarray, labels: np.ndarray, predictions: Predictions) -> Attack | None:
        problem, positive, label = self.problem, self.clean.refitter.positive, int(predictions.classes[0])
        attack = Attack(rows, labels, predictions.score(0, label), predictions.probability(0, label, positive))
        if not self._is_asked(label) or not np.isfinite(attack.score):
            return None
        if problem.predictions is None:
            return attack
        before = self.clean.predict_target(self.target)
        return replace(attack, reached=Reached(label, before.score(0, label), before.probability(0, label, positive)))

    def confirmed(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Attack | None:
        trial = self.run(rows, labels)
        return trial.attack if trial else None
