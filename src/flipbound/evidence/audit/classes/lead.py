"""The lead certificate, for ridge on many classes under flips.

Every class's score is linear in the labels, with the same influence for each row. So is one class's lead over
another, and the k largest influences on it say how far any k flips can cut it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established
from flipbound.evidence.audit.influence import Influences
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import ONE_AGAINST_REST, AuditProblem, Contest
from flipbound.evidence.reading import number, whole, wholes


@dataclass(frozen=True, eq=False)
class Leads:
    problem: AuditProblem
    by_class: Sequence[Influences]  # on each class's score, of moving a row into or out of that class

    @classmethod
    def of(cls, problem: AuditProblem, contest: Contest, direction: np.ndarray) -> Leads:
        return cls(problem, [Influences.of(part, Halfspace(contest.normal, 0.0), direction) for part in problem.parts])

    def between(self, challenger: int, keeper: int) -> tuple[Influences, np.ndarray]:
        """The influences on the challenger's lead over the keeper, and the new label that gives each row's."""
        ours, theirs, y = self.by_class[challenger], self.by_class[keeper], self.problem.y
        leaving = (y == challenger) * ours.each - (y == keeper) * theirs.each
        to_challenger, to_keeper = (y != challenger) * ours.each, (y != keeper) * -theirs.each
        # One of the two is never negative, so a third class is never the better label.
        each = leaving + np.maximum(np.maximum(to_challenger, to_keeper), 0)
        lead = replace(ours, start=ours.start - theirs.start, each=each, error=2 * (ours.error + theirs.error))
        return lead, np.where(to_challenger >= to_keeper, challenger, keeper)

    def solver_error(self, challenger: int, keeper: int, coverage: float, k: int) -> float:
        return sum(self.by_class[c].solver_error(coverage, k) for c in (challenger, keeper))


@dataclass(frozen=True, eq=False)
class LeadCertificate(Certificate[Contest]):
    kind = "lead"

    keepers: np.ndarray  # one for each challenger

    @staticmethod
    def accepts(problem: AuditProblem) -> bool:
        return problem.strategy == ONE_AGAINST_REST and problem.is_linear_in_labels

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(whole(data["bound"]), number(data["coverage"]), wholes(data["keepers"]))

    def kept_classes(self, problem: AuditProblem, target: int) -> list[int]:
        return self.keepers.tolist()

    def _check(self, problem: AuditProblem, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        leads = Leads.of(problem, goal, problem.objective.require_hyperplane(direction))
        for challenger, keeper in duels(problem, goal, self.keepers):
            margin = leads.solver_error(challenger, keeper, self.coverage, self.bound - 1)
            if (fewest := leads.between(challenger, keeper)[0].fewest(margin)) < self.bound:
                raise VerificationError(f"the rows' influences give {fewest} for class {challenger}, not {self.bound}")


def duels(problem: AuditProblem, contest: Contest, keepers: np.ndarray) -> list[tuple[int, int]]:
    """Each challenger with its keeper."""
    exist = keepers.shape == (len(contest.challengers),) and np.isin(keepers, range(problem.n_classes)).all()
    if not exist or (keepers == contest.challengers).any():
        raise VerificationError("each challenger needs another class as its keeper")
    return list(zip(contest.challengers, keepers.tolist(), strict=True))
