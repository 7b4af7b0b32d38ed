"""Find the shells of an energy lemma: for growing energies, how far each row's score can move.

An ellipsoid bounds every row cheaply. Only the rows that could be among the largest suppliers get a point of their
own, which tightens their bound by a factor of up to five. See "Reach" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flipbound._audit.optimum import Optimum, rounded
from flipbound._audit.provers.base import Lemmas
from flipbound._audit.provers.descent import Function, energy_under, furthest_points, preconditioner, single_precision
from flipbound.errors import VerificationError
from flipbound.evidence.audit.energy.certificate import EnergyLemma
from flipbound.evidence.audit.energy.minorants import Cuts
from flipbound.evidence.audit.energy.reach import NARROWEST, Reach, Shell
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.softmax import SoftmaxTerms
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix

SHELL_RATIO = 3.0  # between the energies of neighbouring shells
CAPPING = 12.0  # at about this many times the energy that tips a target to first order, the cap reaches its bound
BEYOND_FIRST_ORDER = 1.4  # a bound may be this many times the first-order count
LATE_POINTS = 0.25  # the share of the points for a shell that only has to cap
LEAST_GROWTH = 1.1  # of the changes that a shell caps, for a further one to be worth its time
# Where the slope is bounded, a reach grows in step with the energy, and its rounding only in step with the reach.
WIDEST, WIDEST_IF_BOUNDED = 1e4, 1e7
WIDENINGS, HEADROOM = 14, 1.12  # of the widths, which converge as Lewis weights do
BATCH = 128
CELLS_AT_ONCE = 1 << 22  # points x terms
AIM = 0.8  # of a shell's energy: where its cuts are tight, since they serve the levels below it too
GROWTH = 0.58  # a point's length grows about as this power of the energy
ACCURACY, ROUGH = 0.015, 0.25  # the share of a side that an inexact point may add; and where the side matters little
TYPICAL_MOVE = 0.03  # of its side, by which a row moves at a point. Under an L1 penalty it preconditions the search
SPREAD = 8  # a batch is drawn from this many times its size
SHARE_WEIGHT = 0.3  # in choosing a partner: of how narrow it is, beside how near
LEAST_KEPT = 0.2  # of a batch, for another to be tried
WORTHWHILE = 1.04  # a point that narrows a side by less is not stored
RELEVANT = 0.5  # of the mean supply that counts toward the cap: a row under this is left as it is


@dataclass(frozen=True)
class Needs:
    """Estimates, by which the shells of a lemma are chosen."""

    changes: int  # the most that any target withstands
    energies: Sequence[float]  # the least that tips each target
    one_change: float  # the most energy that a single change brings; no smaller energy is a cap

    @classmethod
    def of(cls, optimum: Optimum, estimates: Sequence[tuple[int, float]]) -> Needs:
        """Gather the needs from each target's `Optimum.first_order`."""
        changes = int(min(BEYOND_FIRST_ORDER * max((changes for changes, _ in estimates), default=0), optimum.up_to))
        one_change = float(optimum.threat.worst_sum(optimum.slope_drops**2 * optimum.leverages, 1))
        return cls(changes, [energy for _, energy in estimates], one_change)


def growing_lemmas(
    optimum: Optimum,
    lemma: EnergyLemma,
    needs: Needs,
    tol_multiple: float,
    deadline: Deadline,
    effort: float = 1,
) -> Lemmas:
    """Add shells to an empty lemma while they can help, with this multiple of the audit's effort."""
    if not needs.changes or not needs.energies:
        return
    problem, energies = optimum.problem, needs.energies
    widest = WIDEST_IF_BOUNDED if problem.objective.loss.greatest_slope < np.inf else WIDEST
    lemma = replace(lemma, widest=widest, level_ratio=optimum.effort.level_ratio, pooled=True)
    search, reaches, capped = ShellSearch(problem, lemma, lemma.terms(problem), deadline), list[Reach](), 0
    energy = max(1.2 * needs.one_change, min(energies), 1e-3 * max(energies))
    most_points = effort * optimum.effort.point_numbers / (len(lemma.hyperplane) + 50)
    while not deadline.passed:
        importance = min(1.0, energy / np.median(energies))  # few targets rest on the small shells
        importance *= LATE_POINTS if (is_last := energy > CAPPING * max(*energies, needs.one_change / 2)) else 1
        shell, reach = search.shell(energy, reaches[-1] if reaches else None, int(most_points * importance))
        reaches.append(reach)
        lemma = replace(lemma, shells=(*lemma.shells, shell))
        yield lemma, (bounds := lemma.established(problem, reaches))
        capped, before = len(bounds.levels[-1].supply_sums) - 1, capped
        # A bound that is pursued only so far must reach its end for the solver too.
        covered = bounds.levels[-1].most_capped(
            min(capped, needs.changes), tol_multiple * (needs.changes == optimum.up_to)
        )
        if covered >= needs.changes or is_last or 5 < capped < LEAST_GROWTH * before:
            break
        energy *= SHELL_RATIO


@dataclass(frozen=True, eq=False)
class ShellSearch:
    problem: ConvexProblem
    lemma: EnergyLemma  # for its kind
    terms: Terms
    deadline: Deadline
    _last_points: dict[int, np.ndarray] = field(default_factory=dict)  # by end, scaled to an energy of 1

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
        terms, wanted = self.terms, 0.1 * self.terms.units
        if smaller is not None:
            wanted = smaller.norms * np.sqrt(smaller.energy) * (energy / smaller.energy) ** 0.8
        for _ in range(WIDENINGS):
            widths = np.minimum(
                rounded(np.maximum(HEADROOM * wanted, 2 * NARROWEST), 2), self.lemma.widest * terms.units / 2
            )
            wanted = terms.norms(terms.metric(np.array([widths, widths]))) * np.sqrt(energy)
            if (wanted * 1.001 < widths).all():
                return widths, self.lemma.reach_type.by_ellipsoid(terms, self.lemma.widest, energy, widths, smaller)
            if self.deadline.passed:
                break
        raise VerificationError("the widths do not close")

    def _points(self, reach: Reach, most: int) -> tuple[np.ndarray, np.ndarray, Cuts, np.ndarray]:
        """Find points for the box ends that bound the greatest supplies, while that lowers them; and the partners."""
        supplies, ends_of_rows = self.lemma.level_type(self.problem, reach, 0, reach.energy).supplies_by_side()
        neighbours = Neighbours(reach, self._single_X)
        rates = (
            supplies * self.problem.threat.editable / neighbours.sides[ends_of_rows]
        )  # supply for each unit of a side
        open_rates = np.zeros_like(neighbours.sides)  # by end, until it has had a point
        np.maximum.at(open_rates, ends_of_rows, rates)
        open_rates[open_rates < 1e-6 * open_rates.max()] = 0

        lines, settled = reach.lasting_minorants(), np.zeros_like(open_rates)
        energy, T = (
            energy_under(lines, self._single_X),
            preconditioner(self.terms, TYPICAL_MOVE * reach.sides(reach.energy)),
        )
        found = [(np.arange(0), reach.cuts.residuals[:0], reach.cuts[np.arange(0)])]
        for _ in range(round(most / BATCH)):  # under half a batch would leave the greatest supplies as they are
            least = self._least_that_counts((rates * settled[ends_of_rows]).max(axis=0), reach.energy)
            waiting = open_rates * neighbours.sides
            # Rows of equal supply are often neighbours, and one point among them will serve the others.
            ends = np.argsort(-waiting, kind="stable")[: min(SPREAD * BATCH, (waiting > RELEVANT * least).sum())]
            if self.deadline.passed or not len(ends := ends[:: -(-len(ends) // BATCH) or 1]):
                break
            normals = reach.normals(ends)
            starts = self._starts(ends, normals, T, reach.energy)
            points = _furthest(energy, T, reach, normals, starts, enough=RELEVANT * least / open_rates[ends])
            self._last_points.update(zip(ends.tolist(), points / reach.energy**GROWTH, strict=True))
            cuts = lines.cuts(normals, points)
            bounds = cuts.offsets + cuts.residual_norms(reach.metric) * np.sqrt(reach.energy) + reach.energy
            kept = WORTHWHILE * bounds < cuts.scales * neighbours.sides[ends]
            neighbours.narrow(ends[kept], (bounds / cuts.scales)[kept])
            settled[ends], open_rates[ends] = neighbours.sides[ends], 0
            found.append((ends[kept], points[kept], cuts[kept]))
            if kept.mean() < LEAST_KEPT:
                break
        if isinstance(self.terms, SoftmaxTerms):  # no proof uses how far a rival can fall behind
            neighbours.partners[len(reach.norms) :] = -1
        all_ends, all_points, all_cuts = zip(*found, strict=True)
        return np.concatenate(all_ends), np.concatenate(all_points), Cuts.joined(all_cuts), neighbours.partners

    def _starts(self, ends: np.ndarray, normals: np.ndarray, T: Matrix, energy: float) -> np.ndarray:
        """Start from each end's point in a smaller shell, or else from where a quadratic energy would put it."""
        whitened = normals @ T
        starts = whitened @ T.T * (np.sqrt(AIM * energy) / np.linalg.norm(whitened, axis=1, keepdims=True))
        for start, end in zip(starts, ends.tolist(), strict=True):
            if end in self._last_points:
                start[:] = self._last_points[end] * energy**GROWTH
        return starts

    def _least_that_counts(self, supplies: np.ndarray, energy: float) -> float:
        """Return the mean of the greatest supplies that add up to the energy; 0 if they do not yet."""
        threat = self.problem.threat
        count = int((threat.worst_sums(supplies) < energy).sum())
        return energy / threat.most_rows[count] if count <= threat.size else 0.0


def _furthest(
    energy: Function, T: Matrix, reach: Reach, normals: np.ndarray, starts: np.ndarray, enough: np.ndarray
) -> np.ndarray:
    """Find the shell's point that takes each normal's score furthest; only roughly, if that is under ``enough``."""

    def is_done(which: np.ndarray, scores: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        losses = np.linalg.norm(residuals @ reach.metric.T, axis=1) * np.sqrt(reach.energy)
        return losses < np.maximum(ACCURACY * scores, np.minimum(ROUGH * scores, enough[which] - scores))

    return rounded(furthest_points(energy, normals, starts, T, AIM * reach.energy, is_done, 40), 4)


class Neighbours:
    """The sides of a shell as points are added. A point narrows its own end, and those that point the same way."""

    def __init__(self, reach: Reach, single_X: Matrix) -> None:
        self.reach, self.X, self.norms = reach, single_X, reach.terms.norms(reach.metric) + 1e-30
        self.by_ellipsoid = np.tile(self.norms * np.sqrt(reach.energy), 2)
        self.sides = reach.sides(reach.energy).ravel()
        self.partners = np.full(len(self.sides), -1) if reach.partners is None else reach.partners.copy()

    def narrow(self, ends: np.ndarray, sides: np.ndarray) -> None:
        self.sides[ends] = sides
        step = max(1, CELLS_AT_ONCE // len(self.norms))
        for start in range(0, len(ends), step):
            self._share(ends[start : start + step], sides[start : start + step])

    def _share(self, ends: np.ndarray, sides: np.ndarray) -> None:
        n_terms, T, shares = len(self.norms), self.reach.metric.T, np.minimum(sides / self.by_ellipsoid[ends], 1)
        steps = (self.reach.normals(ends) @ T @ T.T / self.norms[ends % n_terms, None]).astype(np.float32)
        cosines = np.hstack([self.reach.terms.moves(steps, self.X), steps]).T / self.norms[:, None].astype(np.float32)
        for side, signed in enumerate((cosines, -cosines)):
            best = (signed - (SHARE_WEIGHT * shares).astype(np.float32)).argmax(axis=1)
            angles = np.arccos(signed[np.arange(n_terms), best].clip(-1, 1))
            part = slice(side * n_terms, (side + 1) * n_terms)
            # The furthest point of a ball that a plane has cut lies on the cut's rim.
            bounds = self.by_ellipsoid[part] * np.cos(np.maximum(np.arccos(shares[best]) - angles, 0))
            better = 1.01 * bounds < self.sides[part]
            self.sides[part][better], self.partners[part][better] = bounds[better], ends[best[better]]
