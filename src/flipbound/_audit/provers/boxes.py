"""The prover for logistic regression near the threshold.

It takes the highest bound that the boxes give a target, and raises that by fitting the few sets which they leave
open. See "Boxes" in docs/audit-evidence.md.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from flipbound._audit.digits import rounded
from flipbound._audit.newton import FINE
from flipbound._audit.provers.base import Proof, Prover
from flipbound._audit.provers.influence import CUSHION
from flipbound._audit.provers.ladder import ladder
from flipbound._audit.study import Study
from flipbound.evidence.audit.boxes.certificate import BoxCertificate, BoxLemma
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Region
from flipbound.evidence.audit.boxes.survivors import Sieve
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.minimiser import STAYS, TIPS, verdicts
from flipbound.evidence.audit.objective import Halfspace
from flipbound.utils.deadline import Deadline

MULTIPLIER_STEPS = 10


class BoxProver(Prover):
    certificate = BoxCertificate

    def lemmas(self, halfspaces: Sequence[Halfspace], deadline: Deadline) -> Iterator[tuple[BoxLemma, object]]:
        """Boxes up to the largest budget that one of these targets might withstand."""
        study, top = self.study, 0
        for halfspace in halfspaces:
            if deadline.passed or top == study.threat.size:
                break
            top = max(top, study.first_order_size(halfspace))
        reference = ReferenceFit.of(study.problem, study.exact.hyperplane, self.coverage)
        lemma, regions = BoxLemma(self.coverage, reference.hyperplane, ()), dict[int, Region]()
        for boxes, region in ladder(reference, top, study.effort.gram_cells, study.effort.narrowing_rows, deadline):
            lemma, regions = replace(lemma, boxes=(*lemma.boxes, boxes)), regions | {boxes.budget: region}
            yield lemma, regions

    def prove(self, halfspace: Halfspace, direction: np.ndarray, bounds: range, lemmas: Established) -> Proof:
        regions = BoxLemma.regions(lemmas, self.coverage)
        search = BoxSearch(self.study, self.coverage, regions, halfspace, direction)
        return search.exhausted(search.by_boxes(bounds), bounds)


@dataclass(frozen=True, eq=False)
class BoxSearch:
    study: Study
    coverage: float
    regions: Mapping[int, Region]
    halfspace: Halfspace
    direction: np.ndarray

    def by_boxes(self, bounds: range) -> BoxCertificate | None:
        bounds = range(bounds.start, min(max(self.regions, default=0) + 2, bounds.stop))
        proved = bisect_left(bounds, True, key=lambda bound: not self._attempt(bound)[1])
        return self._attempt(bounds[proved - 1])[0] if proved else None

    def exhausted(self, best: BoxCertificate | None, bounds: range) -> Proof:
        """Go on while the sets that the boxes leave open are few enough to be fitted."""
        study, fits = self.study, dict[bytes, np.ndarray]()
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
        # Beyond this multiplier the energy outweighs every remainder, and more only costs.
        greatest = np.nan_to_num((movement.remainders / np.maximum(movement.energies, 1e-300)).max().clip(0))
        best = minimize_scalar(
            lambda multiplier: movement.total(np.array([multiplier]))[0],
            bounds=(0, greatest),
            options={"maxiter": MULTIPLIER_STEPS, "xatol": 1e-3 * greatest},
        )
        certificate = BoxCertificate(bound, self.coverage, budget, float(best.x))
        return certificate, best.fun < region.reference.distance(self.halfspace) * (1 - CUSHION)

    def _sieve(self, certificate: BoxCertificate) -> Sieve:
        if certificate.budget is None:
            return Sieve.open(self.study.threat, certificate.bound - 1)
        region = self.regions[certificate.budget]
        sieve = Sieve.of(region, self.halfspace, self.direction, certificate.multiplier, certificate.bound - 1)
        return replace(sieve, need=sieve.need - CUSHION * abs(region.reference.distance(self.halfspace)))
