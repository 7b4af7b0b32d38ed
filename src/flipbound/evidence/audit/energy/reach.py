"""How far each score can move while the energy stays under a limit. See "Reach" in docs/reference/audit-evidence.md."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.energy.gains import ChosenLines, Slopes
from flipbound.evidence.audit.energy.minorants import Cuts, Lines, Minorants
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK
from flipbound.evidence.records import Numbers, Table, Wholes
from flipbound.evidence.rounding import UNDERFLOW

NARROWEST = 1e-3
CELLS_AT_ONCE = 1 << 20  # rows x columns
INNER_RATIO = 1.45


@dataclass(frozen=True, eq=False)
class Shell:
    """The evidence for energies up to ``energy``. A box end is a term for its rise, or that plus their number."""

    energy: float
    widths: Numbers  # for each term, a claimed bound on |u|
    ends: Wholes  # the box ends that have a point
    points: Table  # (ends, d)
    partners: Wholes  # for every box end, another whose direction is near its own, or -1; or else empty


@dataclass(frozen=True, eq=False)
class Reach:
    """Bounds on every term's u, wherever the energy is at most ``energy``."""

    terms: Terms
    widest: float  # in the terms' units: no shell of this lemma lets a term move further
    energy: float
    metric: Metric
    norms: np.ndarray  # of the terms' x
    ends: np.ndarray  # the box ends that have a cut, from this shell or a smaller one
    cuts: Cuts
    partners: np.ndarray | None = None

    @classmethod
    def by_ellipsoid(
        cls, terms: Terms, widest: float, energy: float, widths: np.ndarray, smaller: Reach | None
    ) -> Self:
        """Bound the reach by an ellipsoid. Scores move continuously, so cannot leave widths that imply smaller ones."""
        if widths.shape != terms.units.shape or not ((widths > NARROWEST) & (widths <= widest * terms.units)).all():
            raise VerificationError(f"each term needs a width over {NARROWEST:g}, and within what a proof follows")
        metric, none = terms.metric(np.array([widths, widths])), np.zeros((0, len(terms.hyperplane)))
        no_cuts = Cuts(none[:, 0], none[:, 0], none, none)
        reach = cls(terms, widest, energy, metric, terms.norms(metric), np.arange(0), no_cuts)
        if not (inside := reach.sides(energy).max(axis=0) < widths).all():
            raise VerificationError(f"term {np.argmin(inside)} is not shown to stay within its width")
        return reach if smaller is None else reach.with_cuts(smaller.ends, smaller.cuts, smaller.partners)

    @classmethod
    def checked(cls, terms: Terms, widest: float, shell: Shell, smaller: Reach | None) -> Self:
        if not shell.energy > (smaller.energy if smaller else UNDERFLOW):
            raise VerificationError("the shells' energies must be positive and rising")
        reach = cls.by_ellipsoid(terms, widest, shell.energy, shell.widths, smaller)
        if not len(shell.ends):
            return reach
        n_ends, named = 2 * len(reach.norms), np.append(shell.ends, shell.partners[shell.partners != -1])
        fitting = shell.points.shape == (len(shell.ends), len(terms.hyperplane)) and shell.partners.shape == (n_ends,)
        if not fitting or not ((named >= 0) & (named < n_ends)).all():
            raise VerificationError("it needs a point for each of its box ends, and a partner or -1 for all")
        cuts = reach.lasting_minorants().cuts(reach.normals(shell.ends), shell.points)
        return reach.with_cuts(shell.ends, cuts, shell.partners)

    def lasting_minorants(self) -> Lines:
        """Return untilted lines on the widest boxes, whose cuts hold in every shell."""
        return self._lines(np.array([self.widest * self.terms.units] * 2), np.zeros_like(self.terms.hyperplane))

    def minorants(self, tilt: np.ndarray, energy: float, chosen: Slopes | None = None) -> Lines:
        """Return the lines for this tilt, on the boxes of an energy no greater than this shell's."""
        return self._lines(self.sides(energy), tilt, chosen)

    def _lines(self, sides: np.ndarray, tilt: np.ndarray, chosen: Slopes | None = None) -> Lines:
        fields = self.terms, sides, tilt, self.metric.lengths * np.sqrt(self.energy)
        return Minorants(*fields) if chosen is None else ChosenLines(*fields, chosen.rows, chosen.slopes)

    def normals(self, ends: np.ndarray) -> np.ndarray:
        falls, terms = np.divmod(ends, len(self.norms))
        return self.terms.normals(terms) * (1 - 2 * falls)[:, None]

    def with_cuts(self, ends: np.ndarray, cuts: Cuts, partners: np.ndarray | None = None) -> Self:
        if not (cuts.scales > 0).all():
            raise VerificationError("a point does not move its term in the right direction")
        if not len(ends):
            return self
        ends, cuts = np.append(self.ends, ends), Cuts.joined([self.cuts, cuts])
        return replace(self, ends=ends, cuts=cuts, partners=partners)._remeasured()

    @cached_property
    def inner(self) -> Self:
        """The reach for a somewhat smaller energy, with the better metric that its narrower boxes give."""
        return replace(self, energy=self.energy / INNER_RATIO)._remeasured()

    def _remeasured(self) -> Self:
        """Take the metric again, since narrower boxes give a better one."""
        metric = self.terms.metric(self.sides(self.energy))
        return replace(self, metric=metric, norms=np.minimum(self.norms, self.terms.norms(metric)))

    @cached_property
    def _residual_norms(self) -> np.ndarray:
        return self.cuts.residual_norms(self.metric)

    @cached_property
    def _by_partner(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The ends that have a partner, and those partners. Each end's x is a share of its partner's, plus a rest."""
        partners = np.arange(0) if self.partners is None else self.partners
        ends = np.flatnonzero(partners >= 0)
        shares, rests = np.zeros((2, len(ends)))
        reaches = self._own_sides(self.energy) / np.sqrt(self.energy)
        step = max(1, CELLS_AT_ONCE // len(self.terms.hyperplane))
        ends = ends[np.argsort(partners[ends], kind="stable")]  # so that each part has few partners to whiten
        for part in (slice(start, start + step) for start in range(0, len(ends), step)):
            ours, our_errors, _ = self.metric.whitened(self.normals(ends[part]))
            distinct, which = np.unique(partners[ends[part]], return_inverse=True)
            theirs, their_errors, norms = (found[which] for found in self.metric.whitened(self.normals(distinct)))
            # Any share that is not negative will do. This one gives the least bound at the shell's energy.
            along, narrowing = np.vecdot(ours, theirs) / norms, np.minimum(reaches[partners[ends[part]]] / norms, 0.999)
            across = np.sqrt(np.maximum(np.vecdot(ours, ours) - along**2, 0))
            shares[part] = share = np.maximum(along - across * narrowing / np.sqrt(1 - narrowing**2), 0) / norms
            rests[part] = np.linalg.norm(ours - share[:, None] * theirs, axis=1) + our_errors + share * their_errors
        return ends, partners[ends], shares, rests

    def _own_sides(self, energy: float) -> np.ndarray:
        sides = np.tile(self.norms * np.sqrt(energy), 2)
        by_cuts = (self.cuts.offsets + self._residual_norms * np.sqrt(energy) + energy) / self.cuts.scales
        np.minimum.at(sides, self.ends, by_cuts)
        return sides

    def sides(self, energy: float) -> np.ndarray:
        """Return how far each term's score can rise and fall, for an energy no greater than this shell's."""
        sides, (ends, partners, shares, rests) = self._own_sides(energy), self._by_partner
        sides[ends] = np.minimum(sides[ends], shares * sides[partners] + rests * np.sqrt(energy))
        return np.maximum(sides * (1 + SLACK), NARROWEST).reshape(2, -1)
