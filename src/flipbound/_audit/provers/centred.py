"""The prover for "no one source can do it". See "One source" in docs/reference/audit-evidence.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flipbound._audit.digits import rounded
from flipbound._audit.provers.base import CUSHION, Lemmas, Proof, Prover, Search
from flipbound._audit.provers.boxes import best_multiplier
from flipbound._audit.provers.ladder import close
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
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline

NEWTON_STEPS, ROUNDS = 20, 25
LARGEST_SOURCE = 0.25  # of the rows: the boxes of a larger one do not close
MOST_SOURCES = 100


class CentredProver(Prover[Halfspace]):
    certificate = CentredCertificate

    @classmethod
    def accepts(cls, problem: AuditProblem) -> bool:
        threat = problem.threat
        if not super().accepts(problem) or problem.is_linear_in_labels or not threat.size:
            return False
        largest = threat.most_rows[centred_bound(threat) - 1]
        return largest <= LARGEST_SOURCE * len(problem.y) and (threat.sources is None or threat.size <= MOST_SOURCES)

    def lemmas(self, goals: Sequence[Halfspace], coverages: Sequence[float], deadline: Deadline) -> Lemmas:
        study, needed = self.study, centred_bound(self.study.threat) - 1
        owned, m = owned_rows(study.threat), len(study.problem.y)
        if m * study.threat.editable.sum() > study.effort.gram_cells:
            return
        if not any(study.first_order(goal)[0] >= needed for goal in goals if not deadline.passed):
            return
        # Narrowing takes every product of two rows, for each source.
        narrow = len(owned) * m**2 <= 5 * study.effort.narrowing_rows**2
        for coverage in coverages:
            found = {}
            for index in np.argsort([-rows.sum() for rows in owned]).tolist():  # the likeliest to fail first
                reference, size = self._centre(owned[index], coverage), int(owned[index].sum())
                start = Boxes(size, np.full((2, m), NARROWEST), m)
                if (closed := close(reference, start, narrow, ROUNDS, deadline)) is None:
                    return
                found[index] = Centre(reference.hyperplane, closed[0]), closed[1]
            centres, regions = zip(*(found[index] for index in range(len(owned))), strict=True)
            yield CentredLemma(coverage, centres), list(regions)

    def _centre(self, rows: np.ndarray, coverage: float) -> ReferenceFit:
        """By Newton's method, on the objective with each of these rows half changed."""
        study, objective, hyperplane = self.study, self.study.objective, self.study.exact.hyperplane
        for _ in range(NEWTON_STEPS):
            scores = objective.X @ hyperplane
            slopes = objective.weights * objective.loss.slope(objective.y, scores)
            slopes -= rows * study.threat.slope_drops(objective, scores) / 2
            gradient = slopes @ objective.X + objective.penalty * hyperplane
            step = study.exact.newton.solve(objective.curvature(scores), gradient[None], 0.01)[0]
            hyperplane = hyperplane - step
            if gradient @ step < 1e-10:
                break
        return ReferenceFit.of(study.problem, rounded(hyperplane, 9), coverage).centred(rows)

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> Search:
        return CentredSearch(centred_bound(self.study.threat), goal, lemmas)


@dataclass(frozen=True, eq=False)
class CentredSearch:
    bound: int
    halfspace: Halfspace
    lemmas: Established

    def prove(self, coverage: float, bounds: range) -> Proof:
        regions, multipliers = CentredLemma.regions(self.lemmas, coverage), []
        if not regions or self.bound not in bounds:
            return Proof(None)
        for region in regions:
            if (multiplier := self._excluding(region)) is None:
                return Proof(None)
            multipliers.append(multiplier)
        return Proof(CentredCertificate(self.bound, coverage, np.array(multipliers)))

    def _excluding(self, region: Region) -> float | None:
        multiplier, total = best_multiplier(movement_under_all(region, self.halfspace))
        room = region.reference.distance(self.halfspace)
        return multiplier if total < room - CUSHION * abs(room) else None
