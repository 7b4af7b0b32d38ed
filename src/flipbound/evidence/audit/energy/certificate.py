"""The energy lemma and certificate, which shows that no fit under the cap tips its target.

See "A target" under "Energy" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import ClassVar, cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma, step
from flipbound.evidence.audit.energy.minorants import Lines
from flipbound.evidence.audit.energy.reach import INNER_RATIO, Reach, Shell
from flipbound.evidence.audit.energy.supply import Level, levels
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.families import ConvexProblem, TwoClasses
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.records import Numbers

# By how much the fact that the changed rows must supply the energy is weighed. Any that works will do.
MULTIPLIERS = (0.0, 1.0, 2.0)


def distance(problem: ConvexProblem, hyperplane: np.ndarray, halfspace: Halfspace, tol_multiple: float) -> float:
    """Return a lower bound on how far the target's score must rise from the hyperplane's to change its decision."""
    normal, threshold = halfspace.normal, halfspace.threshold
    error = problem.rounding * (np.abs(normal) @ np.abs(hyperplane) + abs(threshold))
    return float(threshold - normal @ hyperplane - error - problem.tolerance(tol_multiple).prediction_error(halfspace))


@dataclass(frozen=True, eq=False)
class TiltedCut:
    """scale·(t·Δ) <= offset + residual·√E + E + Σ c·δ over the changed rows + extras, while E <= ``energy``."""

    energy: float
    tilt: np.ndarray
    shifts: np.ndarray | None  # c for each training row; None without a tilt
    shift_errors: np.ndarray
    scale: float
    offset: float
    residual: float
    _sums: dict[tuple[Level, float], np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, reach: Reach, lines: Lines, tilt: np.ndarray, normal: np.ndarray, point: np.ndarray) -> TiltedCut:
        """Draw the cut at this point. ``lines`` are the reach's minorants for this tilt."""
        cuts, terms = lines.cuts(normal[None], point[None]), reach.terms
        shifts, errors = (part[0, terms.group] for part in terms.merged.scores(tilt[None]))
        line = cuts.scales[0], cuts.offsets[0], cuts.residual_norms(reach.metric)[0]
        return cls(reach.energy, tilt, shifts if tilt.any() else None, errors, *line)

    def most_excluded(self, level: Level, k: int, tol_multiple: float, distance: float, multiplier: float) -> int:
        """Count the changes, up to k, after which no fit on the level can have raised the score by ``distance``."""
        if not (self.scale > 0 and level.energy <= self.energy):
            return -1
        fixed = self.offset + self.residual * np.sqrt(level.energy)
        if self.shifts is not None:
            fixed += level.extra_influence(self.tilt, self.shifts, k, tol_multiple)
        if multiplier:  # add that multiple of (supply - E), which is never negative
            fixed += multiplier * level.extra_supply(k, tol_multiple)
        energy = (1 - multiplier) * (level.energy if multiplier < 1 else level.below)
        totals = self._worst_sums(level, multiplier)[: k + 1] * (1 + SLACK)
        totals += fixed + energy + SLACK * (abs(fixed) + abs(energy))
        return int((totals < self.scale * distance).sum()) - 1  # the totals' slack covers this product too

    def _worst_sums(self, level: Level, multiplier: float) -> np.ndarray:
        """Return the worst sums of c·δ plus this multiple of the supply. They are kept, as a search asks often."""
        if (level, multiplier) not in self._sums:
            each = multiplier * level.supplies
            if self.shifts is not None:
                each += level.drops.times(self.shifts) + level.drops.sizes * self.shift_errors
                each += level.pulls(np.abs(self.tilt))
            self._sums[level, multiplier] = level.problem.threat.worst_sums(each)
        return self._sums[level, multiplier]


@dataclass(frozen=True, eq=False)
class Withstood:
    """How many changes a target is shown to withstand."""

    changes: int
    limit: Level | None  # the level that is not excluded for one change more; None if no level is their cap
    used: frozenset[int]  # the positions of the cuts that it rests on

    @classmethod
    def of(
        cls,
        levels: Sequence[Level],
        cuts: Sequence[TiltedCut],
        normal: np.ndarray,
        distance: float,
        k: int,
        tol_multiple: float,
    ) -> Withstood:
        """Count up to k changes, from the top level down. Each level must be beyond the cap or excluded."""
        caps = np.maximum.accumulate([-1, *(level.most_capped(k, tol_multiple) for level in levels)])
        changes, limit, used = int(caps[-1]) if distance > 0 else -1, None, set[int]()
        for level, capped_below in zip(levels[::-1], caps[-2::-1].tolist(), strict=True):
            if changes <= capped_below:
                continue
            if np.sqrt(level.energy) * level.reach.metric.norms(normal) < distance:  # the norm has slack
                break
            most, best, multiplier = capped_below, None, None
            for multiplier, (index, cut) in product(MULTIPLIERS, enumerate(cuts)):
                if (excluded := cut.most_excluded(level, changes, tol_multiple, distance, multiplier)) > most:
                    most, best = excluded, index
                if most == changes:
                    break
            used |= set() if best is None else {best}
            if most < changes:
                changes, limit = most, level
            elif multiplier == 0:  # that holds for every smaller energy too
                break
        return cls(changes, limit, frozenset(used))


@dataclass(frozen=True, eq=False)
class EnergyBounds:
    """What an energy lemma establishes."""

    reaches: Sequence[Reach]
    levels: Sequence[Level]

    @property
    def hyperplane(self) -> np.ndarray:
        return self.reaches[0].terms.hyperplane

    def holding(self, energy: float) -> Reach | None:
        """Return the narrowest reach that holds this energy: the smallest such shell's, or one of two just inside."""
        reach = next((reach for reach in self.reaches if energy <= reach.energy), None)
        for _ in range(2):
            reach = reach.inner if reach and energy <= reach.energy / INNER_RATIO else reach
        return reach


@dataclass(frozen=True, eq=False)
class Tilt:
    """The evidence for one `TiltedCut`."""

    energy: float  # up to which it holds
    vector: Numbers
    point: Numbers

    def cut(self, bounds: EnergyBounds, normal: np.ndarray) -> TiltedCut:
        reach = bounds.holding(self.energy)
        if reach is None or not self.vector.shape == self.point.shape == normal.shape:
            raise VerificationError("a tilt needs an energy that a shell holds, and a number for each column")
        return TiltedCut.of(reach, reach.minorants(self.vector), self.vector, normal, self.point)


def require_withstood(
    problem: ConvexProblem, halfspace: Halfspace, bounds: EnergyBounds, tilts: Sequence[Tilt], claim: Certificate
) -> None:
    cuts = [tilt.cut(bounds, halfspace.normal) for tilt in tilts]
    room = distance(problem, bounds.hyperplane, halfspace, claim.tol_multiple)
    withstood = Withstood.of(bounds.levels, cuts, halfspace.normal, room, claim.bound - 1, claim.tol_multiple)
    if withstood.changes < claim.bound - 1:
        raise VerificationError(f"the energies give {max(withstood.changes, 0) + 1}, not {claim.bound}")


@dataclass(frozen=True, eq=False)
class EnergyCertificate(Certificate[Halfspace]):
    kind = "energy"
    family = TwoClasses

    tilts: tuple[Tilt, ...]

    def _check(
        self, problem: ConvexProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established
    ) -> None:
        if (bounds := EnergyLemma.bounds(lemmas)) is None:
            raise VerificationError("there is no energy lemma")
        require_withstood(problem, goal, bounds, self.tilts, self)


@dataclass(frozen=True, eq=False)
class EnergyLemma(Lemma):
    """Shells of rising energy, around one hyperplane. It serves every tolerance, and has 0 as its own multiple."""

    kind = "energy"
    certificate: ClassVar[type[Certificate]] = EnergyCertificate
    reach_type: ClassVar[type[Reach]] = Reach
    level_type: ClassVar[type[Level]] = Level

    tol_multiple: float
    hyperplane: Numbers
    shells: tuple[Shell, ...]

    def terms(self, problem: ConvexProblem) -> Terms:
        return Terms.of(problem.objective, problem.threat, self.hyperplane)

    def check(self, problem: ConvexProblem) -> EnergyBounds:
        terms, reaches = self.terms(problem), list[Reach]()
        if not self.shells:
            raise VerificationError("it has no shell")
        for index, shell in enumerate(self.shells):
            with step(f"shell {index}"):
                reaches.append(self.reach_type.checked(terms, shell, reaches[-1] if reaches else None))
        return self.established(problem, reaches)

    def established(self, problem: ConvexProblem, reaches: Sequence[Reach]) -> EnergyBounds:
        return EnergyBounds(tuple(reaches), levels(problem, reaches, self.level_type))

    @property
    def extent(self) -> int:
        return len(self.shells)

    @classmethod
    def bounds(cls, lemmas: Established) -> EnergyBounds | None:
        return cast(EnergyBounds | None, lemmas.get((cls.kind, 0)))
