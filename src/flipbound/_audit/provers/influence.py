"""The provers for ridge, which sort the rows' influences. See "Ridge" in docs/reference/audit-evidence.md."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from flipbound._audit.provers.base import CUSHION, Lemmas, NoSearch, Proof, ProofSearch, Proved, Prover
from flipbound.evidence.audit.boxes.products import ProductBounds, ProductCertificate, ProductLemma
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.influence import InfluenceCertificate, Influences, LeadCertificate, Leads
from flipbound.evidence.audit.questions import Contest, Halfspace
from flipbound.utils.deadline import Deadline

MOST_CHANGES = 3000  # that a product lemma covers: its tables grow as the square
SPLITS = (1.0, 1.4, 2.0)  # beside the one that is best if the rows with the greatest c are changed


def _fewest(influences: Influences, solver_error: Callable[[int], float], most: int) -> int:
    """Count the flips with twice the error, to keep the claim clear of the checker's rounding on another machine."""
    bound = min(influences.fewest(influences.error), most)
    return min(bound, influences.fewest(influences.error + solver_error(max(bound - 1, 0)) * (1 + CUSHION)))


class InfluenceProver(Prover[Halfspace]):
    certificate = InfluenceCertificate

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        return InfluenceSearch(
            Influences.of(self.optimum.problem, goal, self.optimum.objective.require_hyperplane(direction))
        )


@dataclass(frozen=True, eq=False)
class InfluenceSearch:
    influences: Influences

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        bound = _fewest(self.influences, partial(self.influences.solver_error, tol_multiple), bounds[-1])
        return Proof(InfluenceCertificate(bound, tol_multiple) if bound in bounds else None)


class LeadProver(Prover[Contest]):
    certificate = LeadCertificate

    def search(self, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        return LeadSearch(
            Leads.of(self.optimum.problem, goal, self.optimum.objective.require_hyperplane(direction)), goal
        )


@dataclass(frozen=True, eq=False)
class LeadSearch:
    leads: Leads
    contest: Contest

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        """Give each challenger the keeper that holds out longest. Any class but the challengers may be one."""
        leads, bound, keepers = self.leads, bounds[-1], []
        others = [c for c in range(len(leads.by_class)) if c not in self.contest.challengers]
        for challenger in self.contest.challengers:
            bound, keeper = max(
                (
                    _fewest(
                        leads.between(challenger, c)[0],
                        partial(leads.solver_error, challenger, c, tol_multiple),
                        min(bound, leads.problem.most_while_kept([c]) + 1),
                    ),
                    c,
                )
                for c in others
            )
            keepers.append(keeper)
        return Proof(LeadCertificate(bound, tol_multiple, np.array(keepers)) if bound in bounds else None)


class ProductProver(Prover[Halfspace]):
    certificate = ProductCertificate

    def lemmas(
        self, goals: Sequence[Halfspace], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        optimum, (m, d) = self.optimum, self.optimum.objective.X.shape
        changes = max((optimum.first_order(goal)[0] for goal in goals if not deadline.passed), default=0)
        # Rows that take away more than this leverage may take all the curvature in some direction.
        lost = np.abs(optimum.objective.weights - optimum.threat.changed_weights(optimum.objective)) * optimum.leverages
        if budget := min(changes, MOST_CHANGES, int((optimum.threat.worst_sums(lost)[1:] < np.sqrt(d)).sum())):
            lemma = ProductLemma(
                0, optimum.exact.hyperplane, budget, int(optimum.effort.gram_cells / m / (1 + d / 100))
            )
            yield lemma, lemma.check(optimum.problem)

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        if (bounds := ProductLemma.bounds(lemmas)) is None:
            return NoSearch()
        return ProductSearch(bounds, goal, self.optimum.direction(goal.normal) if direction is None else direction)


@dataclass(frozen=True, eq=False)
class ProductSearch:
    lemma: ProductBounds
    halfspace: Halfspace
    direction: np.ndarray

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        """Try the splits, which are cheap, and then the rows' products if they might do better."""
        lemma, threat = self.lemma, self.lemma.problem.threat
        shifts, room = lemma.problem.objective.X @ self.direction, lemma.reference.distance(self.halfspace)
        squares = threat.worst_sums(np.abs(lemma.losses) * shifts**2)

        def holds(k: int, split: float, push: float) -> bool:
            region = lemma.region(k, tol_multiple)
            return lemma.margin(region, self.halfspace, self.direction, split, push) > CUSHION * room

        def working_split(k: int) -> float:
            even = lemma.region(k, tol_multiple).lengths[-1] * np.sqrt(lemma.shares[k] / squares[k])
            return next((float(even * factor) for factor in SPLITS if holds(k, even * factor, 0)), 0.0)

        counts, best = range(bounds.start - 1, min(bounds.stop - 1, lemma.budget + 1)), None
        if proved := bisect_left(counts, True, key=lambda k: not working_split(k)):
            best = ProductCertificate(counts[proved - 1] + 1, tol_multiple, working_split(counts[proved - 1]))
        if counts := counts[proved:]:
            rows = threat.worst_set(lemma.losses * shifts**2, counts[0])  # no bound is under one set's own push
            if holds(counts[0], 0, float(np.linalg.norm((lemma.losses * shifts)[rows] @ lemma.sums.images[rows]))):
                pushes = lemma.target_pushes(self.direction, counts[-1])
                if proved := bisect_left(counts, True, key=lambda k: not holds(k, 0, pushes[k])):
                    best = ProductCertificate(counts[proved - 1] + 1, tol_multiple, 0.0)
        return Proof(best)
