"""The prover for "no one source can do it". See "One source" in docs/reference/audit-evidence.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flipbound._audit.optimum import rounded
from flipbound._audit.provers.base import CUSHION, Lemmas, Proof, ProofSearch, Proved, Prover
from flipbound._audit.provers.boxes import best_multiplier, close
from flipbound.evidence.audit.boxes.centred import (
    Centre,
    CentredCertificate,
    CentredLemma,
    centred_bound,
    movement_under_all,
    owned_rows,
)
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import NARROWEST, Boxes, Region
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.questions import Halfspace
from flipbound.utils.deadline import Deadline

NEWTON_STEPS, ROUNDS = 20, 25
LARGEST_SOURCE = 0.25  # of the rows: the boxes of a larger one do not close
MOST_SOURCES = 100


class CentredProver(Prover[Halfspace]):
    certificate = CentredCertificate

    @classmethod
    def accepts(cls, problem: ConvexProblem) -> bool:
        threat = problem.threat
        if not super().accepts(problem) or problem.is_linear_in_labels or not threat.size:
            return False
        largest = threat.most_rows[centred_bound(threat) - 1]
        return largest <= LARGEST_SOURCE * len(problem.y) and (threat.sources is None or threat.size <= MOST_SOURCES)

    def lemmas(
        self, goals: Sequence[Halfspace], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        optimum, needed = self.optimum, centred_bound(self.optimum.threat) - 1
        owned, m = owned_rows(optimum.threat), len(optimum.problem.y)
        if m * optimum.threat.editable.sum() > optimum.effort.gram_cells:
            return
        if not any(optimum.first_order(goal)[0] >= needed for goal in goals if not deadline.passed):
            return
        # Narrowing takes every product of two rows, for each source.
        narrow = len(owned) * m**2 <= optimum.effort.gram_cells / 2.5
        for tol_multiple in tol_multiples:
            found = {}
            for index in np.argsort([-rows.sum() for rows in owned]).tolist():  # the likeliest to fail first
                reference, size = self._centre(owned[index], tol_multiple), int(owned[index].sum())
                start = Boxes(size, np.full((2, m), NARROWEST), m)
                if (closed := close(reference, start, narrow, ROUNDS, deadline)) is None:
                    return
                found[index] = Centre(reference.hyperplane, closed[0]), closed[1]
            centres, regions = zip(*(found[index] for index in range(len(owned))), strict=True)
            yield CentredLemma(tol_multiple, centres), list(regions)

    def _centre(self, rows: np.ndarray, tol_multiple: float) -> ReferenceFit:
        """Minimise the objective with each of these rows half changed, by Newton's method."""
        optimum, objective, hyperplane = self.optimum, self.optimum.objective, self.optimum.exact.hyperplane
        for _ in range(NEWTON_STEPS):
            scores = objective.X @ hyperplane
            slopes = objective.weights * objective.loss.slope(objective.y, scores)
            slopes -= rows * optimum.threat.slope_drops(objective, scores) / 2
            gradient = slopes @ objective.X + objective.penalty * hyperplane
            step = optimum.exact.newton.solve(objective.curvature(scores), gradient[None], 0.01)[0]
            hyperplane = hyperplane - step
            if gradient @ step < 1e-10:
                break
        return ReferenceFit.of(optimum.problem, rounded(hyperplane, 9), tol_multiple).centred(rows)

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        return CentredSearch(centred_bound(self.optimum.threat), goal, lemmas)


@dataclass(frozen=True, eq=False)
class CentredSearch:
    bound: int
    halfspace: Halfspace
    lemmas: Established

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        regions, multipliers = CentredLemma.regions(self.lemmas, tol_multiple), []
        if not regions or self.bound not in bounds:
            return Proof(None)
        for region in regions:
            if (multiplier := self._excluding(region)) is None:
                return Proof(None)
            multipliers.append(multiplier)
        return Proof(CentredCertificate(self.bound, tol_multiple, np.array(multipliers)))

    def _excluding(self, region: Region) -> float | None:
        multiplier, total = best_multiplier(movement_under_all(region, self.halfspace))
        room = region.reference.distance(self.halfspace)
        return multiplier if total < room - CUSHION * abs(room) else None
