"""The prover for any convex loss: cap the energy, then tilt it toward the target.

A tilt trades the energy's convexity for the rows' first-order influences. A strong one is nearly exact while the boxes
are narrow, and useless once they are wide, so a few strengths are tried in the shell that limits the bound. See
"Energy" in docs/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flipbound._audit.digits import rounded
from flipbound._audit.provers.base import CUSHION, Lemmas, Proof, Prover, Search
from flipbound._audit.provers.descent import Function, energy_under, least_on_planes, single_precision
from flipbound._audit.provers.shells import ShellSearch
from flipbound._audit.study import Study
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.energy.certificate import EnergyBounds, EnergyCertificate, EnergyLemma, Tilt
from flipbound.evidence.audit.energy.exclusion import TiltedCut, Withstood, distance
from flipbound.evidence.audit.energy.reach import Reach
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix

SHELL_RATIO = 3.0  # between the energies of neighbouring shells
TILT_GAIN = 4.0  # a tilt typically excludes this many times the least energy that tips the target
LEAST_GROWTH = 1.2  # of the changes that a shell caps, for a further one to be worth its time
TILT_LENGTH = 12.0  # by which the first tilt would move the target's score
STRENGTHS = (1.0, 2.0, 0.5, 4.0, 0.25)  # of that tilt, in the order in which they are tried
ACCURACY = 0.003


def growing_lemmas(
    study: Study, lemma: EnergyLemma, needs: Sequence[tuple[int, float]], deadline: Deadline, share: int = 1
) -> Lemmas:
    """Add shells to an empty lemma while they can help. The effort is for ``share`` such lemmas.

    Each of the ``needs`` has about the changes, and the least energy, that tip one target.
    """
    if not needs or not (most_changes := max(changes for changes, _ in needs)):
        return
    problem, terms, energies = study.problem, lemma.terms(study.problem), [energy for _, energy in needs]
    search, reaches, capped = ShellSearch(problem, lemma, terms, deadline), list[Reach](), 0
    energy = float(np.clip(min(energies), 1e-3 * max(energies), None))
    most_points = int(study.effort.point_numbers / (len(lemma.hyperplane) + 50) / np.sqrt(share))
    while not deadline.passed:
        shell, reach = search.shell(energy, reaches[-1] if reaches else None, most_points)
        reaches.append(reach)
        lemma = replace(lemma, shells=(*lemma.shells, shell))
        yield lemma, (bounds := lemma.established(problem, reaches))
        capped, before = len(bounds.levels[-1].supply_sums) - 1, capped
        if capped >= most_changes or energy > TILT_GAIN * max(energies) or 5 < capped < LEAST_GROWTH * before:
            break
        energy *= SHELL_RATIO


@dataclass(frozen=True, eq=False)
class Descents:
    """What all targets' searches for their points share."""

    bounds: EnergyBounds

    @cached_property
    def single_X(self) -> Matrix:
        return single_precision(self.bounds.reaches[0].terms)

    @cached_property
    def untilted(self) -> Function:
        return energy_under(self.bounds.reaches[-1].lasting_minorants(), self.single_X)


@dataclass(frozen=True, eq=False)
class EnergyProver(Prover[Halfspace]):
    certificate = EnergyCertificate

    _descents: dict[EnergyBounds, Descents] = field(default_factory=dict)

    @classmethod
    def accepts(cls, problem: AuditProblem) -> bool:
        return super().accepts(problem) and not problem.is_linear_in_labels  # for that, `InfluenceProver` is exact

    def lemmas(self, goals: Sequence[Halfspace], coverages: Sequence[float], deadline: Deadline) -> Lemmas:
        needs = [self.study.first_order(halfspace) for halfspace in goals if not deadline.passed]
        yield from growing_lemmas(self.study, EnergyLemma(0, self.study.exact.hyperplane, ()), needs, deadline)

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> Search:
        if (bounds := EnergyLemma.bounds(lemmas)) is None:
            return NoSearch()
        return EnergySearch(self.study, self._descents.setdefault(bounds, Descents(bounds)), goal)


class NoSearch:
    def prove(self, coverage: float, bounds: range) -> Proof:
        return Proof(None)


@dataclass(frozen=True, eq=False)
class EnergySearch:
    study: Study
    descents: Descents
    halfspace: Halfspace
    cuts: dict[tuple[int, float], tuple[Tilt, TiltedCut]] = field(default_factory=dict)  # by shell and strength

    def prove(self, coverage: float, bounds: range) -> Proof:
        changes, tilts = self.withstood(coverage, bounds)
        return Proof(EnergyCertificate(changes + 1, coverage, tilts) if changes + 1 in bounds else None)

    def withstood(self, coverage: float, bounds: range) -> tuple[int, tuple[Tilt, ...]]:
        """The most changes, under the last of these bounds, that the target is shown to withstand; and by what."""
        levels, most = self.descents.bounds.levels, bounds[-1] - 1
        room = distance(self.study.problem, self.descents.bounds.hyperplane, self.halfspace, coverage) * (1 - CUSHION)

        def with_cuts_so_far(k: int) -> Withstood:
            return Withstood.of(
                levels, [cut for _, cut in self.cuts.values()], self.halfspace.normal, room, k, coverage
            )

        # Some allowances grow with the changes that are asked about, so it pays to ask about few more than can be had.
        most = min(most, len(levels[-1].supply_sums) - 1)
        best = with_cuts_so_far(most)
        hopeless = room <= 0 or most < bounds.start - 1
        while best.changes < most and not hopeless and self._add_cut(best, most):
            best = with_cuts_so_far(most)
        for _ in range(3 if self._allowances_grow(coverage) else 0):
            middle = (max(best.changes, 0) + most + 1) // 2
            if (nearer := with_cuts_so_far(middle)).changes < middle:
                most = middle
            best = max(best, nearer, key=lambda result: result.changes)
        tilts = [tilt for tilt, _ in self.cuts.values()]
        return best.changes, tuple(tilts[i] for i in sorted(best.used))

    def _allowances_grow(self, coverage: float) -> bool:
        radii = self.study.problem.tolerance(coverage).radii
        return self.study.problem.weight_drift(1) > 0 or radii[-1] > radii[0]

    def _add_cut(self, so_far: Withstood, most: int) -> bool:
        """In the shell that limits the bound; at first, in the one that is likely to. False if there is none to add."""
        reaches = self.descents.bounds.reaches
        if len(self.cuts) >= self.study.effort.tilts or self.study.deadline.passed or (self.cuts and not so_far.limit):
            return False
        if self.cuts and so_far.limit:
            shell = reaches.index(so_far.limit.reach)
        else:
            caps = [level.energy for level in self.descents.bounds.levels if len(level.supply_sums) > most]
            likely = min([TILT_GAIN * self._nearest[1], *caps[:1]])
            shell = min(int(np.searchsorted([reach.energy for reach in reaches], likely)), len(reaches) - 1)
        strength = next((strength for strength in self._strengths if (shell, strength) not in self.cuts), None)
        if strength is None:
            return False
        reach, normal, vector = reaches[shell], self.halfspace.normal, rounded(strength * self._tilt, 4)
        lines = reach.minorants(vector)
        energy = energy_under(lines, self.descents.single_X)
        point = rounded(least_on_planes(energy, normal[None], self._nearest[0][None], reach.metric, ACCURACY, 40)[0], 5)
        self.cuts[shell, strength] = Tilt(shell, vector, point), TiltedCut.of(reach, lines, vector, normal, point)
        return True

    @property
    def _strengths(self) -> Sequence[float]:
        return STRENGTHS

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, float]:
        """Roughly the point of least energy that tips the target, and that energy."""
        reach, normal = self.descents.bounds.reaches[0], self.halfspace.normal
        start = normal @ reach.metric.T @ reach.metric.T.T
        start *= (self.halfspace.threshold - normal @ self.descents.bounds.hyperplane) / (start @ normal)
        point = least_on_planes(self.descents.untilted, normal[None], start[None], reach.metric, 0.03, 10)
        return point[0], float(self.descents.untilted(point)[0][0])

    @cached_property
    def _tilt(self) -> np.ndarray:
        """H⁻¹t, for the mean curvature on the way to the nearest point."""
        exact, objective, normal = self.study.exact, self.study.objective, self.halfspace.normal
        curvature = (exact.curvature + objective.curvature(objective.X @ (exact.hyperplane + self._nearest[0]))) / 2
        direction = exact.newton.direction(curvature, exact.hyperplane, normal, 0.01)
        return direction * TILT_LENGTH / (direction @ normal)
