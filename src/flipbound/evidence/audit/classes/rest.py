"""The certificate for any model that fits each class against the rest.

It picks a score between the keeper's and the challengers'. A certificate for two classes then shows that the keeper's
score stays above it, and one for each challenger that its score stays below.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.binary import BINARY_CERTIFICATES, BINARY_LEMMAS
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma, check_lemmas, read_tagged, step
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import ONE_AGAINST_REST, AuditProblem, Contest
from flipbound.evidence.reading import number, numbers, optional, whole


def barrier_halfspace(contest: Contest, barrier: float, is_keeper: bool) -> Halfspace:
    """The fits of one class against the rest in which its score is on the wrong side of the barrier."""
    sign = -1 if is_keeper else 1
    return Halfspace(sign * contest.normal, sign * barrier)


@dataclass(frozen=True, eq=False)
class PartProof:
    direction: np.ndarray | None
    certificate: Certificate

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> PartProof:
        return cls(optional(numbers, data["direction"]), read_tagged(BINARY_CERTIFICATES, data["certificate"]))


@dataclass(frozen=True, eq=False)
class RestCertificate(Certificate[Contest]):
    kind = "one against the rest"

    keeper: int
    barrier: float
    parts: tuple[PartProof, ...]  # the keeper's, then each challenger's

    @staticmethod
    def accepts(problem: AuditProblem) -> bool:
        return problem.strategy == ONE_AGAINST_REST

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        parts = tuple(map(PartProof.from_json, data["parts"]))
        return cls(
            whole(data["bound"]), number(data["coverage"]), whole(data["keeper"]), number(data["barrier"]), parts
        )

    def kept_classes(self, problem: AuditProblem, target: int) -> list[int]:
        return [self.keeper]

    def _check(self, problem: AuditProblem, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        classes = (self.keeper, *goal.challengers)
        if (
            self.keeper in goal.challengers
            or self.keeper not in range(problem.n_classes)
            or len(self.parts) != len(classes)
        ):
            raise VerificationError("it needs a keeper that is no challenger, and a part for each of them")
        for label, part in zip(classes, self.parts, strict=True):
            with step(f"class {label}"):
                if part.certificate.bound < self.bound or part.certificate.coverage < self.coverage:
                    raise VerificationError("its part claims less than the whole")
                halfspace = barrier_halfspace(goal, self.barrier, is_keeper=label == self.keeper)
                part.certificate.check(
                    problem.parts[label], halfspace, part.direction, RestLemma.of_class(lemmas, label)
                )


@dataclass(frozen=True, eq=False)
class RestLemma(Lemma):
    """The lemmas of each class against the rest."""

    kind = "one against the rest"
    certificate = RestCertificate

    parts: tuple[tuple[Lemma, ...], ...]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        parts = (tuple(read_tagged(BINARY_LEMMAS, lemma) for lemma in part) for part in data["parts"])
        return cls(number(data["coverage"]), tuple(parts))

    def check(self, problem: AuditProblem) -> list[Established]:
        if len(self.parts) != problem.n_classes:
            raise VerificationError("it needs a part for each class")
        return [check_lemmas(part, lemmas) for part, lemmas in zip(problem.parts, self.parts, strict=True)]

    @property
    def extent(self) -> int:
        return sum(lemma.extent for part in self.parts for lemma in part)

    @classmethod
    def of_class(cls, lemmas: Established, label: int) -> Established:
        return cast(Sequence[Established], lemmas[cls.kind, 0])[label] if (cls.kind, 0) in lemmas else {}
