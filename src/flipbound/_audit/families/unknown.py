"""A set of flips that moves linear learners in general.

A smallest set only just tips the learner that it was made for, and seldom tips another. So take a logistic *stand-in*
past its cut-off by a margin, and let the panel say whether that margin is too small or larger than it need be. See
"Flips for an unknown learner" in docs/reference/methods.md.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import SGDClassifier

from flipbound._audit.attack.exchange import ChangedFit, Exchange
from flipbound._audit.audited import UNKNOWN, AuditedModel
from flipbound._audit.effort import EFFORTS, PanelEffort
from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.families.base import Family
from flipbound._audit.optimum import Optimum
from flipbound._audit.prepare import AuditOptions, prepare
from flipbound._audit.trials import Trials
from flipbound.data.arrays import as_tables
from flipbound.data.encoding.encoder import encoded
from flipbound.errors import InputError, counted, listing, quoted
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.findings import Attack, Finding
from flipbound.evidence.audit.objective import Formulation
from flipbound.utils.matrices import Matrix, dense
from flipbound.utils.sgd import ScaledRows

FIRST_MARGIN = 2.0  # in the stand-in's score: a probability of 0.88
OVERSHOOT = (
    1.15  # aim past the least lead that is steady, as a margin that falls just short costs another round of fits
)
STEPS = -0.7, 1.0  # the furthest that one round moves the margin, as shares of its distance from the clean one
ROUNDS = 10  # margins that are tried for one target
WIDEST = 0.1  # columns for each row, beyond which the stand-in's penalty grows no further
NO_PROOF = "nothing is proved of a learner that is not known; an audit of the model itself can prove more"
LOSSES = ("hinge", "log_loss", "modified_huber")
MORE_EPOCHS = 12
DEVIATIONS = 1.5  # standard deviations by which each loss's mean score must pass the cut-off
FEW_SEEDS = 0.9  # and so many more, over the number of seeds: one fit's snapshots hide how far other fits differ


@dataclass(frozen=True, eq=False)
class PanelVerdict:
    """What the panel made of a set that takes the stand-in's score to ``margin``."""

    margin: float
    leads: PanelLeads
    attack: Attack | None = None  # if every fit gave the target its desired class

    @property
    def is_steady(self) -> bool:
        return self.attack is not None and self.leads.are_steady

    def better_margin(self, clean: PanelVerdict) -> float:
        """Estimate where the last loss becomes steady, if its mean lead is a straight line through the clean one."""
        leads, distance = self.leads, self.margin - clean.margin
        rises = np.maximum(leads.means - clean.leads.means, np.finfo(float).tiny)
        shortfalls = np.maximum(OVERSHOOT * leads.required - leads.means, -leads.of_fits.min(axis=1))
        return self.margin + distance * float(np.clip(shortfalls / rises, *STEPS).max())


class UnknownFamily(Family):
    """A learner that is only known to be linear. Its clean fit is the panel's."""

    batch = 1  # a target takes many fits, so each is worth saving, and worth a worker of its own
    has_yardstick = False

    @cached_property
    def stand_in(self) -> Optimum:
        scaled, question = ScaledRows.of(self.problem.X), self.problem.question
        penalty = _penalty(scaled)
        rows = replace(self.problem, X=scaled.rows, question=replace(question, targets=scaled.apply(question.targets)))
        logistic = ConvexProblem.of(rows, Formulation("logistic", penalty, 1e-3 * penalty, 0.0))
        # The margin is only an estimate, so fitting many sets side by side to drop one more row would be wasted.
        effort = replace(EFFORTS["quick"], exchanges=self.effort.panel.exchanges, set_cells=0)
        return Optimum(logistic, effort, self.deadline, solver_hyperplanes=np.empty(0))

    def warm_up(self) -> None:
        self.stand_in.exact  # noqa: B018

    def _memory(self, keeps_rows: bool = True) -> tuple[int, int]:
        return super()._memory(keeps_rows)  # its stand-in keeps scaled rows, and so does each fit of its panel

    def find(self, target: int, lemmas: Established) -> Finding:
        trials = self.trials(target)
        with np.errstate(all="ignore"):
            verdicts = self._verdicts(trials)
        # A set that every fit accepted is still an answer where the rows allow no steady one.
        attacks = [verdict.attack for verdict in verdicts if verdict.attack and verdict.is_steady]
        attacks = attacks or [verdict.attack for verdict in verdicts if verdict.attack][-1:]
        attack = min(attacks, key=lambda attack: len(attack.rows), default=None)
        finding = Finding(target, attack=attack, refits=trials.log)
        check_finding(self.problem, finding, {})
        return finding

    def _verdicts(self, trials: Trials) -> list[PanelVerdict]:
        """Raise the margin until the panel is steady, then lower it while that promises to save enough."""
        logistic, effort = self.stand_in.problem, self.effort.panel
        halfspace = logistic.question.halfspace(trials.target, logistic.form)
        clean = self._read(self.clean, trials.target, float(halfspace.normal @ self.stand_in.exact.hyperplane))
        too_small, enough = max(clean.margin, 0.0), math.inf
        margin, refinements = too_small + FIRST_MARGIN, self.clean.model.n_seeds  # few where fits are dear
        verdicts, tried = list[PanelVerdict](), {frozenset[int]()}
        for _ in range(ROUNDS):
            changed = Exchange(self.stand_in, replace(halfspace, threshold=margin)).search()
            rows, reached = _leaving_both_classes(changed, self.problem.y), margin + changed.lead
            if self.stand_in.deadline.passed or len(rows) > self.up_to:
                break
            if frozenset(rows.tolist()) in tried:
                if enough < math.inf or not changed.tips:
                    break
                margin += margin - clean.margin
                continue
            if (trial := trials.run(rows)) is None:
                break
            tried.add(frozenset(rows.tolist()))
            verdicts.append(verdict := self._read(trial.fit, trials.target, reached, trial.attack))
            if verdict.is_steady:
                enough = min(margin, reached)
            else:
                too_small = reached
            margin = _between(verdict.better_margin(clean), too_small, enough, clean.margin)
            if enough < math.inf:
                if not refinements or enough - margin < effort.least_saving * (enough - clean.margin):
                    break
                refinements -= 1
        return verdicts

    def _read(self, fit: FittedModel, target: int, margin: float, attack: Attack | None = None) -> PanelVerdict:
        desired = int(self.problem.question.desired[target])
        leads = fit.model.leads(self.problem.question.targets[[target]], desired)
        if attack is None or not (least := float(leads.of_fits.min())) > 0:
            return PanelVerdict(margin, leads)
        return PanelVerdict(margin, leads, replace(attack, score=least * (2 * desired - 1)))


def _leaving_both_classes(changed: ChangedFit, y: np.ndarray) -> np.ndarray:
    """Return the changed rows, without the least useful one if they are exactly one class."""
    is_a_class = any(np.array_equal(np.sort(changed.rows), np.flatnonzero(y == label)) for label in (0, 1))
    return changed.inside()[:-1] if is_a_class else changed.rows


def _between(margin: float, too_small: float, enough: float, clean: float) -> float:
    """Choose the next margin clear of those that are settled, so that each round learns something."""
    if enough == math.inf:
        return max(margin, too_small + 0.05 * (too_small - clean))
    return float(np.clip(margin, too_small + 0.2 * (enough - too_small), enough))


def _penalty(scaled: ScaledRows) -> float:
    """Return SGD's own penalty, or more with few rows to a column: SGD stops long before it fits their noise."""
    m, d = scaled.rows.shape
    squared_length = float((scaled.rows * scaled.rows).sum()) / m
    return SGDClassifier().alpha * m + squared_length * min(d / m, WIDEST)


def prepare_unknown(
    examples: ModelInput, options: AuditOptions, effort: PanelEffort, seed: int
) -> tuple[AuditedModel, FittedModel]:
    _require_answerable(examples, options)
    examples = _as_numbers(examples)
    panel = SGDPanel(effort.repeats(examples.X), seed % 2**32)
    audited, clean = prepare(panel, examples, options, seed)
    audited = audited.recording(
        victim=UNKNOWN,
        name="unknown, but linear",
        details=[_in_words(panel)],
        warnings=[],  # that SGD does not converge is part of what it stands in for
        reason=NO_PROOF,
        training_accuracy=None,
    )
    if not options.subject.one_by_one:  # the panel's mean then stands in
        return audited, clean
    least = np.array([clean.model.leads(audited.targets[[i]], label).least for i, label in enumerate(audited.desired)])
    prediction = np.where(least > 0, audited.desired, 1 - audited.desired)
    score = least * (2 * audited.desired - 1)
    return replace(audited, prediction=prediction, refit_prediction=prediction, score=score), clean


def _require_answerable(examples: ModelInput, options: AuditOptions) -> None:
    if options.threshold is not None or options.pos_label is not None or options.fit_params or options.freeze:
        raise InputError(
            "An unknown learner has no cut-off or settings to give. Leave out threshold, pos_label, fit_params and "
            "freeze (--threshold, --pos-label, --groups and --freeze), or audit the model itself."
        )
    if len(examples.classes) > 2:
        raise InputError(
            f"An audit of an unknown learner needs two classes, and there are {len(examples.classes):,} "
            f"({listing(examples.classes)}). Keep the rows of two classes, set {quoted(examples.classes[0])} against "
            "the rest, or give a list of models."
        )


def _as_numbers(examples: ModelInput) -> ModelInput:
    """Give the input the labels 0 and 1, and encode its rows unless they are encoded already."""
    if not examples.encoding:
        examples = replace(examples, **vars(encoded(examples.holding(*as_tables(examples.X, examples.targets)))))
    return replace(examples, labels=np.arange(2), series=None)


def _in_words(panel: SGDPanel) -> str:
    return (
        f"A panel of {len(LOSSES) * panel.n_seeds} fits stands in for it: SGDClassifier on standardised features, with "
        f"{counted(panel.n_seeds, 'seed')} for each of the losses {', '.join(LOSSES)}. Each fit is then watched "
        f"for {MORE_EPOCHS} more epochs, to see how far its scores wander."
    )


@dataclass(frozen=True, eq=False)
class PanelLeads:
    """How far the panel puts one target on the side of its desired class."""

    of_snapshots: np.ndarray  # (losses, snapshots)

    @property
    def of_fits(self) -> np.ndarray:
        """The leads where each fit stopped by itself: (losses, seeds)."""
        return self.of_snapshots[:, :: 1 + MORE_EPOCHS]

    @property
    def means(self) -> np.ndarray:
        return self.of_snapshots.mean(axis=1)

    @property
    def required(self) -> np.ndarray:
        """For each loss, the mean at which a fresh fit should agree too."""
        return (DEVIATIONS + FEW_SEEDS / self.of_fits.shape[1]) * self.of_snapshots.std(axis=1, ddof=1)

    @property
    def are_steady(self) -> bool:
        return bool(self.of_fits.min() > 0 and (self.means >= self.required).all())

    @property
    def least(self) -> float:
        """The least lead, positive if no flip is needed. A stray snapshot does not count against a steady panel."""
        return float((self.of_fits if self.are_steady else self.of_snapshots).min())


class SGDPanel(ClassifierMixin, BaseEstimator):
    """SGD with three losses, on standardised rows with the labels 0 and 1. It predicts by its snapshots' mean.

    Where SGD stops is largely chance, so one fit says little of the next. Each fit therefore goes on for some more
    epochs, and its hyperplane is kept after each. These *snapshots* show the spread of a score for a fraction of the
    cost of as many fits.
    """

    def __init__(self, n_seeds: int = 1, random_state: int | None = None) -> None:
        self.n_seeds = n_seeds
        self.random_state = random_state

    def fit(self, X: Matrix, y: np.ndarray, sample_weight: np.ndarray | None = None) -> SGDPanel:
        scaled = ScaledRows.of(X)
        # Drawn seeds, so that a fit which the user makes with the run's own seed had no part in the choice.
        seeds = np.random.default_rng(self.random_state).integers(2**31, 2**32, (len(LOSSES), self.n_seeds))
        self.snapshots_ = np.array(
            [
                [hyperplane for seed in own_seeds for hyperplane in _snapshots(scaled, y, sample_weight, loss, seed)]
                for loss, own_seeds in zip(LOSSES, seeds.tolist(), strict=True)
            ]
        )
        mean = self.snapshots_.mean(axis=(0, 1))
        self.classes_, self.coef_, self.intercept_ = np.arange(2), mean[None, :-1], mean[-1:]
        return self

    def decision_function(self, X: Matrix) -> np.ndarray:
        return X @ self.coef_[0] + self.intercept_

    def predict(self, X: Matrix) -> np.ndarray:
        return (self.decision_function(X) > 0).astype(int)

    def leads(self, row: Matrix, desired: int) -> PanelLeads:
        scores = self.snapshots_[..., :-1] @ dense(row)[0] + self.snapshots_[..., -1]
        return PanelLeads(scores * (2 * desired - 1))


def _snapshots(
    scaled: ScaledRows, y: np.ndarray, weights: np.ndarray | None, loss: str, seed: int
) -> Iterator[np.ndarray]:
    # With a number for its random_state, every further epoch would take the rows in the same order.
    model = SGDClassifier(loss=loss, random_state=np.random.RandomState(seed))
    for train in (model.fit, *[model.partial_fit] * MORE_EPOCHS):
        train(scaled.rows, y, sample_weight=weights)
        yield scaled.in_original_units(np.append(model.coef_[0], model.intercept_))
