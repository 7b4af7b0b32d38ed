"""The energy lemma and certificate, which shows that no fit under the cap tips its target.

See "A target" under "Energy" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma, step
from flipbound.evidence.audit.energy.gains import ChosenLines, Slopes
from flipbound.evidence.audit.energy.reach import INNER_RATIO, Reach, Shell
from flipbound.evidence.audit.energy.supply import Level, levels
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.families import ConvexProblem, TwoClasses
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.records import Numbers

# By how much the fact that the changed rows must supply the energy is weighed, unless a tilt names its own.
MULTIPLIERS = (0.0, 1.0, 2.0)
FINEST_RATIO = 1.01  # of neighbouring levels; a finer one would only keep the checker busy


def distance(problem: ConvexProblem, hyperplane: np.ndarray, halfspace: Halfspace, tol_multiple: float) -> float:
    """Return a lower bound on how far the target's score must rise from the hyperplane's to change its decision."""
    normal, threshold = halfspace.normal, halfspace.threshold
    error = problem.rounding * (np.abs(normal) @ np.abs(hyperplane) + abs(threshold))
    return float(threshold - normal @ hyperplane - error - problem.tolerance(tol_multiple).prediction_error(halfspace))


@dataclass(frozen=True, eq=False)
class TiltedCut:
    """scale·(t·Δ) <= offset + residual·√E + (1 - μ)·E + the changed rows' gains + extras, while E <= ``energy``."""

    energy: float
    tilt: np.ndarray
    point: np.ndarray
    scale: float
    offset: float
    residual: float
    multipliers: Sequence[float] = MULTIPLIERS
    gains: np.ndarray | None = None  # each training row's; without them, a level's `works` stand in
    _sums: dict[tuple[Level | None, float], np.ndarray] = field(default_factory=dict)

    def most_excluded(self, level: Level, k: int, tol_multiple: float, distance: float, multiplier: float) -> int:
        """Count the changes, up to k, after which no fit on the level can have raised the score by ``distance``."""
        if not (self.scale > 0 and level.energy <= self.energy):
            return -1
        fixed = self.offset + self.residual * np.sqrt(level.energy) + level.extra_influence(self.tilt, k, tol_multiple)
        fixed += level.scaler_gain(k, self.tilt, self.point, multiplier)
        if multiplier:  # add that multiple of (supply - E), which is never negative
            fixed += multiplier * level.extra_supply(k, tol_multiple)
        energy = (1 - multiplier) * (level.energy if multiplier < 1 else level.below)
        totals = self._worst_sums(level, multiplier)[: k + 1] * (1 + SLACK)
        totals += fixed + energy + SLACK * (abs(fixed) + abs(energy))
        return int((totals < self.scale * distance).sum()) - 1  # the totals' slack covers this product too

    def _worst_sums(self, level: Level, multiplier: float) -> np.ndarray:
        """Return the worst sums of the changed rows' gains. They are kept, as a search asks often."""
        if (key := (level if self.gains is None else None, multiplier)) not in self._sums:
            gains = self.gains
            if gains is None:
                gains = level.works(self.tilt, multiplier) + level.all_pulls(self.tilt, multiplier)
            self._sums[key] = level.problem.threat.worst_sums(gains)
        return self._sums[key]


@dataclass(frozen=True, eq=False)
class Withstood:
    """How many changes a target is shown to withstand."""

    changes: int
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
        changes, used = int(caps[-1]) if distance > 0 else -1, set[int]()
        tries = [(multiplier, index, cut) for index, cut in enumerate(cuts) for multiplier in cut.multipliers]
        tries.sort(key=lambda attempt: attempt[0])
        for level, capped_below in zip(levels[::-1], caps[-2::-1].tolist(), strict=True):
            if changes <= capped_below:
                continue
            if np.sqrt(level.energy) * level.reach.metric.norms(normal) < distance:  # the norm has slack
                break
            most, best, multiplier = capped_below, None, np.inf
            for multiplier, index, cut in tries:
                if (excluded := cut.most_excluded(level, changes, tol_multiple, distance, multiplier)) > most:
                    most, best = excluded, index
                if most == changes:
                    break
            used |= set() if best is None else {best}
            if most < changes:
                changes = most
            elif multiplier <= 1:  # that holds for every smaller energy too
                break
        return cls(changes, frozenset(used))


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
    chosen: Slopes | None = None  # without them, the cut is drawn on a whole shell's boxes

    def cut(self, bounds: EnergyBounds, normal: np.ndarray) -> TiltedCut:
        """Draw the cut. It is kept while this tilt lives, as a search has drawn it just before it is checked."""
        drawn, key = _DRAWN.setdefault(self, {}), (bounds, normal.tobytes())
        if key not in drawn:
            drawn[key] = self._drawn(bounds, normal)
        return drawn[key]

    def _drawn(self, bounds: EnergyBounds, normal: np.ndarray) -> TiltedCut:
        reach, chosen = bounds.holding(self.energy), self.chosen
        if reach is None or not self.vector.shape == self.point.shape == normal.shape:
            raise VerificationError("a tilt needs an energy that a shell holds, and a number for each column")
        if chosen is not None:
            chosen.require_fitting(reach.terms.n_rows)
        # The level's energy is computed, and may differ from the stored one in its last digits.
        energy = reach.energy if chosen is None else min(self.energy * (1 + SLACK), reach.energy)
        lines = reach.minorants(self.vector, energy, chosen)
        cuts = lines.cuts(normal[None], self.point[None])
        line = cuts.scales[0], cuts.offsets[0], cuts.residual_norms(reach.metric)[0]
        cut = TiltedCut(energy, self.vector, self.point, *line)
        if chosen is None:
            return cut
        level, multiplier = replace(bounds.levels[0], reach=reach, energy=energy, top=None), chosen.multiplier
        gains = level.works(self.vector, multiplier)
        if isinstance(lines, ChosenLines):
            problem = level.problem
            gains = np.minimum(gains, lines.gains(problem.objective, problem.threat, self.point, multiplier))
        return replace(cut, multipliers=(multiplier,), gains=gains + level.all_pulls(self.vector, multiplier))


_DRAWN: WeakKeyDictionary[Tilt, dict[tuple[EnergyBounds, bytes], TiltedCut]] = WeakKeyDictionary()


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
    # Format 2 has none of these fields.
    widest: float = 1000.0  # see `Reach`
    level_ratio: float = 1.12  # between the energies of neighbouring levels
    pooled: bool = False  # see `Level`

    def terms(self, problem: ConvexProblem) -> Terms:
        return Terms.of(problem.objective, problem.threat, self.hyperplane)

    def check(self, problem: ConvexProblem) -> EnergyBounds:
        terms, reaches = self.terms(problem), list[Reach]()
        if not (self.shells and FINEST_RATIO <= self.level_ratio < np.inf):
            raise VerificationError(f"it has no shell, or its levels' ratio is not {FINEST_RATIO} or more")
        for index, shell in enumerate(self.shells):
            with step(f"shell {index}"):
                reaches.append(self.reach_type.checked(terms, self.widest, shell, reaches[-1] if reaches else None))
        return self.established(problem, reaches)

    def established(self, problem: ConvexProblem, reaches: Sequence[Reach]) -> EnergyBounds:
        return EnergyBounds(tuple(reaches), levels(problem, reaches, self.level_type, self.level_ratio, self.pooled))

    @property
    def extent(self) -> int:
        return len(self.shells)

    @classmethod
    def bounds(cls, lemmas: Established) -> EnergyBounds | None:
        return cast(EnergyBounds | None, lemmas.get((cls.kind, 0)))
