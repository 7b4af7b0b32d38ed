"""The box lemma and the box certificate, as they are stored and checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Boxes, Region
from flipbound.evidence.audit.boxes.survivors import Sieve
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma
from flipbound.evidence.audit.losses.base import SmoothLoss
from flipbound.evidence.audit.minimiser import STAYS, verdicts
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import BINARY, AuditProblem
from flipbound.evidence.reading import number, numbers, optional, whole, wholes


@dataclass(frozen=True, eq=False)
class BoxCertificate(Certificate[Halfspace]):
    kind = "boxes"

    budget: int | None  # names the boxes that it rests on; without boxes, every set must be listed
    multiplier: float
    sets: tuple[np.ndarray, ...] = ()  # that the boxes do not rule out
    hyperplanes: tuple[np.ndarray, ...] = ()  # a fit for each

    @staticmethod
    def accepts(problem: AuditProblem) -> bool:
        if problem.strategy != BINARY:
            return False
        objective = problem.objective
        return isinstance(objective.loss, SmoothLoss) and objective.masses is None and not objective.l1_penalty.any()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            bound=whole(data["bound"]),
            coverage=number(data["coverage"]),
            budget=optional(whole, data["budget"]),
            multiplier=number(data["multiplier"]),
            sets=tuple(map(wholes, data["sets"])),
            hyperplanes=tuple(map(numbers, data["hyperplanes"])),
        )

    def _check(self, problem: AuditProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> None:
        k, direction = self.bound - 1, problem.objective.require_hyperplane(direction)
        sieve = Sieve.open(problem.threat, k)
        if self.budget is not None:
            region = BoxLemma.regions(lemmas, self.coverage).get(self.budget)
            if region is None or region.budget < k or not self.multiplier >= 0:
                raise VerificationError(f"no boxes cover {k} changes, or the multiplier is negative")
            sieve = Sieve.of(region, goal, direction, self.multiplier, k)

        survivors, listed = sieve.survivors(len(self.sets)), {rows.tobytes() for rows in self.sets}
        unlisted = survivors is None or any(rows.tobytes() not in listed for rows in survivors)
        if unlisted or len(self.hyperplanes) != len(self.sets):
            raise VerificationError(f"a set of {k} changes or fewer is neither ruled out nor listed with a hyperplane")
        for rows in self.sets:
            problem.threat.require_allowed(rows)
        hyperplanes = np.array(list(map(problem.objective.require_hyperplane, self.hyperplanes)))
        open_sets = verdicts(problem, goal, self.sets, hyperplanes, self.coverage) != STAYS
        if open_sets.any():
            raise VerificationError(f"set {np.argmax(open_sets)} is not shown to leave the decision as it is")


@dataclass(frozen=True, eq=False)
class BoxLemma(Lemma):
    """Boxes for growing budgets, around one hyperplane."""

    kind = "boxes"
    certificate = BoxCertificate

    hyperplane: np.ndarray
    boxes: tuple[Boxes, ...]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        boxes = tuple(map(Boxes.from_json, data["boxes"]))
        return cls(number(data["coverage"]), numbers(data["hyperplane"]), boxes)

    def check(self, problem: AuditProblem) -> dict[int, Region]:
        reference, regions = ReferenceFit.of(problem, self.hyperplane, self.coverage), {}
        for boxes in self.boxes:
            try:
                regions[boxes.budget] = Region.checked(reference, boxes)
            except VerificationError as error:
                raise VerificationError(f"boxes for {boxes.budget} changes: {error}") from None
        return regions

    @property
    def extent(self) -> int:
        return len(self.boxes)

    @classmethod
    def regions(cls, lemmas: Established, coverage: float) -> dict[int, Region]:
        """Those that are established, by budget."""
        return cast(dict[int, Region], lemmas.get((cls.kind, coverage), {}))
