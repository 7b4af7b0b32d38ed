"""Quick stand-ins for the user's model. The attack steers by them, and only its best sets get a fresh fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.neighbors import NearestNeighbors

from flipbound._audit.attack.rankings import Ranker, RestRanker, SoftmaxRanker, Surrogate, from_clean_labels
from flipbound._audit.estimator.refit import FittedModel, Predictions, RefitError
from flipbound._audit.families.base import Family
from flipbound._audit.families.convex import ConvexFamily
from flipbound._audit.families.vote import PartAttack, VoteFamily
from flipbound._audit.optimum import Optimum
from flipbound.evidence.audit.families import AuditProblem, Softmax, Vote
from flipbound.evidence.audit.tally import products
from flipbound.evidence.audit.threats import REMOVED, Removal
from flipbound.utils.matrices import Matrix, compact, dense, with_ones

ACCURACY, SOFTMAX_ACCURACY = 0.02, 0.3  # of a Newton step, which only has to steer
MOST_WEIGHTS = 2e7  # of a vote that are held; beyond it the attack aims at a sample of the targets
NEIGHBOURS = 10
PART_CELLS = 1e5  # what even a small part's fit costs


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a stand-in makes of the labels ``y``. In its predictions, the class with the top score wins."""

    y: np.ndarray
    predictions: Predictions
    training_scores: np.ndarray | None = None
    state: Any = None  # for the next fit to start from


def _predicted(scores: np.ndarray) -> Predictions:
    return Predictions(scores.argmax(axis=1), scores, None)


@dataclass(frozen=True, eq=False)
class StandIn(ABC):
    problem: AuditProblem

    @property
    def n_views(self) -> int:
        """In how many ways it can estimate the influences."""
        return 1

    @property
    def is_exact(self) -> bool:
        """Whether it ranks sets just as fresh fits would, so that only its best needs one."""
        return True

    @property
    def targets(self) -> np.ndarray:
        """The targets that it predicts."""
        return np.arange(len(self.problem.question.clean))

    @property
    def cost(self) -> float:
        """Roughly the work of a fit, in passes over one cell."""
        return float(self.problem.X.size * (self.problem.n_classes - 1))

    @cached_property
    def clean(self) -> Outcome:
        outcome = self.fit(self.problem.y, None)
        assert outcome is not None
        return outcome

    @abstractmethod
    def fit(self, y: np.ndarray, near: Outcome | None) -> Outcome | None:
        """Return the outcome of these labels, or None if they cannot be fitted."""

    @abstractmethod
    def influences(self, pulls: np.ndarray, at: Outcome, view: int) -> np.ndarray:
        """Estimate, as a `Ranker` does, each change's effect on the sum of the targets' scores times ``pulls``."""

    @cached_property
    def _target_rows(self) -> Matrix:
        return with_ones(self.problem.question.targets)


@dataclass(frozen=True, eq=False)
class Minimiser(StandIn):
    """The exact minimiser of a known objective, which a few Newton steps take from one set to the next."""

    optimum: Optimum

    @property
    def is_exact(self) -> bool:
        return False  # the user's solver stops somewhere near

    def fit(self, y: np.ndarray, near: Outcome | None) -> Outcome:
        problem, objective, kept = self.optimum.problem, self.optimum.objective, y != REMOVED
        if isinstance(problem, Softmax):
            changed = replace(problem, y=np.where(kept, y, problem.y), weights=problem.weights * kept)
            state: Any = (near.state if near else self.optimum.softmax).minimised(changed, SOFTMAX_ACCURACY, 0.2)
            hyperplanes = state.hyperplane.reshape(problem.n_classes, -1)
        else:
            starts = near.state if near else [part.exact.hyperplane for part in self.optimum.parts]
            hyperplanes = state = np.array(list(self._minimised_parts(y, starts)))
        training = objective.X @ hyperplanes.T
        scores = self._target_rows[:, : hyperplanes.shape[1]] @ hyperplanes.T
        if problem.n_classes == 2:
            training, scores = training * [-0.5, 0.5], (scores - problem.form.threshold) * [-0.5, 0.5]
        return Outcome(y, _predicted(scores), training, state)

    def _minimised_parts(self, y: np.ndarray, starts: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        labels = [1] if self.problem.n_classes == 2 else range(self.problem.n_classes)
        for label, part, start in zip(labels, self.optimum.parts, starts, strict=True):
            rows = np.flatnonzero((y == REMOVED) | ((y == label) != (self.problem.y == label)))
            yield part.exact.newton.minimise(part.threat.applied(part.objective, [rows]), start, ACCURACY)[0][0]

    def influences(self, pulls: np.ndarray, at: Outcome, view: int) -> np.ndarray:
        assert at.training_scores is not None
        ranker = (SoftmaxRanker if isinstance(self.problem, Softmax) else RestRanker)(self.optimum)
        return ranker.influences(pulls.T @ self._target_rows, at.y, at.training_scores, False)


def _through_weights(problem: AuditProblem, weights: Any, pulls: np.ndarray) -> np.ndarray:
    """Return the influences in a vote with these weights, of shape (targets, rows)."""
    effects = (weights.T @ pulls.astype(weights.dtype)).T.astype(float)
    if isinstance(problem.threat, Removal):
        return -effects[problem.y, np.arange(len(problem.y))][None]
    return from_clean_labels(effects, problem.y)


@dataclass(frozen=True, eq=False)
class Recount(StandIn):
    """A vote whose weights ignore the labels, and so are computed once."""

    problem: Vote

    @property
    def _is_linear(self) -> bool:
        return self.problem.rule.is_linear

    @property
    def _at_once(self) -> int:
        """How many targets' weights may be held. A dense weight costs about a quarter of a sparse one."""
        voters = self.problem.rule.nearest or len(self.problem.y) / 4
        return len(self.problem.question.clean) if self._is_linear else max(1, int(MOST_WEIGHTS // voters))

    @cached_property
    def targets(self) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(len(self.problem.question.clean))[: self._at_once])

    @property
    def cost(self) -> float:
        return (
            self.problem.X.size if self._is_linear else self._weights.size * (5 if self.problem.rule.nearest else 1)
        ) / 10

    def fit(self, y: np.ndarray, near: Outcome | None) -> Outcome:
        return Outcome(y, _predicted(self._scores(self._weights, y)))

    def influences(self, pulls: np.ndarray, at: Outcome, view: int) -> np.ndarray:
        return _through_weights(self.problem, self._weights, pulls / (np.abs(pulls).max() + 1e-300))

    def on_all_targets(self, labellings: Sequence[np.ndarray]) -> list[Predictions]:
        targets = np.arange(len(self.problem.question.clean))
        blocks = map(self._weights_of, np.split(targets, targets[self._at_once :: self._at_once]))
        scores = [[self._scores(weights, y) for y in labellings] for weights in blocks]
        return list(map(_predicted, np.concatenate(scores, axis=1))) if labellings else []

    def _scores(self, weights: Any, y: np.ndarray) -> np.ndarray:
        rule, sums = self.problem.rule, (weights @ np.eye(self.problem.n_classes, dtype=weights.dtype)[y]).astype(float)
        return (sums - sums.sum(axis=1, keepdims=True) * np.array(rule.prior or 0.0)) / (rule.nearest or 1)

    @cached_property
    def _weights(self) -> Any:
        return self._weights_of(self.targets)

    def _weights_of(self, targets: np.ndarray) -> Any:
        """Return each row's share of each of these targets' votes. A neighbour's is 1, so that ties stay exact."""
        X, features = dense(self.problem.X), dense(self.problem.question.targets[targets])
        if self._is_linear:
            totals = np.maximum(np.abs(features @ X.sum(axis=0)), 1)
            return aslinearoperator(features / totals[:, None]) @ aslinearoperator(X.T)
        weighed = map(self.problem.rule.weighed, products(features, X))
        if self.problem.rule.nearest is None:
            return np.array([(weights / np.abs(weights).sum()).astype(np.float32) for _, weights in weighed])
        voters = [rows.astype(np.int32) for rows, _ in weighed]
        ends = np.cumsum([0, *map(len, voters)])
        return compact(
            sparse.csr_array((np.ones(ends[-1], np.float32), np.concatenate(voters), ends), (len(targets), len(X)))
        )


@dataclass(frozen=True, eq=False)
class Refits(StandIn):
    """The user's own model. Influences come from a linear surrogate and, unless it is linear, from near rows too."""

    fitted: FittedModel

    @property
    def n_views(self) -> int:
        return 1 if self.fitted.is_linear else 2

    @property
    def cost(self) -> float:
        return max(super().cost, 2e6) * 6  # even a small fit of an unknown model may take a tenth of a second

    def fit(self, y: np.ndarray, near: Outcome | None) -> Outcome | None:
        try:
            if (fit := self.fitted.refitter.refit(y) if near else self.fitted) is None:
                return None
            predictions, training = fit.predict_targets(), fit.training_scores()
        except RefitError:
            if near is None:
                raise
            return None
        scores = np.nan_to_num(predictions.scores, posinf=50, neginf=-50)
        if scores.shape[1] == 2:  # a cut-off of the model's own lies between its two kinds of decision
            leads, is_later = scores[:, 1] - scores[:, 0], predictions.classes == 1
            cut_off = np.clip(0, leads[~is_later].max(initial=-np.inf), leads[is_later].min(initial=np.inf))
            scores = (leads - cut_off)[:, None] * [-0.5, 0.5]
        return Outcome(y, replace(predictions, scores=scores), training)

    def influences(self, pulls: np.ndarray, at: Outcome, view: int) -> np.ndarray:
        if view % self.n_views:
            return _through_weights(self.problem, self._neighbours, pulls)
        assert at.training_scores is not None
        return self._surrogate.influences(pulls.T @ self._target_rows, at.y, at.training_scores, False)

    @cached_property
    def _surrogate(self) -> Ranker:
        assert self.clean.training_scores is not None
        return Surrogate.of(self.problem, self.fitted, self.clean.training_scores)

    @cached_property
    def _neighbours(self) -> sparse.csr_array:
        """Weights that fall with a row's place among each target's nearest."""
        X, targets = self.problem.X, self.problem.question.targets
        count = min(NEIGHBOURS, X.shape[0])
        nearest = NearestNeighbors(n_neighbors=count).fit(X).kneighbors(targets, return_distance=False)
        weights, ends = np.tile(1 / np.arange(1, count + 1), len(nearest)), count * np.arange(len(nearest) + 1)
        return sparse.csr_array((weights, nearest.ravel(), ends), (len(nearest), X.shape[0]))


@dataclass(frozen=True, eq=False)
class Parts(Refits):
    """A vote of parts, of which only those with a changed row are fitted again. The problem has its real features."""

    parts: PartAttack

    @property
    def cost(self) -> float:
        return max(super().cost, PART_CELLS * self.parts.problem.X.shape[1])

    def fit(self, y: np.ndarray, near: Outcome | None) -> Outcome | None:
        if near is None:
            votes, training = dense(self.parts.problem.question.targets).astype(np.int16), self.fitted.training_scores()
        else:
            assert near.training_scores is not None
            votes, training = near.state.copy(), near.training_scores
            try:
                for part in np.unique(self.fitted.head.partitions_[y != near.y]).tolist():
                    votes[:, part] = self.parts.votes(part, y)
            except RefitError:
                return None
        shares = np.column_stack([(votes == label).mean(axis=1) for label in range(self.problem.n_classes)])
        return Outcome(y, _predicted(shares), training, votes)


def stand_in_for(family: Family) -> StandIn:
    problem = family.problem
    if isinstance(family, ConvexFamily) and family.optimum is not None:
        return Minimiser(problem, family.optimum)
    if not isinstance(family, VoteFamily):
        return Refits(problem, family.clean)
    if (parts := family.part_attack) is None:
        return Recount(family.problem)
    question = replace(problem.question, targets=parts.features.targets)
    return Parts(replace(problem, X=parts.features.X, question=question), family.clean, parts)
