"""The centred certificate: that one source cannot tip a target, whatever it does with its rows.

It is the box proof with no budget, around the fit in which each of the source's rows is half changed. From there the
rows' changes are half as large, and the remainders a quarter. Without sources, all editable rows count as one. See "One
source" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.certificate import BoxCertificate
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Boxes, Movement, Region
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma, step
from flipbound.evidence.audit.families import ConvexProblem, TwoClasses
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.records import Numbers

MOST_COLUMNS = 300


def owned_rows(threat: Threat) -> list[np.ndarray]:
    """Return a mask of the editable rows of each source that has any."""
    sources = np.zeros(len(threat.editable), int) if threat.sources is None else threat.sources
    return [threat.editable & (sources == source) for source in np.unique(sources[threat.editable])]


def centred_bound(threat: Threat) -> int:
    """Return the bound that follows once no single source suffices."""
    return threat.size + 1 if threat.sources is None else 2


def movement_under_all(region: Region, halfspace: Halfspace) -> Movement:
    normals = halfspace.normal[None]
    return region.movement(normals, normals @ region.reference.inverse, region.budget)


@dataclass(frozen=True, eq=False)
class CentredCertificate(Certificate[Halfspace]):
    kind = "centred"
    family = TwoClasses

    multipliers: Numbers  # one for each source

    @staticmethod
    def _suits(problem: TwoClasses) -> bool:
        return BoxCertificate.accepts(problem) and problem.X.shape[1] <= MOST_COLUMNS

    def _check(
        self, problem: ConvexProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established
    ) -> None:
        regions = CentredLemma.regions(lemmas, self.tol_multiple)
        if not regions or self.multipliers.shape != (len(regions),) or not (self.multipliers >= 0).all():
            raise VerificationError("it needs a centred lemma, and for each source a multiplier that is not negative")
        if self.bound > centred_bound(problem.threat):
            raise VerificationError("it speaks of one source at a time")
        for index, (region, multiplier) in enumerate(zip(regions, self.multipliers, strict=True)):
            if not movement_under_all(region, goal).total(np.array([multiplier]))[0] < region.reference.distance(goal):
                raise VerificationError(f"source {index} is not shown to leave the decision as it is")


@dataclass(frozen=True, eq=False)
class Centre:
    hyperplane: Numbers
    boxes: Boxes


@dataclass(frozen=True, eq=False)
class CentredLemma(Lemma):
    kind = "centred"
    certificate = CentredCertificate

    tol_multiple: float
    centres: tuple[Centre, ...]  # one for each source

    def check(self, problem: ConvexProblem) -> list[Region]:
        owned, regions = owned_rows(problem.threat), []
        if [centre.boxes.budget for centre in self.centres] != [rows.sum() for rows in owned]:
            raise VerificationError("it needs boxes for each source, with all of its rows as their budget")
        for index, (centre, rows) in enumerate(zip(self.centres, owned, strict=True)):
            with step(f"source {index}"):
                reference = ReferenceFit.of(problem, centre.hyperplane, self.tol_multiple).centred(rows)
                regions.append(Region.checked(reference, centre.boxes))
        return regions

    @property
    def extent(self) -> int:
        return len(self.centres)

    @classmethod
    def regions(cls, lemmas: Established, tol_multiple: float) -> list[Region]:
        return cast(list[Region], lemmas.get((cls.kind, tol_multiple), []))
