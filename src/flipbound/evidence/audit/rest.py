"""The certificate for any model that fits each class against the rest.

It picks a score between the keeper's and the challengers'. A certificate for two classes then shows that the keeper's
score stays above it, and one for each challenger that its score stays below.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import (
    Certificate,
    Claim,
    Established,
    Lemma,
    as_certificate,
    check_lemmas,
    step,
)
from flipbound.evidence.audit.families import AgainstRest, AuditProblem, ConvexProblem
from flipbound.evidence.audit.questions import Contest, Halfspace
from flipbound.evidence.records import Numbers


def barrier_halfspace(contest: Contest, barrier: float, is_keeper: bool) -> Halfspace:
    """Return the fits of one class against the rest in which its score is on the wrong side of the barrier."""
    sign = -1 if is_keeper else 1
    return Halfspace(sign * contest.normal, sign * barrier)


@dataclass(frozen=True, eq=False)
class PartProof:
    direction: Numbers | None
    certificate: Claim


@dataclass(frozen=True, eq=False)
class RestCertificate(Certificate[Contest]):
    kind = "one against the rest"
    family = AgainstRest

    keeper: int
    barrier: float
    parts: tuple[PartProof, ...]  # the keeper's, then each challenger's

    def kept_classes(self, problem: AuditProblem, target: int) -> list[int]:
        return [self.keeper]

    def _check(self, problem: ConvexProblem, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        classes = (self.keeper, *goal.challengers)
        if (
            self.keeper in goal.challengers
            or self.keeper not in range(problem.n_classes)
            or len(self.parts) != len(classes)
        ):
            raise VerificationError("it needs a keeper that is no challenger, and a part for each of them")
        for label, part in zip(classes, self.parts, strict=True):
            with step(f"class {label}"):
                if part.certificate.bound < self.bound or part.certificate.tol_multiple < self.tol_multiple:
                    raise VerificationError("its part claims less than the whole")
                halfspace = barrier_halfspace(goal, self.barrier, is_keeper=label == self.keeper)
                as_certificate(part.certificate).check(
                    problem.parts[label], halfspace, part.direction, RestLemma.of_class(lemmas, label)
                )


@dataclass(frozen=True, eq=False)
class RestLemma(Lemma):
    """The lemmas of each class against the rest."""

    kind = "one against the rest"
    certificate = RestCertificate

    tol_multiple: float
    parts: tuple[tuple[Lemma, ...], ...]

    def check(self, problem: ConvexProblem) -> list[Established]:
        if len(self.parts) != problem.n_classes:
            raise VerificationError("it needs a part for each class")
        return [check_lemmas(part, lemmas) for part, lemmas in zip(problem.parts, self.parts, strict=True)]

    @property
    def extent(self) -> int:
        return sum(lemma.extent for part in self.parts for lemma in part)

    @classmethod
    def of_class(cls, lemmas: Established, label: int) -> Established:
        return cast(Sequence[Established], lemmas[cls.kind, 0])[label] if (cls.kind, 0) in lemmas else {}
