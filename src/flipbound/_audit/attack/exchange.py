"""A small set of changes that tips an objective's exact minimiser.

Rank the rows by their first-order influence, take enough of them to cross, and fit. The fit shows how the rows
interact, so rank again there, exchange the weakest rows for better ones, and repeat. Last, try to drop a row. See
"Finding flips" in docs/reference/methods.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from flipbound._audit.attack.refitting import TRIES, shortest
from flipbound._audit.newton import ROUGH
from flipbound._audit.optimum import Optimum
from flipbound.evidence.audit.objective import class_sizes
from flipbound.evidence.audit.questions import Halfspace

RANKING_ACCURACY = 0.02  # relative accuracy of H⁻¹t that ranks rows well enough
CLEAR = 1e-6  # by which a score should pass the threshold, for the checker to see it
MOST_NEIGHBOURS = 24  # smaller sets that are fitted side by side


@dataclass(frozen=True, eq=False)
class ChangedFit:
    """Changed rows and their fit. ``influences`` has each change's first-order effect there, -inf if it is barred."""

    rows: np.ndarray
    hyperplane: np.ndarray
    lead: float  # of the target's score over the threshold
    influences: np.ndarray

    @property
    def tips(self) -> bool:
        return self.lead > CLEAR

    def inside(self) -> np.ndarray:
        """Return the changed rows, most useful first."""
        return self.rows[np.argsort(-self.influences[self.rows], kind="stable")]

    def outside(self) -> np.ndarray:
        """Return the other rows whose change would help, most useful first."""
        helps = self.influences > 0
        helps[self.rows] = False
        rows = np.flatnonzero(helps)
        return rows[np.argsort(-self.influences[rows], kind="stable")]


@dataclass(frozen=True, eq=False)
class Exchange:
    optimum: Optimum
    halfspace: Halfspace

    def search(self) -> ChangedFit:
        """Return the smallest set found that tips the target or, failing that, the one that came closest."""
        return self._pruned(self._grown(self._exchanged()))

    def best_of(self, sets: list[np.ndarray], start: np.ndarray) -> ChangedFit:
        """Return the one of these sets that takes the target furthest."""
        newton, objective, threat = self.optimum.exact.newton, self.optimum.objective, self.optimum.threat
        labelling, normal = threat.applied(objective, sets), self.halfspace.normal
        hyperplanes, scores = newton.minimise(labelling, start, ROUGH)
        best = int(np.argmax(hyperplanes @ normal))
        curvature = labelling.weights[best] * objective.loss.curvature(labelling.labels[best], scores[best])
        direction = newton.direction(curvature, hyperplanes[best], normal, RANKING_ACCURACY)
        slopes = labelling.weights[best] * objective.loss.slope(labelling.labels[best], scores[best])
        projections = objective.X @ direction
        influences = threat.slope_drops(objective, scores[best]) * projections
        if objective.masses is not None:
            influences += _by_rebalancing(self.optimum, class_sizes(labelling.labels[best], slopes * projections))
        lead = hyperplanes[best] @ normal - self.halfspace.threshold
        return ChangedFit(sets[best], hyperplanes[best], lead, np.where(threat.editable, influences, -np.inf))

    def _exchanged(self) -> ChangedFit:
        current = self.best_of([np.arange(0)], self.optimum.exact.hyperplane)
        best, radius, seen = current, len(current.influences), {frozenset[int]()}
        for _ in range(self.optimum.effort.exchanges):
            if self.optimum.deadline.passed or (best.tips and len(best.rows) <= 1):
                break
            rows, swaps, price = _proposal(current, radius)
            while swaps and frozenset(rows.tolist()) in seen:
                rows, swaps, price = _proposal(current, swaps // 2)
            if frozenset(rows.tolist()) in seen:
                break
            seen.add(frozenset(rows.tolist()))
            trial = self.best_of([rows], current.hyperplane)
            best = min(best, trial, key=_rank)
            # Rows interact, so a large exchange may undo itself. Progress is measured in score at a price per row.
            resized = abs(len(rows) - len(current.rows)) > max(1, swaps // 2)
            if resized or swaps == 0 or trial.lead - price * len(rows) > current.lead - price * len(current.rows):
                current, radius = trial, 2 * radius + len(rows) // 4 + 1
            else:
                radius = swaps // 3
        return best

    def _grown(self, best: ChangedFit) -> ChangedFit:
        """Add ever more rows to the set, until it tips the target."""
        for least_extra in 2 ** np.arange(self.optimum.effort.exchanges // 2):
            if best.tips or self.optimum.deadline.passed or not len(best.outside()):
                break
            extra = max(least_extra, len(_proposal(best, 0)[0]) - len(best.rows))
            best = self.best_of([np.append(best.rows, best.outside()[:extra])], best.hyperplane)
        return best

    def _pruned(self, best: ChangedFit) -> ChangedFit:
        neighbours = min(self.optimum.sets_at_once, MOST_NEIGHBOURS)
        while best.tips and len(best.rows) > 1 and neighbours and not self.optimum.deadline.passed:
            trial = self.best_of(_smaller(best, neighbours), best.hyperplane)
            if not trial.tips:
                break
            best = trial
        return best


def _by_rebalancing(optimum: Optimum, class_pulls: np.ndarray) -> np.ndarray:
    """Return each change's influence through the balanced class weights, given each class's Σ slope·x·H⁻¹t."""
    objective, (labels, kept) = optimum.objective, optimum.threat.changed(optimum.objective)
    assert objective.masses is not None
    growth = objective.masses * (kept * (labels == [[-1], [1]]) - (objective.y == [[-1], [1]]))
    sizes = class_sizes(objective.y, objective.masses)
    return class_pulls @ (growth / sizes[:, None] - growth.sum(axis=0) / sizes.sum())


def _rank(changed: ChangedFit) -> tuple[float, float]:
    return (len(changed.rows) if changed.tips else np.inf), -changed.lead


def _proposal(changed: ChangedFit, radius: int) -> tuple[np.ndarray, int, float]:
    """Make up to ``radius`` exchanges, then add rows to cross. Return the set, their number, the last influence."""
    inside, outside, influences = changed.inside(), changed.outside(), changed.influences
    n = min(radius, len(inside), len(outside))
    swaps = int((influences[outside[:n]] > influences[inside[::-1][:n]]).sum())
    kept = np.append(inside[: len(inside) - swaps], outside[:swaps])
    order = np.append(kept[np.argsort(-influences[kept], kind="stable")], outside[swaps:])
    if not len(order):
        return order, 0, 0.0
    leads = changed.lead - influences[inside].sum() + influences[order].cumsum()
    size = int(np.argmax(leads > 2 * CLEAR) if leads.max() > 2 * CLEAR else np.argmax(leads)) + 1
    return order[:size], swaps, max(influences[order[size - 1]], 0.0)


def _smaller(changed: ChangedFit, count: int) -> list[np.ndarray]:
    """Return sets with one row fewer: a weak row dropped, or two of them given for a new one."""
    inside, outside = changed.inside(), changed.outside()[:count]
    weak = range(len(inside))[::-1]
    sets = [np.delete(inside, i) for i in weak[: (count + 2) // 3]]
    pairs = list(combinations(weak[:3], 2))
    traded = (np.append(np.delete(inside, pair), row) for row in outside for pair in pairs)
    return sets + list(islice(traded, count - len(sets)))


@dataclass(frozen=True, eq=False)
class SourceExchange(Exchange):
    """A search for the fewest sources, by bisection on their number.

    For each number, it changes the helpful rows of the sources with the most influence, fits, and chooses again there.
    """

    def search(self) -> ChangedFit:
        threat, clean = self.optimum.threat, self.best_of([np.arange(0)], self.optimum.exact.hyperplane)
        first_order = int(np.searchsorted(threat.worst_sums(clean.influences), -clean.lead))

        def tipping(k: int) -> ChangedFit | None:
            return best if (best := self._best_with(k, clean)).tips else None

        sizes, stride = range(1, threat.size + 1), 1 + first_order // 10
        return shortest(tipping, sizes, first_order, stride, TRIES, self.optimum.deadline) or clean

    def _best_with(self, k: int, clean: ChangedFit) -> ChangedFit:
        best, influences, rows = clean, clean.influences, clean.rows
        for _ in range(self.optimum.effort.exchanges // 2):
            rows, last = np.sort(self.optimum.threat.worst_set(influences, k)), rows
            if np.array_equal(rows, last) or self.optimum.deadline.passed:
                break
            trial = self.best_of([rows], best.hyperplane)
            best = max(best, trial, key=lambda changed: changed.lead)
            if best.lead > -0.05 * clean.lead:  # far enough past the threshold for the user's solver
                break
            influences = (influences + trial.influences) / 2  # the mean damps the swings between rankings
        return best
