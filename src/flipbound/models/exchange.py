"""A small set of flips that tips the exact logistic minimiser: rank, refit, exchange, prune."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from ..evidence.model.objective import Goal
from ..solvers.deadline import Deadline
from .newton import ROUGH, Newton

RANKING = 0.02  # relative accuracy of H⁻¹t that ranks rows well enough
CLEAR = 1e-6  # by which a score should pass the bar, for the checker to see it


@dataclass(frozen=True, eq=False)
class State:
    """Flipped rows and their fit. ``gains`` has each flip's first-order effect there, -inf if it is barred."""

    rows: np.ndarray
    plane: np.ndarray
    lead: float
    gains: np.ndarray

    @property
    def tips(self) -> bool:
        return self.lead > CLEAR

    def inside(self) -> np.ndarray:
        """The flipped rows, most useful first."""
        return self.rows[np.argsort(-self.gains[self.rows], kind="stable")]

    def outside(self) -> np.ndarray:
        """The other rows whose flip would help, most useful first."""
        helps = self.gains > 0
        helps[self.rows] = False
        rows = np.flatnonzero(helps)
        return rows[np.argsort(-self.gains[rows], kind="stable")]


@dataclass(frozen=True, eq=False)
class Exchange:
    newton: Newton
    goal: Goal
    deadline: Deadline

    def states(self, sets: list[np.ndarray], start: np.ndarray) -> State:
        """Of these sets, the one that takes the target furthest."""
        objective = self.newton.objective
        planes, scores = self.newton.minimise(objective.flipped(sets), start, ROUGH)
        best = int(np.argmax(planes @ self.goal.t))
        direction = self.newton.solve(objective.curvature(scores[best]), -self.goal.t[None], RANKING)[0]
        gains = np.where(objective.flippable, objective.weights * objective.y * (objective.X @ direction), -np.inf)
        return State(sets[best], planes[best], planes[best] @ self.goal.t - self.goal.bar, gains)

    def search(self, clean: np.ndarray, refits: int, neighbours: int) -> State:
        """The smallest set found that tips the target or, failing that, the one that came closest."""
        state = self.states([np.arange(0)], clean)
        best, radius, seen = state, len(state.gains), {frozenset[int]()}
        for _ in range(refits):
            if self.deadline.passed or (best.tips and len(best.rows) <= 1):
                return best
            rows, swaps, price = _proposal(state, radius)
            while swaps and frozenset(rows.tolist()) in seen:
                rows, swaps, price = _proposal(state, swaps // 2)
            if frozenset(rows.tolist()) in seen:
                break
            seen.add(frozenset(rows.tolist()))
            trial = self.states([rows], state.plane)
            best = min(best, trial, key=_rank)
            # Rows interact, so a large exchange may undo itself. Progress is measured in score at a price per flip.
            resized = abs(len(rows) - len(state.rows)) > max(1, swaps // 2)
            if resized or swaps == 0 or trial.lead - price * len(rows) > state.lead - price * len(state.rows):
                state, radius = trial, 2 * radius + len(rows) // 4 + 1
            else:
                radius = swaps // 3
        for extra in 2 ** np.arange(refits // 2):
            if best.tips or self.deadline.passed or not len(best.outside()):
                break
            rows = _proposal(best, 0)[0]
            best = self.states(
                [np.append(best.rows, best.outside()[: max(extra, len(rows) - len(best.rows))])], best.plane
            )
        while best.tips and len(best.rows) > 1 and neighbours and not self.deadline.passed:
            trial = self.states(_smaller(best, neighbours), best.plane)
            if not trial.tips:
                break
            best = trial
        return best


def _rank(state: State) -> tuple[float, float]:
    return (len(state.rows) if state.tips else np.inf), -state.lead


def _proposal(state: State, radius: int) -> tuple[np.ndarray, int, float]:
    """Up to ``radius`` useful exchanges, then just enough rows to cross. Also their number, and the last gain."""
    inside, outside, gains = state.inside(), state.outside(), state.gains
    n = min(radius, len(inside), len(outside))
    swaps = int((gains[outside[:n]] > gains[inside[::-1][:n]]).sum())
    kept = np.append(inside[: len(inside) - swaps], outside[:swaps])
    order = np.append(kept[np.argsort(-gains[kept], kind="stable")], outside[swaps:])
    if not len(order):
        return order, 0, 0.0
    leads = state.lead - gains[inside].sum() + gains[order].cumsum()
    size = int(np.argmax(leads > 2 * CLEAR) if leads.max() > 2 * CLEAR else np.argmax(leads)) + 1
    return order[:size], swaps, max(gains[order[size - 1]], 0.0)


def _smaller(state: State, count: int) -> list[np.ndarray]:
    """Sets with one row fewer: a weak row dropped, or two of them given for a new one."""
    inside, outside = state.inside(), state.outside()[:count]
    weak = range(len(inside))[::-1]
    sets = [np.delete(inside, i) for i in weak[: (count + 2) // 3]]
    pairs = list(combinations(weak[:3], 2))
    traded = (np.append(np.delete(inside, pair), row) for row in outside for pair in pairs)
    return sets + list(islice(traded, count - len(sets)))
