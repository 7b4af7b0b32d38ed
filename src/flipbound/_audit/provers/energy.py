"""The prover for any convex loss: cap the energy, then tilt it toward the target.

A tilt trades the energy's convexity for the rows' first-order influences. A strong one is nearly exact while the boxes
are narrow, and useless once they are wide, so the tilt takes a few steps up its gradient, on the level that
limits the bound. See "Energy" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flipbound._audit.optimum import Optimum, rounded
from flipbound._audit.provers.base import CUSHION, Lemmas, Proof, ProofSearch, Proved, Prover
from flipbound._audit.provers.descent import Function, energy_under, nearest_point, resistance, single_precision
from flipbound._audit.provers.shells import ShellSearch
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.energy.certificate import (
    EnergyBounds,
    EnergyCertificate,
    EnergyLemma,
    Tilt,
    TiltedCut,
    Withstood,
    distance,
)
from flipbound.evidence.audit.energy.minorants import Minorants
from flipbound.evidence.audit.energy.reach import Reach
from flipbound.evidence.audit.energy.supply import Level
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.questions import Halfspace
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix, blocks

SHELL_RATIO = 3.0  # between the energies of neighbouring shells
TILT_GAIN = 3.0  # a tilt typically excludes this many times the least energy that tips the target
LEAST_GROWTH = 1.2  # of the changes that a shell caps, for a further one to be worth its time
TILT_LENGTH = 6.5  # by which the first tilt would move the target's score
TILT_SCALING, TILT_TURN = 1.35, 0.12  # the first step's factor on the tilt, and its turn in the Hessian's metric
ACCURACY = 0.003


@dataclass(frozen=True)
class Needs:
    """Estimates, by which the shells of a lemma are chosen."""

    changes: int  # the most that any target withstands
    energies: Sequence[float]  # the least that tips each target
    one_change: float  # the most energy that a single change brings; no smaller energy is a cap

    @classmethod
    def of(cls, optimum: Optimum, estimates: Sequence[tuple[int, float]]) -> Needs:
        """Gather the needs from each target's `Optimum.first_order`."""
        X, exact = optimum.objective.X, optimum.exact
        leverages = np.concatenate([(X[rows] * exact.newton.precondition(X[rows])).sum(axis=1) for rows in blocks(X)])
        changes = max((changes for changes, _ in estimates), default=0)
        one_change = float(optimum.threat.worst_sum(optimum.slope_drops**2 * leverages, 1))
        return cls(changes, [energy for _, energy in estimates], one_change)


def growing_lemmas(
    optimum: Optimum, lemma: EnergyLemma, needs: Needs, tol_multiple: float, deadline: Deadline, effort: float = 1
) -> Lemmas:
    """Add shells to an empty lemma while they can help, with this multiple of the audit's effort."""
    if not needs.changes or not needs.energies:
        return
    problem, energies = optimum.problem, needs.energies
    search, reaches, capped = ShellSearch(problem, lemma, lemma.terms(problem), deadline), list[Reach](), 0
    energy = max(1.2 * needs.one_change, min(energies), 1e-3 * max(energies))
    most_points = effort * optimum.effort.point_numbers / (len(lemma.hyperplane) + 50)
    while not deadline.passed:
        importance = min(1.0, energy / np.median(energies))  # few targets rest on the small shells
        shell, reach = search.shell(energy, reaches[-1] if reaches else None, int(most_points * importance))
        reaches.append(reach)
        lemma = replace(lemma, shells=(*lemma.shells, shell))
        yield lemma, (bounds := lemma.established(problem, reaches))
        capped, before = len(bounds.levels[-1].supply_sums) - 1, capped
        # A bound that is pursued only so far must reach its end for the solver too.
        covered = bounds.levels[-1].most_capped(
            min(capped, needs.changes), tol_multiple * (needs.changes == optimum.up_to)
        )
        if covered >= needs.changes or energy > 1.5 * TILT_GAIN * max(energies) or 5 < capped < LEAST_GROWTH * before:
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
    def preconditioner(self) -> Matrix:
        terms = self.bounds.reaches[0].terms
        return terms.metric(np.array([1e-3 * terms.widest] * 2)).T

    @cached_property
    def untilted(self) -> Function:
        return energy_under(self.bounds.reaches[-1].lasting_minorants(), self.single_X)


@dataclass(frozen=True, eq=False)
class EnergyProver(Prover[Halfspace]):
    certificate = EnergyCertificate

    _descents: dict[EnergyBounds, Descents] = field(default_factory=dict)

    @classmethod
    def accepts(cls, problem: ConvexProblem) -> bool:
        return super().accepts(problem) and not problem.is_linear_in_labels  # for that, `InfluenceProver` is exact

    def lemmas(
        self, goals: Sequence[Halfspace], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        needs = Needs.of(self.optimum, [self.optimum.first_order(goal) for goal in goals if not deadline.passed])
        yield from growing_lemmas(
            self.optimum, EnergyLemma(0, self.optimum.exact.hyperplane, ()), needs, max(tol_multiples), deadline
        )

    def search(self, goal: Halfspace, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        if (bounds := EnergyLemma.bounds(lemmas)) is None:
            return NoSearch()
        return EnergySearch(self.optimum, self._descents.setdefault(bounds, Descents(bounds)), goal)


class NoSearch:
    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        return Proof(None)


@dataclass(eq=False)
class EnergySearch:
    optimum: Optimum
    descents: Descents
    halfspace: Halfspace
    tilts: list[Tilt] = field(default_factory=list)
    cuts: list[TiltedCut] = field(default_factory=list)
    next_tilt: np.ndarray | None = None
    scaling: float = TILT_SCALING  # the factor of the last step; under 1 if it weakened the tilt

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        changes, tilts = self.withstood(tol_multiple, bounds)
        return Proof(EnergyCertificate(changes + 1, tol_multiple, tilts) if changes + 1 in bounds else None)

    def withstood(self, tol_multiple: float, bounds: range) -> tuple[int, tuple[Tilt, ...]]:
        """Return the most changes that the target is shown to withstand, under the last bound; and the tilts."""
        levels, normal = self.descents.bounds.levels, self.halfspace.normal
        room = distance(self.optimum.problem, self.descents.bounds.hyperplane, self.halfspace, tol_multiple) * (
            1 - CUSHION
        )

        def with_cuts_so_far(k: int) -> Withstood:
            return Withstood.of(levels, self.cuts, normal, room, k, tol_multiple)

        most = min(bounds[-1], max(len(level.supply_sums) for level in levels)) - 1
        if room <= 0 or most < bounds.start - 1:
            return 0, ()
        # Some allowances grow with the changes that are asked about, so it pays to ask about few more than can be had.
        most = max(bisect_left(range(most + 1), True, key=lambda k: not self._is_capped(k, tol_multiple)) - 1, 0)
        best = with_cuts_so_far(most)
        while best.limit and len(self.cuts) < self._most_cuts and not self.optimum.deadline.passed:
            self._add_cut(
                best.limit if self.cuts else self._likely_limit(most), best.changes + 1 if self.cuts else most
            )
            best = with_cuts_so_far(most)
        for _ in range(4 if best.changes < most and self._allowances_grow(tol_multiple) else 0):
            middle = (max(best.changes, 0) + most + 1) // 2
            if (nearer := with_cuts_so_far(middle)).changes < middle:
                most = middle
            best = max(best, nearer, key=lambda result: result.changes)
        return best.changes, tuple(self.tilts[i] for i in sorted(best.used))

    def _is_capped(self, k: int, tol_multiple: float) -> bool:
        tops = (level for level in self.descents.bounds.levels[::-1] if level.top is None)
        return any(level.most_capped(k, tol_multiple) == k for level in tops)

    def _allowances_grow(self, tol_multiple: float) -> bool:
        radii = self.optimum.problem.tolerance(tol_multiple).radii
        return self.optimum.problem.weight_drift(1) > 0 or radii[-1] > radii[0]

    @property
    def _most_cuts(self) -> int:
        """The most cuts to try. A cut costs about the same at any width, so beside a fit it is cheap on wide rows."""
        return round(self.optimum.effort.tilts * np.clip(len(self.halfspace.normal) / 40, 0.6, 2))

    def _likely_limit(self, most: int) -> Level:
        levels, energy = self.descents.bounds.levels, TILT_GAIN * self._nearest[1]
        return next((level for level in levels if level.energy >= energy or len(level.supply_sums) > most), levels[-1])

    def _add_cut(self, level: Level, k: int) -> None:
        bounds, normal = self.descents.bounds, self.halfspace.normal
        reach = bounds.holding(level.energy)
        assert reach is not None
        vector = rounded(self._first_tilt() if self.next_tilt is None else self.next_tilt, 4)
        lines, start = reach.minorants(vector), self.tilts[-1].point if self.tilts else self._nearest[0]
        point = nearest_point(
            energy_under(lines, self.descents.single_X), normal, start, self.descents.preconditioner, ACCURACY, 30
        )
        self.tilts.append(Tilt(reach.energy, vector, rounded(point, 5)))
        self.cuts.append(TiltedCut.of(reach, lines, vector, normal, self.tilts[-1].point))
        if isinstance(lines, Minorants) and (shifts := self.cuts[-1].shifts) is not None:
            worst = self.optimum.threat.worst_set(level.drops.times(shifts) + level.supplies, k)
            drops = np.where(shifts > 0, level.drops.greatest, level.drops.least)[worst]
            self._step(vector, resistance(lines, point) - drops @ self.optimum.objective.X[worst])

    def _step(self, vector: np.ndarray, gradient: np.ndarray) -> None:
        """Scale the tilt, by a factor that shrinks whenever the gradient turns back; and turn it a little."""
        exact, objective = self.optimum.exact, self.optimum.objective
        if (gradient @ vector > 0) != (self.scaling > 1):
            self.scaling = self.scaling ** (-0.5 if len(self.cuts) > 1 else -1)
        size = exact.curvature @ (objective.X @ vector) ** 2 + objective.penalty @ vector**2
        turn = exact.newton.precondition(gradient) * ((exact.hyperplane != 0) | (objective.l1_penalty == 0))
        turn -= vector * (gradient @ vector) / size
        self.next_tilt = self.scaling * (vector + TILT_TURN * turn * np.sqrt(size / (abs(turn @ gradient) + 1e-300)))

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, float]:
        """Roughly the point of least energy that tips the target, and that energy."""
        T, normal = self.descents.preconditioner, self.halfspace.normal
        start = normal @ T @ T.T
        start *= (self.halfspace.threshold - normal @ self.descents.bounds.hyperplane) / (start @ normal)
        point = nearest_point(self.descents.untilted, normal, start, T, 0.03, 10)
        return point, float(self.descents.untilted(point[None])[0][0])

    def _first_tilt(self) -> np.ndarray:
        """Return a tilt along H⁻¹t, for the mean curvature on the way to the nearest point."""
        exact, objective, normal = self.optimum.exact, self.optimum.objective, self.halfspace.normal
        curvature = (exact.curvature + objective.curvature(objective.X @ (exact.hyperplane + self._nearest[0]))) / 2
        direction = exact.newton.direction(curvature, exact.hyperplane, normal, 0.01)
        return direction * TILT_LENGTH / (direction @ normal)
