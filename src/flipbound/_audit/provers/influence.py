"""The prover for ridge under flips: sort the rows' influences. See "Ridge" in docs/audit-evidence.md."""

import numpy as np

from flipbound._audit.provers.base import Proof, Prover
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.influence import InfluenceCertificate, Influences
from flipbound.evidence.audit.objective import Halfspace

CUSHION = 1e-5  # relative: keeps a claim clear of the checker's own rounding on another machine


class InfluenceProver(Prover):
    certificate = InfluenceCertificate

    def prove(self, halfspace: Halfspace, direction: np.ndarray, bounds: range, lemmas: Established) -> Proof:
        influences = Influences.of(self.study.problem, halfspace, direction)
        bound = min(influences.fewest(influences.error), bounds[-1])
        solver_error = influences.solver_error(self.coverage, max(bound - 1, 0)) * (1 + CUSHION)
        bound = min(bound, influences.fewest(influences.error + solver_error))
        return Proof(InfluenceCertificate(bound, self.coverage) if bound in bounds else None)
