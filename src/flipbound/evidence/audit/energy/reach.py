"""How far each score can move while the energy stays under a limit. See "Reach" in docs/audit-evidence.md."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.energy.minorants import Cuts, Lines, Minorants
from flipbound.evidence.audit.energy.terms import Terms
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import SLACK

NARROWEST = 1e-3


@dataclass(frozen=True, eq=False)
class Shell:
    """The evidence for energies up to ``energy``."""

    energy: float
    widths: np.ndarray  # for each term, a claimed bound on |u|
    ends: np.ndarray  # the box ends that have a point: a term for its rise, or that plus their number for its fall
    points: np.ndarray  # (ends, d)


@dataclass(frozen=True, eq=False)
class Reach:
    """Bounds on every term's u, wherever the energy is at most ``energy``."""

    terms: Terms
    energy: float
    metric: Metric
    norms: np.ndarray  # of the terms' x
    ends: np.ndarray  # the box ends that have a cut, from this shell or a smaller one
    cuts: Cuts

    @classmethod
    def by_ellipsoid(cls, terms: Terms, energy: float, widths: np.ndarray, smaller: Reach | None) -> Self:
        """Scores move continuously, so they cannot leave widths that imply smaller ones."""
        if widths.shape != terms.widest.shape or not ((widths > NARROWEST) & (widths <= terms.widest)).all():
            raise VerificationError(f"each term needs a width over {NARROWEST:g}, and within what a proof follows")
        metric, none = terms.metric(np.array([widths, widths])), np.zeros((0, len(terms.hyperplane)))
        reach = cls(terms, energy, metric, terms.norms(metric), np.arange(0), Cuts(none[:, 0], none[:, 0], none, none))
        if not (inside := reach.sides(energy).max(axis=0) < widths).all():
            raise VerificationError(f"term {np.argmin(inside)} is not shown to stay within its width")
        return reach if smaller is None else reach.with_cuts(smaller.ends, smaller.cuts)

    @classmethod
    def checked(cls, terms: Terms, shell: Shell, smaller: Reach | None) -> Self:
        if not shell.energy > (smaller.energy if smaller else 0):
            raise VerificationError("the shells' energies must be positive and rising")
        reach = cls.by_ellipsoid(terms, shell.energy, shell.widths, smaller)
        if not len(shell.ends):
            return reach
        exist = ((shell.ends >= 0) & (shell.ends < 2 * len(reach.norms))).all()
        if not exist or shell.points.shape != (len(shell.ends), len(terms.hyperplane)):
            raise VerificationError("each point needs a term's end, and a number for each column")
        return reach.with_cuts(shell.ends, reach.lasting_minorants().cuts(reach.normals(shell.ends), shell.points))

    def lasting_minorants(self) -> Lines:
        """Without a tilt, and on the widest boxes, so that their cuts hold in every shell."""
        return self._minorants(np.array([self.terms.widest] * 2), np.zeros_like(self.terms.hyperplane))

    def minorants(self, tilt: np.ndarray) -> Lines:
        """On this shell's boxes."""
        return self._minorants(self.sides(self.energy), tilt)

    def _minorants(self, sides: np.ndarray, tilt: np.ndarray) -> Lines:
        return Minorants(self.terms, sides, tilt, self.metric.lengths * np.sqrt(self.energy))

    def normals(self, ends: np.ndarray) -> np.ndarray:
        falls, terms = np.divmod(ends, len(self.norms))
        return self.terms.normals(terms) * (1 - 2 * falls)[:, None]

    def with_cuts(self, ends: np.ndarray, cuts: Cuts) -> Self:
        """With these cuts too. The narrower boxes that they give also give a better metric."""
        if not (cuts.scales > 0).all():
            raise VerificationError("a point does not move its term in the right direction")
        if not len(ends):
            return self
        narrowed = replace(self, ends=np.append(self.ends, ends), cuts=Cuts.joined([self.cuts, cuts]))
        metric = self.terms.metric(narrowed.sides(self.energy))
        return replace(narrowed, metric=metric, norms=np.minimum(self.norms, self.terms.norms(metric)))

    @cached_property
    def _residual_norms(self) -> np.ndarray:
        return self.cuts.residual_norms(self.metric)

    def sides(self, energy: float) -> np.ndarray:
        """How far each term's score can rise and fall, for an energy no greater than this shell's."""
        sides = np.tile(self.norms * np.sqrt(energy), 2)
        by_cuts = (self.cuts.offsets + self._residual_norms * np.sqrt(energy) + energy) / self.cuts.scales
        np.minimum.at(sides, self.ends, by_cuts)
        return np.maximum(sides * (1 + SLACK), NARROWEST).reshape(2, -1)
