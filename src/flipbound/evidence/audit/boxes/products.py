"""The lemma and certificate for ridge where a change alters a row's weight, from the greatest products of rows.

Under the squared loss, a changed row's δ is its δ at the clean fit plus κ·u, where κ is the weight that it loses. So no
boxes have to be assumed. This follows ACRE (Rubinstein and Hopkins, "Robustness Auditing for Linear Regression", 2024).
See "Products" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Region, scaler_pulls
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma
from flipbound.evidence.audit.families import ConvexProblem, TwoClasses
from flipbound.evidence.audit.losses import Squared
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.threats import Drops
from flipbound.evidence.records import Numbers
from flipbound.utils.matrices import Matrix, dense

CELLS_AT_ONCE = 1 << 19


@dataclass(frozen=True, eq=False)
class Sums:
    """Bounds on sums over few rows, from the products of their images under a metric."""

    images: Matrix
    errors: np.ndarray
    norms: np.ndarray
    rounding: float
    longest: int  # the most rows whose products are computed; for the others, their norms must do

    def greatest(self, factors: np.ndarray, budget: int, power: int = 1) -> np.ndarray:
        """Bound the norm of Σ factor·x over up to k rows, for each k in the budget; of Σ factor·x xᵀ, for power 2.

        Its square is the sum of all products. Each row has at most its own and its k - 1 greatest with other rows.
        """
        lengths = np.abs(factors) * self.norms**power
        order = np.argsort(-lengths, kind="stable")
        totals, step = lengths[order[:budget]].cumsum(), max(1, CELLS_AT_ONCE // len(order))
        best, done = np.zeros((budget, budget)), 0  # in each column, the greatest sums of rows for one k
        while done < min(self.longest, len(order)) and not lengths[order[done]] * totals[-1] <= best[:, -1].min():
            rows, done = order[done : done + step], done + step
            products = dense(self.images[rows] @ self.images.T) ** power * factors * factors[rows, None]
            products[np.arange(len(rows)), rows] = np.inf
            ranked = -np.sort(np.partition(-products, budget - 1)[:, :budget])
            ranked[:, 0] = lengths[rows] ** 2
            best = np.partition(np.vstack([best, ranked.clip(0).cumsum(axis=1)]), len(rows), axis=0)[len(rows) :]
        best = -np.sort(-np.vstack([best, np.outer(lengths[order[done : done + budget]], totals)]), axis=0)
        squares = np.triu(best[:budget]).sum(axis=0) + power * self.rounding * totals**2
        errors = -np.sort(-np.abs(factors) * power * self.norms ** (power - 1) * self.errors)[:budget].cumsum()
        return np.append(0, np.sqrt(squares) + errors) * (1 + SLACK)


@dataclass(frozen=True, eq=False)
class ProductBounds:
    """What a product lemma establishes."""

    problem: ConvexProblem
    reference: ReferenceFit
    metric: Metric
    sums: Sums
    budget: int

    @cached_property
    def losses(self) -> np.ndarray:
        """Each row's κ; 0 if it cannot be changed."""
        objective, threat = self.problem.objective, self.problem.threat
        return (objective.weights - threat.changed_weights(objective)) * threat.editable

    @cached_property
    def drops(self) -> Drops:
        return self.reference.drops(np.zeros((2, len(self.losses))))

    @cached_property
    def shares(self) -> np.ndarray:
        """For each k, a bound on Σ |κ|·u² over the changed rows, as a share of the square of Δ's length."""
        return self.sums.greatest(np.abs(self.losses), self.budget, power=2)

    @cached_property
    def pushes(self) -> np.ndarray:
        """For each k, a bound on the norm of Σ δ·x at the clean fit."""
        threat, least, greatest = self.problem.threat, self.drops.least, self.drops.greatest
        unsure = threat.worst_sums((greatest - least) * self.sums.norms)[: self.budget + 1]
        return self.sums.greatest(least * threat.editable, self.budget) + unsure

    def region(self, k: int, tol_multiple: float) -> Region:
        """Return the boxes that follow from a bound on Δ's length under k changes. It may be infinite."""
        reference = replace(self.reference, tolerance=self.problem.tolerance(tol_multiple))
        fixed, growing = scaler_pulls(reference, self.metric, k)
        fixed += self.pushes[k] + reference.residual @ self.metric.lengths + reference.tolerance.norm(self.metric, k)
        kept = 1 - self.shares[k] - growing  # each part, here and above, has its own slack
        length = fixed / kept if kept > SLACK else np.inf
        return Region(reference, k, np.array([self.sums.norms * length] * 2), self.metric, np.full(k + 1, length))

    def margin(self, region: Region, halfspace: Halfspace, direction: np.ndarray, split: float, push: float) -> float:
        """Return how far the target stays from its threshold, if the remainder Σ κ·c·u is at most two parts.

        With a ``split`` s, each κ·c·u is at most |κ|·(s·c² + u²/s)/2. Without one, ``push`` bounds the norm of Σ κ·c·x.
        """
        reference, k, length = region.reference, region.budget, region.lengths[-1]
        shifts, coefficients = (
            reference.objective.X @ direction,
            np.abs(reference.hyperplane) + length * self.metric.lengths,
        )
        each = self.drops.times(shifts) + reference.rescaling.pulls(np.abs(direction), coefficients)
        each += split * np.abs(self.losses) * shifts**2 / 2
        rest = self.shares[k] * length**2 / (2 * split) if split else push * length
        total = region.movement(halfspace.normal[None], direction[None], k).error[0] + rest
        # The distance allows for the rounding of a sum over all rows that is as large as itself.
        return float(reference.distance(halfspace) - total - reference.threat.worst_sum(each, k))

    def target_pushes(self, direction: np.ndarray, budget: int) -> np.ndarray:
        return self.sums.greatest(self.losses * (self.problem.objective.X @ direction), budget)


@dataclass(frozen=True, eq=False)
class ProductCertificate(Certificate[Halfspace]):
    kind = "products"
    family = TwoClasses

    split: float  # see `ProductBounds.margin`

    @staticmethod
    def _suits(problem: TwoClasses) -> bool:
        objective, counts_rows = problem.objective, problem.threat.sources is None
        is_ridge = isinstance(objective.loss, Squared) and objective.masses is None and not objective.l1_penalty.any()
        return is_ridge and counts_rows and not problem.is_linear_in_labels

    def _check(
        self, problem: ConvexProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established
    ) -> None:
        k, direction, bounds = (
            self.bound - 1,
            problem.objective.require_hyperplane(direction),
            ProductLemma.bounds(lemmas),
        )
        if bounds is None or bounds.budget < k or not self.split >= 0:
            raise VerificationError(f"no product lemma covers {k} changes, or the split is negative")
        push = 0.0 if self.split else bounds.target_pushes(direction, k)[k]
        if not bounds.margin(bounds.region(k, self.tol_multiple), goal, direction, self.split, push) > 0:
            raise VerificationError(f"the rows' products do not rule out {k} changes")


@dataclass(frozen=True, eq=False)
class ProductLemma(Lemma):
    """It serves every tolerance, and has 0 as its own multiple."""

    kind = "products"
    certificate = ProductCertificate

    tol_multiple: float
    hyperplane: Numbers
    budget: int
    longest: int  # see `Sums`

    def check(self, problem: ConvexProblem) -> ProductBounds:
        reference, objective = ReferenceFit.of(problem, self.hyperplane, 0), problem.objective
        metric = Metric.best(objective, objective.weights)
        if metric is None or not 1 <= self.budget <= problem.threat.size:
            raise VerificationError("the objective is not provably convex, or the budget is not one that can be spent")
        sums = Sums(*metric.whitened(objective.X), objective.rounding, self.longest)
        return ProductBounds(problem, reference, metric, sums, self.budget)

    @property
    def extent(self) -> int:
        return self.budget

    @classmethod
    def bounds(cls, lemmas: Established) -> ProductBounds | None:
        return cast(ProductBounds | None, lemmas.get((cls.kind, 0)))
