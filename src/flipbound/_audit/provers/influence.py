"""The provers for ridge under flips: sort the rows' influences. See "Ridge" in docs/reference/audit-evidence.md."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from flipbound._audit.provers.base import CUSHION, Proof, ProofSearch, Prover
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.influence import InfluenceCertificate, Influences, LeadCertificate, Leads
from flipbound.evidence.audit.questions import Contest, Halfspace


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
