"""Find the shells of an energy lemma: for growing energies, how far each row's score can move.

An ellipsoid bounds every row cheaply. Only the rows that could be among the largest suppliers get a point of their
own, which tightens their bound by a factor of up to five. See "Reach" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from flipbound._audit.optimum import rounded
from flipbound._audit.provers.descent import Function, energy_under, furthest_points, single_precision
from flipbound.errors import VerificationError
from flipbound.evidence.audit.energy.certificate import EnergyLemma
from flipbound.evidence.audit.energy.minorants import Cuts
from flipbound.evidence.audit.energy.reach import NARROWEST, Reach, Shell
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix, dense

WIDENINGS, HEADROOM = 14, 1.12  # of the widths, which converge as Lewis weights do
BATCH = 128
AIM = 0.8  # of a shell's energy: where its cuts are tight, since they serve the levels below it too
ACCURACY, ROUGH = 0.015, 0.25  # the share of a side that an inexact point may add; and where the side matters little
TYPICAL_MOVE = 0.03  # of its side, by which a row moves at a point. The curvature there preconditions the search
SPREAD = 8  # a batch is drawn from this many times its size
SHARE_WEIGHT = 0.3  # in choosing a partner: of how narrow it is, beside how near
LEAST_KEPT = 0.2  # of a batch, for another to be tried
WORTHWHILE = 1.04  # a point that narrows a side by less is not stored
RELEVANT = 0.5  # of the mean supply that counts toward the cap: a row under this is left as it is


@dataclass(frozen=True, eq=False)
class ShellSearch:
    problem: ConvexProblem
    lemma: EnergyLemma  # for its kind
    terms: Terms
    deadline: Deadline

    @cached_property
    def _single_X(self) -> Matrix:
        return single_precision(self.terms)

    def shell(self, energy: float, smaller: Reach | None, most_points: int) -> tuple[Shell, Reach]:
        """Find the shell of this energy. Raises VerificationError if no ellipsoid holds it."""
        widths, reach = self._ellipsoid(energy, smaller)
        ends, points, cuts, partners = self._points(reach, most_points)
        shell = Shell(energy, widths, ends, points, partners if len(ends) else ends)
        return shell, reach.with_cuts(ends, cuts, partners)

    def _ellipsoid(self, energy: float, smaller: Reach | None) -> tuple[np.ndarray, Reach]:
        """Widen the widths to what they imply, until they imply no more."""
        terms, wanted = self.terms, 1e-4 * self.terms.widest
        if smaller is not None:
            wanted = smaller.norms * np.sqrt(smaller.energy) * (energy / smaller.energy) ** 0.8
        for _ in range(WIDENINGS):
            widths = np.minimum(rounded(np.maximum(HEADROOM * wanted, 2 * NARROWEST), 2), terms.widest / 2)
            wanted = terms.norms(terms.metric(np.array([widths, widths]))) * np.sqrt(energy)
            if (wanted * 1.001 < widths).all():
                return widths, self.lemma.reach_type.by_ellipsoid(terms, energy, widths, smaller)
            if self.deadline.passed:
                break
        raise VerificationError("the widths do not close")

    def _points(self, reach: Reach, most: int) -> tuple[np.ndarray, np.ndarray, Cuts, np.ndarray]:
        """Find points for the box ends that bound the greatest supplies, while that lowers them; and the partners."""
        supplies, ends_of_rows = self.lemma.level_type(self.problem, reach, 0, reach.energy).supplies_by_side()
        neighbours = Neighbours(reach)
        rates = (
            supplies * self.problem.threat.editable / neighbours.sides[ends_of_rows]
        )  # supply for each unit of a side
        open_rates = np.zeros_like(neighbours.sides)  # by end, until it has had a point
        np.maximum.at(open_rates, ends_of_rows, rates)
        open_rates[open_rates < 1e-6 * open_rates.max()] = 0

        lines, settled = reach.lasting_minorants(), np.zeros_like(open_rates)
        energy, T = energy_under(lines, self._single_X), self.terms.metric(TYPICAL_MOVE * reach.sides(reach.energy)).T
        found = [(np.arange(0), reach.cuts.residuals[:0], reach.cuts[np.arange(0)])]
        for _ in range(round(most / BATCH)):  # under half a batch would leave the greatest supplies as they are
            least = self._least_that_counts((rates * settled[ends_of_rows]).max(axis=0), reach.energy)
            waiting = open_rates * neighbours.sides
            # Rows of equal supply are often neighbours, and one point among them will serve the others.
            ends = np.argsort(-waiting, kind="stable")[: min(SPREAD * BATCH, (waiting > RELEVANT * least).sum())]
            if self.deadline.passed or not len(ends := ends[:: -(-len(ends) // BATCH) or 1]):
                break
            normals = reach.normals(ends)
            points = _furthest(energy, T, reach, normals, enough=RELEVANT * least / open_rates[ends])
            cuts = lines.cuts(normals, points)
            bounds = cuts.offsets + cuts.residual_norms(reach.metric) * np.sqrt(reach.energy) + reach.energy
            kept = WORTHWHILE * bounds < cuts.scales * neighbours.sides[ends]
            neighbours.narrow(ends[kept], (bounds / cuts.scales)[kept])
            settled[ends], open_rates[ends] = neighbours.sides[ends], 0
            found.append((ends[kept], points[kept], cuts[kept]))
            if kept.mean() < LEAST_KEPT:
                break
        all_ends, all_points, all_cuts = zip(*found, strict=True)
        return np.concatenate(all_ends), np.concatenate(all_points), Cuts.joined(all_cuts), neighbours.partners

    def _least_that_counts(self, supplies: np.ndarray, energy: float) -> float:
        """Return the mean of the greatest supplies that add up to the energy; 0 if they do not yet."""
        threat = self.problem.threat
        count = int((threat.worst_sums(supplies) < energy).sum())
        return energy / threat.most_rows[count] if count <= threat.size else 0.0


def _furthest(energy: Function, T: Matrix, reach: Reach, normals: np.ndarray, enough: np.ndarray) -> np.ndarray:
    """Find the shell's point that takes each normal's score furthest; only roughly, if that is under ``enough``."""

    def is_done(which: np.ndarray, scores: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        losses = np.linalg.norm(residuals @ reach.metric.T, axis=1) * np.sqrt(reach.energy)
        return losses < np.maximum(ACCURACY * scores, np.minimum(ROUGH * scores, enough[which] - scores))

    return rounded(furthest_points(energy, normals, T, AIM * reach.energy, is_done, 40), 4)


class Neighbours:
    """The sides of a shell as points are added. A point narrows its own end, and those that point the same way."""

    def __init__(self, reach: Reach) -> None:
        X, T = reach.terms.merged.X, reach.metric.T
        units, _, norms = reach.metric.directions(X)
        own = (T * (1 / reach.metric.lengths[:, None])).astype(np.float32)  # of the coefficients
        self.units = sparse.vstack([units, own], "csr") if sparse.issparse(units) else np.vstack([units, dense(own)])
        norms = np.append(norms, reach.metric.lengths)
        self.by_ellipsoid = np.tile(norms * np.sqrt(reach.energy), 2)
        self.sides = reach.sides(reach.energy).ravel()
        self.partners = np.full(len(self.sides), -1)

    def narrow(self, ends: np.ndarray, sides: np.ndarray) -> None:
        if not len(ends):
            return
        self.sides[ends] = sides
        n_terms, shares = self.units.shape[0], np.minimum(sides / self.by_ellipsoid[ends], 1)
        falls, terms = np.divmod(ends, n_terms)
        cosines = dense(self.units @ self.units[terms].T) * (1 - 2 * falls).astype(np.float32)
        for side, signed in enumerate((cosines, -cosines)):
            best = (signed - (SHARE_WEIGHT * shares).astype(np.float32)).argmax(axis=1)
            angles = np.arccos(signed[np.arange(n_terms), best].clip(-1, 1))
            part = slice(side * n_terms, (side + 1) * n_terms)
            # The furthest point of a ball that a plane has cut lies on the cut's rim.
            bounds = self.by_ellipsoid[part] * np.cos(np.maximum(np.arccos(shares[best]) - angles, 0))
            better = 1.01 * bounds < self.sides[part]
            self.sides[part][better], self.partners[part][better] = bounds[better], ends[best[better]]
