"""A set of flips that moves linear learners in general.

A smallest set only just tips the learner that it was made for, and seldom tips another. So take a logistic *stand-in*
past its cut-off by a margin, and let the panel say whether that margin is too small or larger than it need be. See
"Flips for an unknown learner" in docs/reference/methods.md.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import SGDClassifier

from flipbound._audit.attack.exchange import Candidate, Exchange
from flipbound._audit.effort import EFFORTS
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.panel.unknown.effort import PanelEffort
from flipbound._audit.panel.unknown.learners import Leads
from flipbound._audit.study import Study
from flipbound._audit.trials import SolverRecord, Trials
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Attack, Finding
from flipbound.evidence.audit.objective import Form
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline
from flipbound.utils.sgd import ScaledRows

FIRST_MARGIN = 2.0  # in the stand-in's score: a probability of 0.88
OVERSHOOT = (
    1.15  # aim past the least lead that is steady, as a margin that falls just short costs another round of fits
)
STEPS = -0.7, 1.0  # the furthest that one round moves the margin, as shares of its distance from the clean one
ROUNDS = 10  # margins that are tried for one target
WIDEST = 0.1  # columns for each row, beyond which the stand-in's penalty grows no further


@dataclass(frozen=True, eq=False)
class Reading:
    """What the panel made of a set that takes the stand-in's score to ``margin``."""

    margin: float
    leads: Leads
    attack: Attack | None = None  # if every fit gave the target its desired class

    @property
    def is_steady(self) -> bool:
        return self.attack is not None and self.leads.are_steady

    def better_margin(self, clean: Reading) -> float:
        """Where the last loss should become steady, if its mean lead is a straight line through the clean one."""
        leads, distance = self.leads, self.margin - clean.margin
        rises = np.maximum(leads.means - clean.leads.means, np.finfo(float).tiny)
        shortfalls = np.maximum(OVERSHOOT * leads.required - leads.means, -leads.of_fits.min(axis=1))
        return self.margin + distance * float(np.clip(shortfalls / rises, *STEPS).max())


@dataclass(frozen=True, eq=False)
class MarginSearch:
    problem: AuditProblem
    panel: FittedModel  # on the clean labels
    stand_in: Study
    effort: PanelEffort

    @classmethod
    def of(cls, problem: AuditProblem, panel: FittedModel, effort: PanelEffort, deadline: Deadline) -> MarginSearch:
        scaled = ScaledRows.of(problem.X)
        penalty = _penalty(scaled)
        form = Form("logistic", penalty, 1e-3 * penalty, 0.0)
        logistic = replace(problem, form=form, X=scaled.rows, targets=scaled.apply(problem.targets))
        # The margin is only an estimate, so fitting many sets side by side to drop one more row would be wasted.
        exchanges = replace(EFFORTS["quick"], exchanges=effort.exchanges, set_cells=0)
        stand_in = Study(logistic, exchanges, deadline, solver_hyperplanes=np.empty(0))
        stand_in.fit()
        return cls(problem, panel, stand_in, effort)

    def find(self, target: int) -> Finding:
        trials = Trials(self.problem, self.panel, SolverRecord(0), target)
        with np.errstate(all="ignore"):
            readings = self._readings(trials)
        # A set that every fit accepted is still an answer where the rows allow no steady one.
        attacks = [reading.attack for reading in readings if reading.attack and reading.is_steady]
        attacks = attacks or [reading.attack for reading in readings if reading.attack][-1:]
        attack = min(attacks, key=lambda attack: len(attack.rows), default=None)
        finding = Finding(target, attack=attack, refits=trials.log)
        check_finding(self.problem, finding, {})
        return finding

    def _readings(self, trials: Trials) -> list[Reading]:
        """Raise the margin until the panel is steady, then lower it while that promises to save enough."""
        halfspace, effort = self.stand_in.problem.halfspace(trials.target), self.effort
        clean = self._read(self.panel, trials.target, float(halfspace.normal @ self.stand_in.exact.hyperplane))
        too_small, enough = max(clean.margin, 0.0), math.inf
        margin, refinements = too_small + FIRST_MARGIN, self.panel.model.n_seeds  # few where fits are dear
        readings, tried = list[Reading](), {frozenset[int]()}
        for _ in range(ROUNDS):
            candidate = Exchange(self.stand_in, replace(halfspace, threshold=margin)).search()
            rows, reached = _leaving_both_classes(candidate, self.problem.y), margin + candidate.lead
            if self.stand_in.deadline.passed:
                break
            if frozenset(rows.tolist()) in tried:
                if enough < math.inf or not candidate.tips:
                    break
                margin += margin - clean.margin
                continue
            if (trial := trials.run(rows)) is None:
                break
            tried.add(frozenset(rows.tolist()))
            readings.append(reading := self._read(trial.fit, trials.target, reached, trial.attack))
            if reading.is_steady:
                enough = min(margin, reached)
            else:
                too_small = reached
            margin = _between(reading.better_margin(clean), too_small, enough, clean.margin)
            if enough < math.inf:
                if not refinements or enough - margin < effort.least_saving * (enough - clean.margin):
                    break
                refinements -= 1
        return readings

    def _read(self, fit: FittedModel, target: int, margin: float, attack: Attack | None = None) -> Reading:
        desired = int(self.problem.desired[target])
        leads = fit.model.leads(self.problem.targets[[target]], desired)
        if attack is None or not (least := float(leads.of_fits.min())) > 0:
            return Reading(margin, leads)
        return Reading(margin, leads, replace(attack, score=least * (2 * desired - 1)))


def _leaving_both_classes(candidate: Candidate, y: np.ndarray) -> np.ndarray:
    """Its rows, without the least useful one if they are exactly one class."""
    is_a_class = any(np.array_equal(np.sort(candidate.rows), np.flatnonzero(y == label)) for label in (0, 1))
    return candidate.inside()[:-1] if is_a_class else candidate.rows


def _between(margin: float, too_small: float, enough: float, clean: float) -> float:
    """Clear of the margins that are settled, so that each round learns something."""
    if enough == math.inf:
        return max(margin, too_small + 0.05 * (too_small - clean))
    return float(np.clip(margin, too_small + 0.2 * (enough - too_small), enough))


def _penalty(scaled: ScaledRows) -> float:
    """SGD's own, and more where there are few rows to a column: SGD stops long before it has fitted their noise."""
    m, d = scaled.rows.shape
    squared_length = float((scaled.rows * scaled.rows).sum()) / m
    return SGDClassifier().alpha * m + squared_length * min(d / m, WIDEST)
