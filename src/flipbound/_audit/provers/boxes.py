"""The prover for a smooth loss near the threshold.

It takes the highest bound that the boxes give a target, and raises that by fitting the few sets which they leave
open. See "Boxes" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import minimize_scalar

from flipbound._audit.digits import rounded
from flipbound._audit.newton import FINE
from flipbound._audit.provers.base import CUSHION, Lemmas, Proof, Prover, Search, in_turns
from flipbound._audit.provers.ladder import ladder
from flipbound._audit.study import Study
from flipbound.evidence.audit.boxes.certificate import BoxCertificate, BoxLemma
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Movement, Region
from flipbound.evidence.audit.boxes.survivors import Sieve
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.minimiser import STAYS, TIPS, verdicts
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline

MULTIPLIER_STEPS = 10
FEWEST_USEFUL = 40


def best_multiplier(movement: Movement) -> tuple[float, float]:
    """For one target, and the bound on its movement that this gives."""
    # Beyond this multiplier the energy outweighs every remainder, and more only costs.
    greatest = np.nan_to_num((movement.remainders / np.maximum(movement.energies, 1e-300)).max().clip(0))
    best = minimize_scalar(
        lambda multiplier: movement.total(np.array([multiplier]))[0],
        bounds=(0, greatest),
        options={"maxiter": MULTIPLIER_STEPS, "xatol": 1e-3 * greatest},
    )
    return float(best.x), float(best.fun)


class BoxProver(Prover[Halfspace]):
    certificate = BoxCertificate

    @classmethod
    def accepts(cls, problem: AuditProblem) -> bool:
        return super().accepts(problem) and not problem.is_linear_in_labels  # for that, `InfluenceProver` is exact

    def lemmas(self, goals: Sequence[Halfspace], coverages: Sequence[float], deadline: Deadline) -> Lemmas:
        """Boxes up to the largest budget that one of these targets might withstand."""
        top = 0
        for halfspace in goals:
            if deadline.passed or top >= min(self.study.threat.size, self._most_useful):
                break
            top = min(max(top, self.study.first_order(halfspace)[0]), self._most_useful)
        top = min(top, self.study.problem.tolerance(0).most_changes)
        yield from in_turns(self._ladder(coverage, top, deadline) for coverage in coverages)

    @property
    def _most_useful(self) -> int:
        """Beyond this budget the energy certificate is the stronger one. It is weakest on wide rows."""
        (m, d), threat, cells = self.study.objective.X.shape, self.study.threat, self.study.effort.gram_cells
        if threat.sources is not None and m * threat.editable.sum() > cells:  # sources need every product of rows
            return 0
        return max(FEWEST_USEFUL, d // 2)

    def _ladder(self, coverage: float, top: int, deadline: Deadline) -> Lemmas:
        study = self.study
        reference = ReferenceFit.of(study.problem, study.exact.hyperplane, coverage)
        lemma, regions = BoxLemma(coverage, reference.hyperplane, ()), dict[int, Region]()
        for boxes, region in ladder(reference, top, study.effort.gram_cells, study.effort.narrowing_rows, deadline):
            lemma, regions = replace(lemma, boxes=(*lemma.boxes, boxes)), regions | {boxes.budget: region}
            yield lemma, regions

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> Search:
        return BoxSearches(self.study, lemmas, goal, self.study.objective.require_hyperplane(direction))


@dataclass(frozen=True, eq=False)
class BoxSearches:
    study: Study
    lemmas: Established
    halfspace: Halfspace
    direction: np.ndarray
    fits: dict[bytes, np.ndarray] = field(default_factory=dict)  # of the sets that were tried

    def prove(self, coverage: float, bounds: range) -> Proof:
        regions = BoxLemma.regions(self.lemmas, coverage)
        search = BoxSearch(self.study, coverage, regions, self.halfspace, self.direction, self.fits)
        return search.exhausted(search.by_boxes(bounds), bounds)


@dataclass(frozen=True, eq=False)
class BoxSearch:
    study: Study
    coverage: float
    regions: Mapping[int, Region]
    halfspace: Halfspace
    direction: np.ndarray
    fits: dict[bytes, np.ndarray]

    def by_boxes(self, bounds: range) -> BoxCertificate | None:
        bounds = range(bounds.start, min(max(self.regions, default=0) + 2, bounds.stop))
        proved = bisect_left(bounds, True, key=lambda bound: not self._attempt(bound)[1])
        return self._attempt(bounds[proved - 1])[0] if proved else None

    def exhausted(self, best: BoxCertificate | None, bounds: range) -> Proof:
        """Go on while the sets that the boxes leave open are few enough to be fitted."""
        study, fits = self.study, self.fits
        most = min(study.sets_at_once, study.effort.set_numbers // len(self.direction))
        for bound in range(best.bound + 1 if best else bounds.start, bounds.stop):
            certificate = self._attempt(bound)[0]
            sets = self._sieve(certificate).survivors(most)
            if sets is None or study.deadline.passed:
                break
            if new := [rows for rows in sets if rows.tobytes() not in fits]:
                labelling = study.threat.applied(study.objective, new)
                fitted = rounded(study.exact.newton.minimise(labelling, study.exact.hyperplane, 100 * FINE)[0], 9)
                fits |= {rows.tobytes(): hyperplane for rows, hyperplane in zip(new, fitted, strict=True)}
            hyperplanes = np.array([fits[rows.tobytes()] for rows in sets]).reshape(len(sets), len(self.direction))
            found = verdicts(study.problem, self.halfspace, sets, hyperplanes, self.coverage)
            if (found != STAYS).any():
                furthest = np.argsort(-hyperplanes @ self.halfspace.normal)
                return Proof(best, [sets[i] for i in furthest if found[i] == TIPS and len(sets[i])])
            best = replace(certificate, sets=tuple(sets), hyperplanes=tuple(hyperplanes))
        return Proof(best)

    def _attempt(self, bound: int) -> tuple[BoxCertificate, bool]:
        """With the smallest boxes that serve and their best multiplier; and whether that rules out every set."""
        budget = min((budget for budget in self.regions if budget >= bound - 1), default=None)
        if budget is None:
            return BoxCertificate(bound, self.coverage, None, 0.0), False
        region = self.regions[budget]
        movement = region.movement(self.halfspace.normal[None], self.direction[None], bound - 1)
        multiplier, total = best_multiplier(movement)
        certificate = BoxCertificate(bound, self.coverage, budget, multiplier)
        return certificate, total < region.reference.distance(self.halfspace) * (1 - CUSHION)

    def _sieve(self, certificate: BoxCertificate) -> Sieve:
        if certificate.budget is None:
            return Sieve.open(self.study.threat, certificate.bound - 1)
        region = self.regions[certificate.budget]
        sieve = Sieve.of(region, self.halfspace, self.direction, certificate.multiplier, certificate.bound - 1)
        return replace(sieve, need=sieve.need - CUSHION * abs(region.reference.distance(self.halfspace)))
