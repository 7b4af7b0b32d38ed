"""Two certificates that a coefficient's Wald test stays significant. Each bounds its standard error as well as itself.

See "Significance" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
from scipy.special import expit

from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.certificate import established_region
from flipbound.evidence.audit.boxes.region import Region
from flipbound.evidence.audit.certificate import Certificate, Claim, Established, as_certificate
from flipbound.evidence.audit.families import WaldTest
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.tolerance import Tolerance
from flipbound.utils.matrices import dense

MOST_KINDS, MOST_CELLS = 5000, 2e10  # beyond these the checker gives up, as no prover goes so far
CELLS_AT_ONCE = 1 << 21
NODE_CELLS, ROUND_NODES = 300, 30  # what a range costs beside its Hessians; and a round beside its ranges
NEWTON_STEPS, LONGEST_MOVE = 12, 2.0


def _suits(problem: WaldTest) -> bool:
    """Say whether the fit's Hessian is that of the rows alone, but for a penalty that stays as it is."""
    objective = problem.objective
    is_rescaled = objective.penalty.any() and objective.standardised
    return (
        problem.form.loss == "logistic"
        and objective.is_plain
        and (objective.class_weights == 1).all()
        and not is_rescaled
    )


def error_in_boxes(problem: WaldTest, region: Region, normal: np.ndarray, k: int) -> float:
    """Bound the standard error of every fit that keeps the scores in these boxes, after up to k changes."""
    objective, reference = problem.objective, region.reference
    up, down = (
        region.sides + objective.magnitudes @ reference.tolerance.drift
    )  # the metric's slack covers the scores' errors
    curvature = objective.loss.least_curvature(objective.y, reference.scores - down, reference.scores + up)
    metric = Metric.full(objective.with_penalty(0 * objective.penalty), objective.weights * curvature)
    if metric is None:
        return np.inf
    # Removed rows take away no more of the Hessian, in any direction, than their leverages add up to.
    lost = (objective.weights - problem.threat.changed_weights(objective)) * curvature * metric.norms(objective.X) ** 2
    left = 1 - float(problem.threat.worst_sum(lost, k))
    return float(metric.norms(normal) / np.sqrt(left)) if left > SLACK else np.inf


@dataclass(frozen=True, eq=False)
class WaldCertificate(Certificate[Halfspace]):
    """Boxes bound the standard error. A certificate for a sign then keeps the coefficient so many errors from 0."""

    kind = "wald"
    family = WaldTest

    budget: int | None  # names the boxes; see `established_region`
    of_coefficient: Claim

    _suits = staticmethod(_suits)

    def _check(self, problem: WaldTest, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> None:
        inner, k = as_certificate(self.of_coefficient), self.bound - 1
        region = established_region(problem.of_lemmas, lemmas, self.budget, k, self.tol_multiple)
        if region is None or inner.bound < self.bound or inner.tol_multiple < self.tol_multiple:
            raise VerificationError(f"no boxes cover {k} changes, or the coefficient's certificate claims less")
        if not (error := error_in_boxes(problem, region, goal.normal, k)) < np.inf:
            raise VerificationError("the boxes do not bound the standard error")
        inner.check(problem.of_lemmas, problem.beyond(goal, error), direction, lemmas)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Ranges of sets. Each has from ``least`` to ``most`` changed rows of each kind, and at most ``rows`` in all."""

    least: np.ndarray  # (ranges, kinds)
    most: np.ndarray
    rows: np.ndarray
    hyperplanes: np.ndarray  # near the minimiser after the ``least`` changes

    def __getitem__(self, which: np.ndarray | slice) -> Ranges:
        return Ranges(self.least[which], self.most[which], self.rows[which], self.hyperplanes[which])

    @property
    def spare(self) -> np.ndarray:
        return self.rows - self.least.sum(axis=1)

    @property
    def free(self) -> np.ndarray:
        """How many more rows of each kind a set may change."""
        return np.minimum(self.most - self.least, self.spare[:, None])

    def split(self, pushes: np.ndarray) -> Ranges:
        """Halve the ranges by the changed rows of the kind that pushes most, until they are enough for a round."""
        wide = np.flatnonzero((free := self.free).any(axis=1))
        at = wide, np.argmax(free * (pushes + 1e-300), axis=1)[wide]
        middle, copies = self.least[at] + (free[at] - 1) // 2, np.append(np.arange(len(free)), wide)
        halves = self[copies]
        halves.most[at], halves.least[len(free) + np.arange(len(wide)), at[1]] = middle, middle + 1
        return halves.split(pushes[copies]) if len(wide) and len(copies) < ROUND_NODES else halves


@dataclass(frozen=True, eq=False)
class Kinds:
    """The training rows, with equal ones taken together. A set of changes is then a count for each kind."""

    problem: WaldTest
    of_rows: np.ndarray
    first: np.ndarray  # a row of each kind

    @classmethod
    def of(cls, problem: WaldTest) -> Kinds | None:
        """Return None if there are too many."""
        objective = problem.objective
        if objective.X.shape[0] * objective.X.shape[1] > MOST_CELLS / 1000:
            return None
        table = np.column_stack([dense(objective.X), objective.y, objective.weights, problem.threat.editable])
        _, first, of_rows = np.unique(table, axis=0, return_index=True, return_inverse=True)
        return cls(problem, of_rows.ravel(), first) if len(first) <= MOST_KINDS else None

    @cached_property
    def X(self) -> np.ndarray:
        return dense(self.problem.objective.X[self.first])

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.of_rows)

    @cached_property
    def _masses(self) -> np.ndarray:
        """A row's weight and its positive weight, before a change and after it: (2, 2, kinds)."""
        objective, threat = self.problem.objective, self.problem.threat
        before, after = (
            (objective.weights, objective.y),
            (threat.changed_weights(objective), threat.changed(objective)[0]),
        )
        return np.array([[weights, weights * (y > 0)] for weights, y in (before, after)])[..., self.first]

    def _weights(self, changed: np.ndarray) -> np.ndarray:
        """Return each kind's whole weight and its positive weight after these changes: (2, ranges, kinds)."""
        return self._masses[0][:, None] * (self._sizes - changed) + self._masses[1][:, None] * changed

    def counts(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_rows[rows], minlength=len(self.first))

    def undecided(self, goal: Halfspace, k: int, tolerance: Tolerance, cells: float) -> np.ndarray | None:
        """Split the sets of up to k changes into ranges, until each range is shown to leave the test significant.

        Return the counts of some sets that are not, if any is met; or None if that takes more than so many ``cells``.
        """
        cost, waiting = self.X.size * self.X.shape[1] + NODE_CELLS, self._all_sets(k, cells)
        if waiting is None:
            return None
        stack, step = [waiting], max(1, CELLS_AT_ONCE // self.X.size)
        while stack:
            ranges, rest = stack[-1][:step], stack.pop()[step:]
            stack += [rest] * bool(len(rest.rows))
            if (cells := cells - (len(ranges.rows) + ROUND_NODES) * cost) < 0:
                return None
            ranges = self._fitted(ranges)
            stays, pushes = self._stays(ranges, goal, tolerance, k)
            ranges, pushes = ranges[~stays], pushes[~stays]
            if (failing := ~self._stays(replace(ranges, most=ranges.least), goal, tolerance, k)[0]).any():
                return ranges.least[failing]
            stack += [ranges.split(pushes)] if len(pushes) else []
        return waiting.least[:0]

    def reachable(self, k: int) -> Iterator[np.ndarray]:
        """Yield marks on the rows that one set may draw on: all that are editable, or those of any k sources."""
        editable, sources = self.problem.threat.editable, self.problem.threat.sources
        if sources is None:
            return iter([editable])
        return (editable & np.isin(sources, chosen) for chosen in combinations(np.unique(sources[editable]), k))

    def _all_sets(self, k: int, cells: float) -> Ranges | None:
        """Return one range for k rows, or one for every choice of k sources; or None if those are too many."""
        threat = self.problem.threat
        if threat.sources is not None and comb(threat.size, k) * (len(self.of_rows) + ROUND_NODES * NODE_CELLS) > cells:
            return None
        most = np.unique([self.counts(np.flatnonzero(rows)) for rows in self.reachable(k)], axis=0)
        rows = np.array([k]) if threat.sources is None else most.sum(axis=1)
        return Ranges(0 * most, most, rows, np.zeros((len(most), self.X.shape[1])))

    def _at(self, ranges: Ranges) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the kinds' weights, scores and curvatures, and the gradient, after each range's least changes."""
        (weights, positive), scores = self._weights(ranges.least), ranges.hyperplanes @ self.X.T
        gradients = (weights * expit(scores) - positive) @ self.X + self.problem.objective.penalty * ranges.hyperplanes
        return weights, scores, expit(scores) * expit(-scores), gradients

    def _hessians(self, curvatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Hessians with a unit diagonal, and the factor on each column that makes it so."""
        H = (curvatures[:, None] * self.X.T) @ self.X
        scales = 1 / np.sqrt(np.diagonal(H, axis1=1, axis2=2) + 1e-200)
        return H * scales[:, None] * scales[..., None], scales

    def _fitted(self, ranges: Ranges) -> Ranges:
        """Take Newton steps. No bound depends on how near they get."""
        for _ in range(NEWTON_STEPS):
            weights, _, curvatures, gradients = self._at(ranges)
            H, scales = self._hessians(weights * curvatures)
            steps = np.linalg.solve(H + 1e-10 * np.eye(H.shape[1]), (gradients * scales)[..., None])[..., 0] * scales
            moves = np.abs(steps @ self.X.T).max(axis=1, keepdims=True)
            ranges = replace(ranges, hyperplanes=ranges.hyperplanes - steps / np.maximum(moves / LONGEST_MOVE, 1))
            if not moves.max() > 1e-4:
                break
        return ranges

    def _inverse_factors(self, curvatures: np.ndarray) -> np.ndarray:
        """Do what `Metric.inverting` does, for many Hessians at once. One that it would refuse gives NaN.

        The allowance for rounding is several times what the factor needs, and covers products with it too.
        """
        H, scales = self._hessians(curvatures)
        values, vectors = np.linalg.eigh(np.nan_to_num(H))
        T = vectors / np.sqrt(np.abs(values) + 1e-200)[:, None]
        defects = np.linalg.norm(T.mT @ H @ T - np.eye(H.shape[1]), axis=(1, 2))
        defects += 3 * self.problem.rounding * (np.abs(T).sum(axis=1) ** 2).sum(axis=1)
        return (
            T * scales[..., None] * (1 + SLACK) / np.sqrt(np.where(defects < 0.5, 1 - defects, np.nan))[:, None, None]
        )

    def _stays(self, ranges: Ranges, goal: Halfspace, tolerance: Tolerance, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the ranges that stay significant in every covered fit, and give the norm of each kind's push."""
        X, free, (_, scores, curvatures, gradients) = self.X, ranges.free, self._at(ranges)
        # The Hessian without every row that a set in the range may remove.
        T = self._inverse_factors(self._weights(ranges.least + free)[0] * curvatures)

        def norms(rows: np.ndarray) -> np.ndarray:
            return np.linalg.norm(rows @ T, axis=2)

        # The gradient after any set in the range: that here, the pushes of further rows, rounding, and the solver's ρ.
        (before, after), row_norms, sizes = self._masses, norms(X), np.abs(ranges.hyperplanes)
        pushes = np.abs((after - before)[0] * expit(scores) - (after - before)[1]) * row_norms
        noise = self.problem.rounding * (1 + sizes @ np.abs(X).T)
        errors = (before[0] * self._sizes * noise) @ np.abs(
            X
        ) + self.problem.rounding * self.problem.objective.penalty * sizes
        errors += tolerance.box + tolerance.radii[k] * tolerance.axes
        pull = np.minimum(np.vecdot(free, pushes), ranges.spare * (pushes * (free > 0)).max(axis=1))
        pull += norms(gradients[:, None])[:, 0] + np.vecdot(errors, np.linalg.norm(T, axis=2))

        # Moving a score by u leaves at least exp(-u) of its curvature. So no score moves further than this.
        longest, error = row_norms.max(axis=1), norms(goal.normal[None])[:, 0]
        reach = -np.log1p(-np.minimum(pull * longest, 1))
        swelling = np.exp((reach + (noise + np.abs(X) @ tolerance.drift).max(axis=1)) / 2)
        lead = -(ranges.hyperplanes @ goal.normal) - tolerance.prediction_error(goal)
        return lead > error * (reach / longest + self.problem.critical * swelling), np.nan_to_num(pushes)


@dataclass(frozen=True, eq=False)
class EverySetCertificate(Certificate[Halfspace]):
    """The checker goes through every set itself, which it can where few rows differ or the bound is small."""

    kind = "every set"
    family = WaldTest

    _suits = staticmethod(_suits)

    def _check(self, problem: WaldTest, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> None:
        kinds, tolerance = Kinds.of(problem), problem.tolerance(self.tol_multiple)
        left = None if kinds is None else kinds.undecided(goal, self.bound - 1, tolerance, MOST_CELLS)
        if left is None or len(left):
            raise VerificationError(f"a set of {self.bound - 1} changes or fewer is not shown to leave it significant")
