"""The energy lemma and certificate for a softmax regression, as they are stored and checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, step
from flipbound.evidence.audit.classes.lead import duels
from flipbound.evidence.audit.classes.softmax import SoftmaxLevel, SoftmaxReach, SoftmaxTerms
from flipbound.evidence.audit.energy.certificate import EnergyLemma, Tilt, require_withstood
from flipbound.evidence.audit.metric import FULL_COLUMNS
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import SOFTMAX, AuditProblem, Contest
from flipbound.evidence.audit.threats import Flip, Removal
from flipbound.evidence.reading import number, whole, wholes

MOST_CELLS = 50_000_000  # rows x classes x columns


def duel_halfspace(problem: AuditProblem, contest: Contest, challenger: int, keeper: int) -> Halfspace:
    """The fits in which the challenger is ahead of the keeper."""
    classes = np.eye(problem.n_classes)
    return Halfspace(np.kron(classes[challenger] - classes[keeper], contest.normal), 0.0)


@dataclass(frozen=True, eq=False)
class SoftmaxCertificate(Certificate[Contest]):
    kind = "softmax"

    keepers: np.ndarray  # one for each challenger
    tilts: tuple[tuple[Tilt, ...], ...]  # for each challenger, with vectors of 0

    @staticmethod
    def accepts(problem: AuditProblem) -> bool:
        # Removing a row changes the gradient as a mixture of flips does, in the shares of the row's probabilities.
        if problem.strategy != SOFTMAX or not isinstance(problem.threat, Flip | Removal):
            return False
        columns = problem.n_classes * problem.objective.X.shape[1]
        return columns <= FULL_COLUMNS and len(problem.y) * columns <= MOST_CELLS

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        tilts = tuple(tuple(map(Tilt.from_json, some)) for some in data["tilts"])
        return cls(whole(data["bound"]), number(data["coverage"]), wholes(data["keepers"]), tilts)

    def _check(self, problem: AuditProblem, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        if (bounds := SoftmaxLemma.bounds(lemmas)) is None or len(self.tilts) != len(goal.challengers):
            raise VerificationError("it needs a softmax lemma, and tilts for each challenger")
        for (challenger, keeper), tilts in zip(duels(problem, goal, self.keepers), self.tilts, strict=True):
            with step(f"class {challenger}"):
                require_withstood(problem, duel_halfspace(problem, goal, challenger, keeper), bounds, tilts, self)


class SoftmaxLemma(EnergyLemma):
    kind = "softmax"
    certificate = SoftmaxCertificate
    reach_type = SoftmaxReach
    level_type = SoftmaxLevel

    def terms(self, problem: AuditProblem) -> SoftmaxTerms:
        return SoftmaxTerms.around(problem, self.hyperplane)
