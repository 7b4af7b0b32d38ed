"""The energy lemma and the energy certificate, as they are stored and checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma, step
from flipbound.evidence.audit.energy.exclusion import TiltedCut, Withstood, distance
from flipbound.evidence.audit.energy.reach import INNER_RATIO, Reach, Shell
from flipbound.evidence.audit.energy.supply import Level, levels
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import BINARY, AuditProblem
from flipbound.evidence.reading import number, numbers, table, whole, wholes


@dataclass(frozen=True, eq=False)
class EnergyBounds:
    """What an energy lemma establishes."""

    reaches: Sequence[Reach]
    levels: Sequence[Level]

    @property
    def hyperplane(self) -> np.ndarray:
        return self.reaches[0].terms.hyperplane

    def holding(self, energy: float) -> Reach | None:
        """The narrowest reach that does: of the smallest shell, or of one of the two just inside that."""
        reach = next((reach for reach in self.reaches if energy <= reach.energy), None)
        for _ in range(2):
            reach = reach.inner if reach and energy <= reach.energy / INNER_RATIO else reach
        return reach


@dataclass(frozen=True, eq=False)
class Tilt:
    """The evidence for one `TiltedCut`."""

    energy: float  # up to which it holds
    vector: np.ndarray
    point: np.ndarray

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Tilt:
        return cls(number(data["energy"]), numbers(data["vector"]), numbers(data["point"]))

    def cut(self, bounds: EnergyBounds, normal: np.ndarray) -> TiltedCut:
        reach = bounds.holding(self.energy)
        if reach is None or not self.vector.shape == self.point.shape == normal.shape:
            raise VerificationError("a tilt needs an energy that a shell holds, and a number for each column")
        return TiltedCut.of(reach, reach.minorants(self.vector), self.vector, normal, self.point)


def require_withstood(
    problem: AuditProblem, halfspace: Halfspace, bounds: EnergyBounds, tilts: Sequence[Tilt], claim: Certificate
) -> None:
    cuts = [tilt.cut(bounds, halfspace.normal) for tilt in tilts]
    room = distance(problem, bounds.hyperplane, halfspace, claim.coverage)
    withstood = Withstood.of(bounds.levels, cuts, halfspace.normal, room, claim.bound - 1, claim.coverage)
    if withstood.changes < claim.bound - 1:
        raise VerificationError(f"the energies give {max(withstood.changes, 0) + 1}, not {claim.bound}")


@dataclass(frozen=True, eq=False)
class EnergyCertificate(Certificate[Halfspace]):
    kind = "energy"

    tilts: tuple[Tilt, ...]

    @staticmethod
    def accepts(problem: AuditProblem) -> bool:
        return problem.strategy == BINARY

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(whole(data["bound"]), number(data["coverage"]), tuple(map(Tilt.from_json, data["tilts"])))

    def _check(self, problem: AuditProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> None:
        if (bounds := EnergyLemma.bounds(lemmas)) is None:
            raise VerificationError("there is no energy lemma")
        require_withstood(problem, goal, bounds, self.tilts, self)


@dataclass(frozen=True, eq=False)
class EnergyLemma(Lemma):
    """Shells of rising energy, around one hyperplane. It serves every coverage, and has 0 as its own."""

    kind = "energy"
    certificate: ClassVar[type[Certificate]] = EnergyCertificate
    reach_type: ClassVar[type[Reach]] = Reach
    level_type: ClassVar[type[Level]] = Level

    hyperplane: np.ndarray
    shells: tuple[Shell, ...]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        shells = (
            Shell(
                energy=number(shell["energy"]),
                widths=numbers(shell["widths"]),
                ends=wholes(shell["ends"]),
                points=table(shell["points"]),
                partners=wholes(shell["partners"]),
            )
            for shell in data["shells"]
        )
        return cls(number(data["coverage"]), numbers(data["hyperplane"]), tuple(shells))

    def terms(self, problem: AuditProblem) -> Terms:
        return Terms.of(problem.objective, problem.threat, self.hyperplane)

    def check(self, problem: AuditProblem) -> EnergyBounds:
        terms, reaches = self.terms(problem), list[Reach]()
        if not self.shells:
            raise VerificationError("it has no shell")
        for index, shell in enumerate(self.shells):
            with step(f"shell {index}"):
                reaches.append(self.reach_type.checked(terms, shell, reaches[-1] if reaches else None))
        return self.established(problem, reaches)

    def established(self, problem: AuditProblem, reaches: Sequence[Reach]) -> EnergyBounds:
        return EnergyBounds(tuple(reaches), levels(problem, reaches, self.level_type))

    @property
    def extent(self) -> int:
        return len(self.shells)

    @classmethod
    def bounds(cls, lemmas: Established) -> EnergyBounds | None:
        return cast(EnergyBounds | None, lemmas.get((cls.kind, 0)))
