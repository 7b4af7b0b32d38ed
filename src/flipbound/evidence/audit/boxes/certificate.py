"""The box lemma and certificate. Sets of changes that the boxes do not rule out are excluded one by one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.boxes.region import Boxes, Region
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma
from flipbound.evidence.audit.energy.certificate import EnergyLemma
from flipbound.evidence.audit.families import ConvexProblem, TwoClasses
from flipbound.evidence.audit.losses import SmoothLoss
from flipbound.evidence.audit.minimiser import STAYS, verdicts
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.records import Numbers, Wholes


@dataclass(frozen=True, eq=False)
class Sieve:
    """A set of at most k changes can tip the target only if its rows' ``terms`` add up to ``need``."""

    threat: Threat
    k: int
    terms: np.ndarray
    need: float

    @classmethod
    def open(cls, threat: Threat, k: int) -> Sieve:
        """Return a sieve that every set passes, for use where there are no boxes."""
        return cls(threat, k, np.zeros(len(threat.editable)), 0.0)

    @classmethod
    def of(cls, region: Region, halfspace: Halfspace, direction: np.ndarray, multiplier: float, k: int) -> Sieve:
        reference, threat = region.reference, region.reference.threat
        variants = region.movement(halfspace.normal[None], direction[None], k).variants(np.array([multiplier]))
        (constant,), (terms,) = min(variants, key=lambda pair: pair[0][0] + threat.worst_sum(pair[1][0], k))
        need = reference.distance(halfspace) - constant
        need -= reference.objective.rounding * (np.abs(terms[threat.editable]).sum() + abs(need) + abs(constant))
        return cls(threat, k, terms, need)

    def survivors(self, most: int) -> list[np.ndarray] | None:
        """Return every set that passes, with its rows in rising order; None if there are over ``most``."""
        if not np.isfinite(self.need):
            return None
        if self.threat.sources is not None:  # a source has too many subsets to list
            return [] if self.threat.worst_sum(self.terms, self.k) < self.need else None
        rows = self.threat.ranking(self.terms)
        ranked, sums = self.terms[rows], self.threat.worst_sums(self.terms)
        found = [rows[:0]] if self.need <= 0 else []
        stack: list[tuple[list[int], float, int]] = [([], 0.0, 0)]  # a set, its sum, and the next row it may take
        while stack and len(found) <= most:
            chosen, total, i = stack.pop()
            left = self.k - len(chosen)
            if not left or i == len(rows):
                continue
            if total + ranked[i] + sums[min(i + left, len(rows))] - sums[i + 1] < self.need:
                continue  # not even the best of the remaining rows would be enough
            if total + ranked[i] >= self.need:
                found.append(np.sort(rows[[*chosen, i]]))
            stack += [(chosen, total, i + 1), ([*chosen, i], total + ranked[i], i + 1)]
        return found if len(found) <= most else None


@dataclass(frozen=True, eq=False)
class BoxCertificate(Certificate[Halfspace]):
    kind = "boxes"
    family = TwoClasses

    budget: int | None  # names the boxes that it rests on; without boxes, every set must be listed
    multiplier: float
    sets: tuple[Wholes, ...] = ()  # that the boxes do not rule out
    hyperplanes: tuple[Numbers, ...] = ()  # a fit for each

    @staticmethod
    def _suits(problem: TwoClasses) -> bool:
        objective = problem.objective
        return isinstance(objective.loss, SmoothLoss) and objective.masses is None and not objective.l1_penalty.any()

    def _check(
        self, problem: ConvexProblem, goal: Halfspace, direction: np.ndarray | None, lemmas: Established
    ) -> None:
        k, direction = self.bound - 1, problem.objective.require_hyperplane(direction)
        sieve = Sieve.open(problem.threat, k)
        if self.budget is not None:
            region = BoxLemma.regions(lemmas, self.tol_multiple).get(self.budget)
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
        open_sets = verdicts(problem, goal, self.sets, hyperplanes, self.tol_multiple) != STAYS
        if open_sets.any():
            raise VerificationError(f"set {np.argmax(open_sets)} is not shown to leave the decision as it is")


@dataclass(frozen=True, eq=False)
class BoxLemma(Lemma):
    """Boxes for growing budgets, around one hyperplane."""

    kind = "boxes"
    certificate = BoxCertificate

    tol_multiple: float
    hyperplane: Numbers
    boxes: tuple[Boxes, ...]

    def check(self, problem: ConvexProblem) -> dict[int, Region]:
        reference, regions = ReferenceFit.of(problem, self.hyperplane, self.tol_multiple), {}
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
    def regions(cls, lemmas: Established, tol_multiple: float) -> dict[int, Region]:
        """Return the regions that the lemmas establish, by budget."""
        return cast(dict[int, Region], lemmas.get((cls.kind, tol_multiple), {}))


def established_region(
    problem: ConvexProblem, lemmas: Established, budget: int | None, k: int, tol_multiple: float
) -> Region | None:
    """Return boxes that hold under k changes, or None if the lemmas have none.

    They are the box lemma's for this ``budget``, or else those of the lowest energy that k changes cannot reach.
    """
    if not BoxCertificate.accepts(problem):
        return None
    if budget is not None:
        return BoxLemma.regions(lemmas, tol_multiple).get(budget) if budget >= k else None
    bounds = EnergyLemma.bounds(lemmas)
    level = next(
        (level for level in (bounds.levels if bounds else ()) if level.most_capped(k, tol_multiple) == k), None
    )
    if bounds is None or level is None:
        return None
    reach, reference = (
        bounds.holding(level.energy) or level.reach,
        ReferenceFit.of(problem, bounds.hyperplane, tol_multiple),
    )
    return Region.within(reference, k, reach.sides(level.energy)[:, reach.terms.group], reach.metric, level.energy)
