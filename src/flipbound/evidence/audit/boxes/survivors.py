"""The sets of changes that the boxes do not rule out, and that must be excluded one by one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flipbound.evidence.audit.boxes.region import Region
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.threats import Threat


@dataclass(frozen=True, eq=False)
class Sieve:
    """A set of at most k changes can tip the target only if its rows' ``terms`` add up to ``need``."""

    threat: Threat
    k: int
    terms: np.ndarray
    need: float

    @classmethod
    def open(cls, threat: Threat, k: int) -> Sieve:
        """Without boxes, every set passes."""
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
        """Every set that passes, with its rows in rising order; None if there are over ``most``."""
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
