"""Fresh fits of the user's model: to confirm a set of changes, to watch its solver, and to measure the yardstick."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from flipbound._audit.audited import AuditedModel
from flipbound._audit.estimator.features import classifier_rows
from flipbound._audit.estimator.refit import FittedModel, Predictions, RefitError, Refitter
from flipbound._audit.ledger import Draw
from flipbound.evidence.audit.families import AuditProblem, ConvexProblem
from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED, Attack, Reached, RefitLog
from flipbound.evidence.audit.threats import REMOVED, Removal
from flipbound.utils.deadline import Deadline

PROBES, MORE_PROBES = 2, 24  # fits with a few random changes; more if the solver uses half of its iterations
SEARCH_SEEDS, FRESH_SEEDS = range(1, 10), range(10, 20)  # draws: a random model's set must work on all the first


@dataclass(frozen=True, eq=False)
class SolverWatch:
    """A watch that holds fits to their solver's stopping rule. Without a problem, nothing is claimed of the solver."""

    problem: ConvexProblem | None = None
    miss: str = ""  # in the first fits

    @classmethod
    def probed(cls, problem: ConvexProblem, clean: FittedModel, seed: int, deadline: Deadline) -> SolverWatch:
        """Try the clean fit and a few changed ones. If one misses the rule, the next may miss it by any amount."""
        if problem.rule is None:
            return cls()
        rng, editable = np.random.default_rng(seed), np.flatnonzero(problem.threat.editable)
        watch, busiest = cls(problem), 0.0
        for probe in range(1 + MORE_PROBES):
            if probe and not problem.rule.tol and not problem.rule.stall:
                break  # a direct solver has no tolerance to miss
            if probe > PROBES and busiest <= 0.5:
                break
            if deadline.passed:
                return cls()
            y = problem.y.copy()
            rows = rng.permutation(editable)[: probe and 1 + 2 * (probe % 2)]
            y[rows] = problem.threat.new_classes((y[rows] + 1) % problem.n_classes)
            with suppress(RefitError):
                if (fit := clean.refitter.refit(y) if probe else clean) is not None:
                    busiest = max(busiest, fit.share_of_iterations)
                    if miss := watch.miss_of(fit, y):
                        return cls(miss=miss)
        return watch

    def miss_of(self, fit: FittedModel, y: np.ndarray) -> str:
        """Say how this fit of the classes ``y`` misses the rule, or return "" if it does not."""
        problem, kept = self.problem, np.flatnonzero(y != REMOVED)
        if problem is None or len(np.unique(y[kept])) < problem.n_classes:  # it then has fewer hyperplanes
            return ""
        if len(kept) < len(y):
            problem, y = _as_refitted(problem, fit, kept), y[kept]
        hyperplanes, longest = fit.hyperplanes(len(problem.objective.penalty)), problem.rule and problem.rule.longest
        if problem.meets_rule(hyperplanes, y) and not (longest and np.linalg.norm(hyperplanes, axis=1).max() > longest):
            return ""
        return UNCONVERGED if fit.share_of_iterations >= 1 else STOPPED_SHORT


def _as_refitted(problem: ConvexProblem, fit: FittedModel, kept: np.ndarray) -> ConvexProblem:
    """Return the rows that were left, as this fit's own steps gave them to its solver."""
    return replace(
        problem,
        form=replace(problem.form, standardised=(), most_changes=None),
        threat=Removal(np.zeros(len(kept), bool)),
        X=classifier_rows(fit, kept) if fit.transformers else problem.X[kept],
        y=problem.y[kept],
        weights=problem.weights[kept],
    )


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
    target: int
    watch: SolverWatch = field(default_factory=SolverWatch)
    up_to: float = math.inf  # no larger set is looked for
    log: RefitLog = field(init=False)

    def __post_init__(self) -> None:
        self.log = RefitLog(miss=self.watch.miss)

    def run(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Trial | None:
        """Fit these changes, or return None if that fails. Without ``labels``, a flip is to the other class."""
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
            self.log = replace(self.log, miss=self.watch.miss_of(fit, y))
        rows = np.sort(rows)
        attack = self._attack(rows, y[rows], predictions)
        if attack and self.clean.refitter.unset_seeds and not all(self.tips(y, draw) for draw in SEARCH_SEEDS):
            attack = None
        return Trial(y, fit, predictions, attack)

    def tips(self, y: np.ndarray, draw: int) -> bool:
        """Say whether a fit with another seed gives the target a class that is asked for."""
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

    def _is_asked(self, label: int) -> bool:
        return label in self.problem.aims(self.target)

    def _attack(self, rows: np.ndarray, labels: np.ndarray, predictions: Predictions) -> Attack | None:
        problem, positive, label = self.problem, self.clean.refitter.positive, int(predictions.classes[0])
        attack = Attack(rows, labels, predictions.score(0, label), predictions.probability(0, label, positive))
        if not self._is_asked(label) or not np.isfinite(attack.score):
            return None
        if len(problem.aims(self.target)) == 1:
            return attack
        before = self.clean.predict_target(self.target)
        return replace(attack, reached=Reached(label, before.score(0, label), before.probability(0, label, positive)))

    def confirmed(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Attack | None:
        trial = self.run(rows, labels)
        return trial.attack if trial else None


def random_changes(problem: AuditProblem, rng: np.random.Generator, k: int) -> np.ndarray:
    """Return the labels after k random changes. A flip is to any other class."""
    rows, y = problem.threat.random_set(rng, k), problem.y.copy()
    y[rows] = problem.threat.new_classes((y[rows] + rng.integers(1, problem.n_classes, len(rows))) % problem.n_classes)
    return y


@dataclass(eq=False)
class RandomFits:
    """Fits after random changes, for the yardstick."""

    audited: AuditedModel
    refitter: Refitter
    seed: int
    deadline: Deadline
    seconds: float = 0.0  # that the last fit took

    def moved(self, draw: Draw) -> dict[Draw, int | None]:
        """Count the targets that this draw moves, unless the fit would outlast the deadline."""
        if self.deadline.remaining <= self.seconds:
            return {}
        start = time.monotonic()
        try:
            count = self._count(draw)
        except RefitError:
            count = None
        self.seconds = time.monotonic() - start
        return {draw: count}

    def _count(self, draw: Draw) -> int | None:
        audited, problem, rng = self.audited, self.audited.problem, np.random.default_rng([self.seed, *draw])
        if (fit := self.refitter.refit(random_changes(problem, rng, draw[0]))) is None:
            return None
        classes = fit.predict_targets().classes
        return sum(int(classes[i]) in problem.aims(i) for i in np.flatnonzero(audited.open).tolist())
