"""The energy lemma and certificate for a softmax regression.

A hyperplane here is all classes' hyperplanes, end to end. A row has a term for each class c, whose u is the change in
c's lead over the row's own class: that is what flipping it to c supplies. A row's energy is its loss's excess over its
tangent, the Bregman divergence, which is convex and at most u·q(u). See "Softmax" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, duels, step
from flipbound.evidence.audit.energy.certificate import EnergyLemma, Tilt, require_withstood
from flipbound.evidence.audit.energy.minorants import Cuts, Lines
from flipbound.evidence.audit.energy.reach import Reach
from flipbound.evidence.audit.energy.supply import Level
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.families import ConvexProblem, Softmax
from flipbound.evidence.audit.losses import FORMULA_ERROR
from flipbound.evidence.audit.metric import FULL_COLUMNS, Metric
from flipbound.evidence.audit.objective import SLACK, Objective
from flipbound.evidence.audit.questions import Contest, Halfspace
from flipbound.evidence.audit.threats import Flip, Removal
from flipbound.evidence.records import Wholes
from flipbound.utils.matrices import Matrix, dense

CELLS_AT_ONCE = 1 << 17  # points x classes x rows
MOST_CELLS = 50_000_000  # rows x classes x columns


def divergences(logs: np.ndarray, probabilities: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's Bregman divergence and its gradient, from the clean probabilities and their logarithms.

    Classes are on the last axis but one, and rows on the last.
    """
    shares = logs + moves
    top = shares.max(axis=-2, keepdims=True)
    shares -= top
    totals = np.exp(shares, out=shares).sum(axis=-2, keepdims=True)
    shares /= totals
    shares -= probabilities
    return (top + np.log(totals))[..., 0, :] - np.einsum("cr,...cr->...r", probabilities, moves), shares


def class_moves(X: Matrix, steps: np.ndarray) -> np.ndarray:
    """Return each class's change in each row's score, for each step: (steps, classes, rows)."""
    return (steps.reshape(-1, X.shape[1]) @ X.T).reshape(len(steps), -1, X.shape[0])


def row_sums(X: Matrix, slopes: np.ndarray) -> np.ndarray:
    """Return Σ slope·x for each class, end to end: the reverse of `class_moves`."""
    return (slopes.reshape(-1, X.shape[0]) @ X).reshape(len(slopes), -1)


@dataclass(frozen=True, eq=False)
class SoftmaxTerms(Terms):
    """A softmax's terms. ``merged`` has their vectors by class, and ``scores`` the leads over each row's class."""

    rows: Objective  # for the training rows and their weights
    labels: np.ndarray
    log_probabilities: np.ndarray  # (classes, rows)

    @classmethod
    def around(cls, problem: ConvexProblem, hyperplane: np.ndarray) -> SoftmaxTerms:
        rows, n_classes, y = problem.objective, problem.n_classes, problem.y
        X, identity = sparse.csr_array(rows.X), np.eye(n_classes)
        pairs = sparse.block_array(
            [
                [X * (identity[c, block] - (y == block))[:, None] for block in range(n_classes)]
                for c in range(n_classes)
            ],
            format="csr",
        )
        pairs.eliminate_zeros()
        ones, penalty = np.ones(pairs.shape[0]), np.tile(rows.penalty, n_classes)
        merged = Objective(rows.loss, pairs, ones, ones, np.ones(2), None, penalty, 0 * penalty, False)
        scores, score_errors = rows.scores(merged.require_hyperplane(hyperplane).reshape(n_classes, -1))
        logs = log_softmax(scores, axis=0)
        gradient = row_sums(rows.X, (rows.weights * (np.exp(logs) - identity[:, y]))[None])[0] + penalty * hyperplane
        # The computed scores stand for the true ones. That shifts every later gradient a little.
        slope_errors = 2 * score_errors.max(axis=0) + rows.rounding + FORMULA_ERROR * np.abs(scores).max(axis=0)
        errors = np.tile((rows.weights * slope_errors) @ rows.magnitudes, n_classes)
        residual = np.abs(gradient) + errors + rows.rounding * penalty * np.abs(hyperplane)
        if not np.isfinite(residual).all():
            raise VerificationError("the hyperplane's gradient cannot be computed")
        leads = (logs - logs[y, np.arange(len(y))]).ravel()
        return cls(merged, np.arange(len(y)), hyperplane, leads, 0 * penalty, residual, rows, y, logs)

    @cached_property
    def _closest(self) -> tuple[np.ndarray, Objective, np.ndarray]:
        """Each row's term for its strongest other class; those as an objective; and their clean curvatures."""
        m, own = len(self.labels), np.eye(len(self.log_probabilities), dtype=bool)[:, self.labels]
        others = np.where(own, -np.inf, self.log_probabilities)
        terms = others.argmax(axis=0) * m + np.arange(m)
        # Adding one number to every intercept changes nothing, so their changes may be taken to add up to 0.
        gauge = np.tile(np.eye(self.rows.X.shape[1])[-1] * self.rows.has_intercept, len(own))
        X = np.vstack([dense(self.merged.X[terms]), gauge])
        first, second = others.max(axis=0), self.log_probabilities[self.labels, np.arange(m)]
        curvatures = self.rows.weights * np.exp(first + second - np.logaddexp(first, second))
        return terms, replace(self.merged, X=X, y=np.ones(m + 1), sample_weights=np.ones(m + 1)), curvatures

    def metric(self, sides: np.ndarray) -> Metric:
        """Bound a row's divergence from below by that of two classes, whose curvature falls at most as exp(-|u|)."""
        terms, objective, curvatures = self._closest
        widths = sides[:, terms].max(axis=0)
        secants = curvatures * (widths + np.expm1(-widths)) / widths**2 * (1 - SLACK)
        if (metric := Metric.full(objective, np.append(secants, secants.sum()))) is None:
            raise VerificationError("the objective is not provably convex enough within the sides")
        return metric


@dataclass(frozen=True, eq=False)
class Tangents:
    """The tangents of a softmax's energy, which is convex and so lies above them everywhere."""

    terms: SoftmaxTerms

    def cuts(self, normals: np.ndarray, points: np.ndarray) -> Cuts:
        rows, logs, penalty = self.terms.rows, self.terms.log_probabilities, self.terms.merged.penalty
        totals, offsets = 2 * penalty * points, points**2 @ penalty * (1 + SLACK)
        probabilities, column_sums = np.exp(logs), np.tile(rows.weights @ rows.magnitudes, len(logs))
        errors, step = rows.rounding * np.abs(totals), max(1, CELLS_AT_ONCE // logs.size)
        for start in range(0, len(points), step):
            part = slice(start, start + step)
            moves = class_moves(rows.X, points[part])
            values, slopes = divergences(logs, probabilities, moves)
            totals[part] += row_sums(rows.X, rows.weights * slopes)
            # Each value and slope is off by a few roundings of the largest number that went into it.
            largest = 1 + np.abs(moves).max(axis=(1, 2)) + np.abs(logs).max()
            relative = (len(logs) * FORMULA_ERROR + rows.rounding) * largest
            offsets[part] += ((slopes * moves).sum(axis=1) - values) @ rows.weights
            offsets[part] += 4 * relative * largest * rows.weights.sum()
            errors[part] += relative[:, None] * column_sums
        return Cuts.of(normals, points, totals, errors, offsets)


class SoftmaxReach(Reach):
    def _minorants(self, sides: np.ndarray, tilt: np.ndarray) -> Lines:
        if tilt.any() or not isinstance(self.terms, SoftmaxTerms):
            raise VerificationError("a softmax takes no tilt")
        return Tangents(self.terms)


class SoftmaxLevel(Level):
    def supplies_by_side(self) -> tuple[np.ndarray, np.ndarray]:
        rises = self._sides[0].reshape(self.problem.n_classes, -1)
        return rises * self.problem.weights, np.arange(rises.size).reshape(rises.shape)


def duel_halfspace(problem: ConvexProblem, contest: Contest, challenger: int, keeper: int) -> Halfspace:
    """Return the fits in which the challenger is ahead of the keeper."""
    classes = np.eye(problem.n_classes)
    return Halfspace(np.kron(classes[challenger] - classes[keeper], contest.normal), 0.0)


@dataclass(frozen=True, eq=False)
class SoftmaxCertificate(Certificate[Contest]):
    kind = "softmax"
    family = Softmax

    keepers: Wholes  # one for each challenger
    tilts: tuple[tuple[Tilt, ...], ...]  # for each challenger, with vectors of 0

    @staticmethod
    def _suits(problem: Softmax) -> bool:
        columns = problem.n_classes * problem.objective.X.shape[1]
        is_small = columns <= FULL_COLUMNS and len(problem.y) * columns <= MOST_CELLS
        # Removing a row changes the gradient as a mixture of flips does, in the shares of the row's probabilities.
        return is_small and isinstance(problem.threat, Flip | Removal)

    def _check(self, problem: ConvexProblem, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        if (bounds := SoftmaxLemma.bounds(lemmas)) is None or len(self.tilts) != len(goal.challengers):
            raise VerificationError("it needs a softmax lemma, and tilts for each challenger")
        for (challenger, keeper), tilts in zip(duels(problem, goal, self.keepers), self.tilts, strict=True):
            with step(f"class {challenger}"):
                require_withstood(problem, duel_halfspace(problem, goal, challenger, keeper), bounds, tilts, self)


class SoftmaxLemma(EnergyLemma):
    kind = "softmax"
    certificate = SoftmaxCertificate
    reach_type = SoftmaxReach
    level_type = SoftmaxLevel

    def terms(self, problem: ConvexProblem) -> SoftmaxTerms:
        return SoftmaxTerms.around(problem, self.hyperplane)
