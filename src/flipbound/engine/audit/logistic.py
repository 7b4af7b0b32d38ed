"""L2 logistic regression: search on the exact minimiser, prove a floor, and confirm on the user's solver."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...evidence.model.centre import Centre
from ...evidence.model.findings import Finding, Flips
from ...evidence.model.minimiser import verdicts
from ...evidence.model.objective import Goal
from ...evidence.model.region import Boxes, Region
from ...models.digits import rounded
from ...models.exchange import Exchange, State
from ...models.floor import FloorSearch
from ...models.ladder import ladder
from ...models.newton import FINE, Newton, clean_fit
from ...models.noise import SAFETY, solver_noise
from ...models.prefix import shortest
from ...solvers.deadline import Deadline
from .auditor import NOISY, TRIES, Auditor

MOST_NEIGHBOURS = 24
OPTIMAL_TRIES = 3  # of the smallest sets that tip the minimiser, on the user's solver


@dataclass(frozen=True, eq=False)
class LogisticAudit:
    auditor: Auditor
    newton: Newton
    centre: Centre
    noise: np.ndarray
    regions: Mapping[int, Region]

    @classmethod
    def of(cls, auditor: Auditor) -> LogisticAudit:
        """Raises VerificationError if the rows are too badly scaled for a proof."""
        plane, newton = clean_fit(auditor.question.objective)
        centre = Centre.of(newton.objective, plane)

        def exact(y: np.ndarray) -> np.ndarray:
            return newton.minimise(y[None], plane, 100 * FINE)[0][0]

        noise = solver_noise(auditor.question, auditor.clean, auditor.refit, exact, auditor.seed, auditor.deadline)
        return cls(auditor, newton, centre, noise, {})

    def ladder(self, targets: np.ndarray, deadline: Deadline) -> Iterator[tuple[Boxes, Region]]:
        """Boxes up to the largest budget that one of these targets might withstand."""
        objective, effort, top = self.newton.objective, self.auditor.effort, 0
        for target in targets.tolist():
            if deadline.passed or top == objective.flippable.sum():
                break
            goal = self.auditor.question.goal(target)
            gains = objective.weights * objective.y * (objective.X @ self._direction(goal, 0.05))
            sums = np.sort(gains[objective.flippable])[::-1].clip(0).cumsum()
            top = max(top, int(np.searchsorted(sums, self.centre.room(goal) - self.noise[target])))
        return ladder(self.centre, top, effort.gram_cells, effort.narrowing_rows, deadline)

    def _direction(self, goal: Goal, accuracy: float) -> np.ndarray:
        return self.newton.solve(self.centre.curvature, -goal.t[None], accuracy)[0]

    def find(self, target: int) -> Finding:
        auditor, objective, goal = self.auditor, self.newton.objective, self.auditor.question.goal(target)
        effort, deadline, clean = auditor.effort, auditor.deadline, self.centre.plane
        direction, n_sets = rounded(self._direction(goal, 1e-6), 7), int(effort.set_cells // objective.X.size)
        exchange = Exchange(self.newton, goal, deadline)
        state = exchange.search(clean, effort.exchanges, min(n_sets, MOST_NEIGHBOURS))
        upper = len(state.rows) if state.tips else int(objective.flippable.sum()) + 1

        floor, noisy, flips = None, self.centre.room(goal) <= self.noise[target], None
        if not noisy:
            search = FloorSearch(self.newton, self.regions, goal, direction, self.noise[target])
            most = min(n_sets, effort.set_numbers // len(clean))
            floor, smaller = search.exhausted(search.by_boxes(upper), upper, clean, most, deadline)
            for rows in smaller[:OPTIMAL_TRIES]:
                flips = flips or self._proved(target, rows, clean)
        if flips is None and state.tips:
            flips = self._extended(target, state)
        return Finding(target, direction, floor, flips, NOISY if noisy else "")

    def _extended(self, target: int, state: State) -> Flips | None:
        """The set, with as few of the next best rows as the user's solver needs."""
        order, least = np.append(state.inside(), state.outside()), max(len(state.rows), 1)
        leads = state.lead + (state.gains[order].cumsum() - state.gains[state.rows].sum())
        stride = self.noise[target] / SAFETY / state.gains[order[least:]][0] if least < len(order) else 1

        def trial(size: int, last: int | None = None) -> Flips | None:
            return self._proved(target, np.append(order[: size - 1], order[last or size - 1]), state.plane)

        step = int(np.clip(np.nan_to_num(stride / 2), 1, least))
        best = shortest(trial, least, len(order), least, step, TRIES, self.auditor.deadline)
        # A solver stops at a slightly different place for each set, so one of equal worth may pass where this failed.
        for turn in range(1, 1 + self.auditor.effort.rivals):
            size = len(best.rows) - 1 if best else 0
            if size < least or size - 1 + turn >= len(order) or self.auditor.deadline.passed:
                break
            if leads[size - 1] - state.gains[order[size - 1]] + state.gains[order[size - 1 + turn]] > 0:
                best = trial(size, size - 1 + turn) or best
        return best

    def _proved(self, target: int, rows: np.ndarray, start: np.ndarray) -> Flips | None:
        objective, goal = self.newton.objective, self.auditor.question.goal(target)
        if (flips := self.auditor.confirmed(target, rows)) is None:
            return None
        planes = rounded(self.newton.minimise(objective.flipped([rows]), start, FINE)[0], 11)
        return (
            replace(flips, proved=True, plane=planes[0]) if verdicts(objective, goal, [rows], planes)[0] == 1 else None
        )
