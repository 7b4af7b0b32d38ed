"""Find the shells of an energy lemma: for growing energies, how far each row's score can move.

An ellipsoid bounds every row cheaply. Only the rows that could be among the largest suppliers get a point of their
own, which tightens their bound by a factor of up to five. See "Reach" in docs/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flipbound._audit.digits import rounded
from flipbound._audit.provers.descent import Function, energy_under, least_on_planes, single_precision
from flipbound.errors import VerificationError
from flipbound.evidence.audit.energy.certificate import EnergyLemma
from flipbound.evidence.audit.energy.minorants import Cuts
from flipbound.evidence.audit.energy.reach import NARROWEST, Reach, Shell
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix

ROUNDS, HEADROOM = 14, 1.12  # of the widths, which converge as Lewis weights do
BATCH = 128
AIM = 0.8  # of a shell's energy: where its cuts are tight, since they serve the levels below it too
ROUGH, FINE = 0.05, 0.008  # accuracies of a point
WORTHWHILE = 1.06  # a point that narrows a side by less is not stored
RELEVANT = 0.45  # of the least supply that counts toward the cap: rows under this are left to the ellipsoid


@dataclass(frozen=True, eq=False)
class ShellSearch:
    problem: AuditProblem
    lemma: EnergyLemma  # for its kind
    terms: Terms
    deadline: Deadline

    @cached_property
    def _single_X(self) -> Matrix:
        return single_precision(self.terms)

    def shell(self, energy: float, smaller: Reach | None, most_points: int) -> tuple[Shell, Reach]:
        """Raises VerificationError if no ellipsoid holds this energy."""
        widths, reach = self._ellipsoid(energy, smaller)
        ends, points, cuts = self._points(reach, most_points)
        return Shell(energy, widths, ends, points), reach.with_cuts(ends, cuts)

    def _ellipsoid(self, energy: float, smaller: Reach | None) -> tuple[np.ndarray, Reach]:
        """Widen the widths to what they imply, until they imply no more."""
        terms, wanted = self.terms, 1e-4 * self.terms.widest
        if smaller is not None:
            wanted = smaller.norms * np.sqrt(smaller.energy) * (energy / smaller.energy) ** 0.8
        for _ in range(ROUNDS):
            widths = np.minimum(rounded(np.maximum(HEADROOM * wanted, 2 * NARROWEST), 2), terms.widest / 2)
            wanted = terms.norms(terms.metric(np.array([widths, widths]))) * np.sqrt(energy)
            if (wanted * 1.001 < widths).all():
                return widths, self.lemma.reach_type.by_ellipsoid(terms, energy, widths, smaller)
            if self.deadline.passed:
                break
        raise VerificationError("the widths do not close")

    def _points(self, reach: Reach, most: int) -> tuple[np.ndarray, np.ndarray, Cuts]:
        """For the box ends that bound the greatest supplies, as long as that lowers them."""
        supplies, ends_of_rows = self.lemma.level_type(self.problem, reach, 0, reach.energy).supplies_by_side()
        supplies, sides = supplies * self.problem.threat.editable, reach.sides(reach.energy).ravel()
        by_end = np.zeros_like(sides)
        np.maximum.at(by_end, ends_of_rows, supplies)
        order = np.argsort(-by_end, kind="stable")[: min(most, (by_end > 1e-6 * by_end.max()).sum())]

        lines, shares = (
            reach.lasting_minorants(),
            np.zeros_like(sides),
        )  # of each side that is left, once it has a point
        energy = energy_under(lines, self._single_X)
        found = [(order[:0], reach.cuts.residuals[:0], reach.cuts[order[:0]])]
        for start in range(0, len(order), BATCH):
            ends = order[start : start + BATCH]
            relevant = RELEVANT * self._least_that_counts((supplies * shares[ends_of_rows]).max(axis=0), reach.energy)
            if self.deadline.passed or by_end[ends[0]] < relevant:
                break
            normals = reach.normals(ends)
            points = _furthest(energy, reach, normals, enough=relevant * sides[ends] / by_end[ends])
            cuts = lines.cuts(normals, points)
            bounds = cuts.offsets + cuts.residual_norms(reach.metric) * np.sqrt(reach.energy) + reach.energy
            kept = WORTHWHILE * bounds < cuts.scales * sides[ends]
            shares[ends] = np.where(kept, bounds / cuts.scales / sides[ends], 1)
            found.append((ends[kept], points[kept], cuts[kept]))
            if kept.mean() < 0.1:
                break
        all_ends, all_points, all_cuts = zip(*found, strict=True)
        return np.concatenate(all_ends), np.concatenate(all_points), Cuts.joined(all_cuts)

    def _least_that_counts(self, supplies: np.ndarray, energy: float) -> float:
        """The mean of the greatest supplies that add up to the energy; 0 if they do not yet."""
        count = int((self.problem.threat.worst_sums(supplies) < energy).sum())
        return energy / count if count <= self.problem.threat.size else 0.0


def _furthest(energy: Function, reach: Reach, normals: np.ndarray, enough: np.ndarray) -> np.ndarray:
    """For each normal, the point of the shell that takes its score furthest; only roughly, if under ``enough``."""
    T, aim = reach.metric.T, AIM * reach.energy

    def rescaled(points: np.ndarray) -> np.ndarray:
        return points * np.clip(aim / np.maximum(energy(points)[0], 1e-9), 1e-3, 1e3)[:, None] ** 0.65

    whitened = normals @ T
    points = whitened @ T.T * (0.6 * np.sqrt(aim) / np.linalg.norm(whitened, axis=1, keepdims=True))
    points = rescaled(least_on_planes(energy, normals, points, reach.metric, 2 * ROUGH, 6))
    accuracy = np.where(np.vecdot(normals, points) < enough, ROUGH, FINE)
    return rounded(least_on_planes(energy, normals, points, reach.metric, accuracy, 30), 4)
