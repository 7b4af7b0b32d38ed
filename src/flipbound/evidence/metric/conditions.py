"""For each target, a condition that every set of changes must meet to change its decision.

A *share* is what one change gains a rival class, over what that rival lacks. A decision changes only if the shares of
the changes that are made add up to 1. See "One set for all targets" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.certificate import established_region
from flipbound.evidence.audit.boxes.region import CELLS_AT_ONCE, Movement, Region
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.families import AuditProblem, ConvexProblem, Softmax, TwoClasses, Vote
from flipbound.evidence.audit.metric import FULL_COLUMNS, Metric
from flipbound.evidence.audit.objective import Objective
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.tally import BLOCK_CELLS, Tally
from flipbound.evidence.audit.vote import VoteCertificate, counted_votes
from flipbound.evidence.metric.counts import ANY_CLASS
from flipbound.evidence.rounding import EPSILON
from flipbound.utils.matrices import conjugate_gradients, dense

ACCURACY = 1e-10  # of the directions; what they miss is charged to the target


class Verdict(Enum):
    SAFE = "no set within the budget changes it"
    UNPROVEN = "nothing is shown of it"


class Shares(NamedTuple):
    """Shares from 0 to 1. A row has only one new label, so among many classes it cannot serve every rival at once."""

    changes: np.ndarray | slice  # the others have a share of 0
    shares: np.ndarray  # with any new label but those below
    by_label: dict[int, np.ndarray]  # each at least `shares`


class Duels(NamedTuple):
    """One target's contest with each of its rivals."""

    owners: np.ndarray  # the change that each voter belongs to
    by_rival: dict[int, tuple[float, np.ndarray]]  # what it lacks, and the most that changing each voter gains it
    tally: Tally | None = None  # if each voter is a row, which gets one new label for all targets


@dataclass(frozen=True, eq=False)
class Conditions(ABC):
    """The conditions for sets of up to k changes. They cover every fit that meets the solver's stopping rule."""

    problem: AuditProblem
    rivals: np.ndarray  # see `ModelMetric.rivals`
    k: int

    @abstractmethod
    def _duels(self, targets: np.ndarray) -> Iterator[Duels]: ...

    @cached_property
    def n_changes(self) -> int:
        sources = self.problem.threat.sources
        return len(self.problem.y) if sources is None else int(sources.max()) + 1

    @property
    def rounding(self) -> float:
        """Twice what a sum over the rows and the targets can lose, relative to its size."""
        return (len(self.problem.y) + len(self.rivals) + 100) * EPSILON

    def of(self, targets: np.ndarray) -> Iterator[Shares | Verdict]:
        problem, k = self.problem, self.k
        # A model that has no row of a class cannot predict it.
        keeps = [k <= min(problem.most_covered(1), problem.most_while_kept([c])) for c in range(problem.n_classes)]
        for keeper, duels in zip(problem.question.clean[targets].tolist(), self._duels(targets), strict=True):
            yield self._shares(duels, keeper) if keeps[keeper] else Verdict.UNPROVEN

    def _shares(self, duels: Duels, keeper: int) -> Shares | Verdict:
        """Give each change its greatest share for any rival that k changes could bring ahead."""
        by_source, factors, of_rivals = self.problem.threat.sources is not None, dict[int, float](), list[np.ndarray]()
        for rival, (deficit, gains) in duels.by_rival.items():
            factor = (1 + self.rounding) / np.float64(deficit)
            shares = factor * (np.bincount(duels.owners, gains, self.n_changes) if by_source else gains)
            if not deficit > 0 or np.isnan(greatest := shares.max(initial=0)):
                return Verdict.UNPROVEN
            if self.k * greatest >= 1 and greatest_sum(shares, self.k) >= 1:
                factors[rival], of_rivals = factor, [*of_rivals, shares]
        if not factors:
            return Verdict.SAFE
        changes = slice(None) if len(of_rivals[0]) == self.n_changes else duels.owners
        if duels.tally is None or by_source or self.problem.n_classes == 2:
            return Shares(changes, reduce(np.maximum, of_rivals).clip(max=1), {})
        return Shares(changes, *_shares_by_label(duels.tally, keeper, factors))

    def _challengers(self, target: int) -> Iterable[int]:
        return self.problem.aims(target) if self.rivals[target] == ANY_CLASS else (int(self.rivals[target]),)

    @cached_property
    def _editable(self) -> np.ndarray | slice:
        editable = self.problem.threat.editable
        return slice(None) if editable.all() else editable

    @cached_property
    def _owners(self) -> np.ndarray:
        """The change that each editable row belongs to."""
        sources = self.problem.threat.sources
        return (np.arange(len(self.problem.y)) if sources is None else sources)[self._editable]


def _shares_by_label(tally: Tally, keeper: int, factors: dict[int, float]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Split a voter's share into what it gives by leaving its class, and by joining a rival or the keeper."""
    of_keeper, leaving, joining = (tally.votes == keeper).view(np.int8), [], dict[int, np.ndarray]()
    for rival, factor in factors.items():
        weights = factor * tally.weights
        leaving.append((of_keeper - (tally.votes == rival).view(np.int8)) * weights)
        joining[rival] = leaving[-1] + weights
        joining[keeper] = np.maximum(joining.get(keeper, 0), leaving[-1] - weights)
    shares = reduce(np.maximum, leaving).clip(0, 1)
    return shares, {label: own.clip(shares, 1) for label, own in joining.items()}


def greatest_sum(values: np.ndarray, k: int) -> float:
    """Add up the k greatest of these values, none of which is negative."""
    return float((np.partition(values, -k)[-k:] if k < len(values) else values).sum())


def _in_blocks(targets: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (targets[start : start + max(size, 1)] for start in range(0, len(targets), max(size, 1)))


@dataclass(frozen=True, eq=False)
class VoteConditions(Conditions):
    """A vote is linear in its voters' choices. A change turns one row, or one part."""

    problem: Vote

    @cached_property
    def n_changes(self) -> int:
        return (
            self.problem.X.shape[1]
            if self.problem.rule.by_parts and self.problem.threat.sources is None
            else super().n_changes
        )

    def _duels(self, targets: np.ndarray) -> Iterator[Duels]:
        question = self.problem.question
        for target, tally in zip(targets.tolist(), counted_votes(self.problem, question.targets[targets]), strict=True):
            keeper = int(question.clean[target])
            duels = {c: (float(tally.deficit(c, keeper)), tally.gains(c, keeper)) for c in self._challengers(target)}
            # A part that is fitted again may vote for another class on every target, so it has no one new label.
            owners = tally.voters if tally.sources is None else tally.sources
            yield Duels(owners, duels, None if self.problem.rule.by_parts else tally)


@dataclass(frozen=True, eq=False)
class Hessian:
    """A Hessian, to find directions v = H⁻¹t with. No bound depends on their accuracy."""

    objective: Objective
    curvature: np.ndarray
    metric: Metric  # roughly of its inverse

    @cached_property
    def _matrix(self) -> np.ndarray | None:
        return self.objective.hessian(self.curvature) if self.objective.X.shape[1] <= FULL_COLUMNS else None

    def times(self, vectors: np.ndarray) -> np.ndarray:
        if self._matrix is not None:
            return vectors @ self._matrix
        return (self.curvature * (vectors @ self.objective.X.T)) @ self.objective.X + self.objective.penalty * vectors

    def directions(self, normals: np.ndarray) -> np.ndarray:
        T = self.metric.T
        return conjugate_gradients(self.times, lambda rows: rows @ T @ T.T, normals, ACCURACY)


@dataclass(frozen=True, eq=False)
class RidgeConditions(Conditions):
    """Ridge under flips is a vote too, in which a row weighs a·(x·v). It is `Influences`, for many targets."""

    problem: ConvexProblem

    def _duels(self, targets: np.ndarray) -> Iterator[Duels]:
        problem, objective, metric = self.problem, self.problem.objective, self.problem.constant_metric
        if metric is None:
            raise VerificationError("the objective is not provably convex")
        hessian, weighted = Hessian(objective, objective.weights, metric), objective.weights[:, None]
        class_sums = (weighted * np.eye(problem.n_classes)[problem.y]).T @ objective.X
        X, weights, votes = (part[self._editable] for part in (objective.X, objective.weights, problem.y))
        # The score of two classes is the difference of their sums. With more, each lead is twice such a difference.
        threshold = problem.form.threshold if problem.n_classes == 2 else 0.0
        for block in _in_blocks(targets, BLOCK_CELLS // max(objective.X.shape)):
            normals = np.array([problem.contest(target).normal for target in block.tolist()])
            directions = hessian.directions(normals)
            errors = self._errors(hessian, normals, directions) + objective.rounding * abs(threshold)
            all_scores, all_weights = directions @ class_sums.T, np.ascontiguousarray(directions @ X.T) * weights
            all_scores[:, 0] += threshold
            for target, scores, own, error in zip(block.tolist(), all_scores, all_weights, errors.T, strict=True):
                tally, keeper = Tally(scores, self._owners, own, votes), int(problem.question.clean[target])
                deficits = scores[keeper] - scores - (error + error[keeper]) / 2
                yield Duels(
                    self._owners, {c: (deficits[c], tally.gains(c, keeper)) for c in self._challengers(target)}, tally
                )

    def _errors(self, hessian: Hessian, normals: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Bound how far each class's score can be from what the vote gives: (classes, targets)."""
        objective, metric, sizes = hessian.objective, hessian.metric, np.abs(directions)
        # The terms of entry (i, j) of H add up to at most the product of the columns' lengths.
        lengths = objective.column_lengths
        cell_errors = objective.rounding * (np.outer(sizes @ lengths, lengths) + np.abs(normals))
        residuals = metric.norms(normals - hessian.times(directions), cell_errors)
        # t·θ = v·Hθ + (t - Hv)·θ, where Hθ = Σ a y x. So θᵀHθ <= Σ a whatever the labels are.
        of_minimiser = residuals * np.sqrt(objective.weights.sum()) + 4 * objective.rounding * (
            sizes @ self._column_sums
        )
        of_solver = []
        for part in self.problem.parts:
            tolerance = part.tolerance(1)
            moved = tolerance.along_solved(directions, metric.norms(normals) + residuals, self.k)
            misread = [tolerance.prediction_error(Halfspace(normal, 0.0)) for normal in normals]
            of_solver.append(moved + residuals * tolerance.norm(metric, self.k) + misread)
        return np.broadcast_to(of_minimiser + of_solver, (self.problem.n_classes, len(normals)))

    @cached_property
    def _column_sums(self) -> np.ndarray:
        return self.problem.objective.weights @ self.problem.objective.magnitudes


@dataclass(frozen=True)
class BoxChoice:
    """Which boxes a limit rests on, and how they are used. See `Movement.variants`."""

    budget: int | None  # names the boxes; see `established_region`
    multiplier: float  # for each unit of a target's length in H⁻¹
    by_supply: bool


@dataclass(frozen=True, eq=False)
class BoxConditions(Conditions):
    """Within boxes, a smooth loss moves a score by the changes' influences, plus a remainder that is bounded."""

    problem: TwoClasses
    region: Region
    choice: BoxChoice

    @cached_property
    def _hessian(self) -> Hessian:
        reference = self.region.reference
        metric = Metric.best(reference.objective, reference.curvature) or self.region.metric
        return Hessian(reference.objective, reference.curvature, metric)

    def movement(self, normals: np.ndarray) -> tuple[Movement, np.ndarray]:
        """Return these targets' movement, and their lengths."""
        directions = self._hessian.directions(normals)
        return self.region.movement(normals, directions, self.k), np.sqrt(np.abs(np.vecdot(normals, directions)))

    def _duels(self, targets: np.ndarray) -> Iterator[Duels]:
        region, choice = self.region, self.choice
        for block in _in_blocks(targets, max(4, CELLS_AT_ONCE // len(self.problem.y))):
            goals = list(map(self.problem.goal, block.tolist()))
            normals = np.array([goal.normal for goal in goals])
            distances, duels = np.array(list(map(region.reference.distance, goals))), {}
            # The ellipsoid alone keeps far targets, which spares them a pass over the rows.
            if len(near := np.flatnonzero(~(region.lengths[self.k] * region.metric.norms(normals) < distances))):
                movement, lengths = self.movement(normals[near])
                constants, terms = movement.variants(choice.multiplier * lengths)[choice.by_supply]
                pairs = zip(distances[near] - constants, dense(terms)[:, self._editable].clip(0), strict=True)
                duels = dict(zip(near.tolist(), pairs, strict=True))
            for place, rival in enumerate(self.problem.question.desired[block].tolist()):
                yield Duels(self._owners, {rival: duels[place]} if place in duels else {})


def is_linear(problem: AuditProblem) -> bool:
    """Say whether the model's scores are linear in what the threat changes, so that its conditions need no lemma."""
    if isinstance(problem, ConvexProblem):
        return problem.is_linear_in_labels and not isinstance(problem, Softmax)
    return VoteCertificate.accepts(problem)


def conditions_of(
    problem: AuditProblem, lemmas: Established, rivals: np.ndarray, budget: int, boxes: BoxChoice | None
) -> Conditions:
    """Raises VerificationError unless the model has conditions for this budget."""
    k = min(budget, problem.threat.size)
    if k < 1:
        raise VerificationError("the budget allows no change")
    if is_linear(problem) and isinstance(problem, Vote):
        return VoteConditions(problem, rivals, k)
    if is_linear(problem) and isinstance(problem, ConvexProblem):
        return RidgeConditions(problem, rivals, k)
    if boxes is None or not isinstance(problem, TwoClasses):
        raise VerificationError("the model is not linear in its labels, and has no boxes")
    region = established_region(problem, lemmas, boxes.budget, k, 1)
    if region is None or not boxes.multiplier >= 0:
        raise VerificationError(f"no boxes cover {k} changes, or the multiplier is negative")
    return BoxConditions(problem, rivals, k, region, boxes)
