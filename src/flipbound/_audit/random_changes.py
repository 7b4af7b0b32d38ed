"""Measure the yardstick: refit the user's model after random changes, at a small share of the audit's cost."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from flipbound._audit.case import Case
from flipbound._audit.effort import EFFORTS, AuditEffort
from flipbound._audit.estimator.refit import RefitError, Refitter
from flipbound._audit.results import AuditResults
from flipbound._audit.run import AuditEntry, AuditRun
from flipbound._audit.yardstick import YARDSTICK, Draw, Yardstick
from flipbound.runs.run import Progress
from flipbound.runs.workers import Workers
from flipbound.utils.deadline import Deadline

CHEAP_CELLS = 250_000  # up to here a fit of a model with a known objective takes a few hundredths of a second
DEARER = 8  # any other model gets this many times fewer fits


def planned(case: Case, budgets: list[int], effort: AuditEffort) -> list[Draw]:
    """The cost is counted in fits and not in seconds, so that a busy machine gives the same table."""
    is_cheap = case.record.form is not None and case.X.size <= CHEAP_CELLS
    fits = min(effort.random_fits, effort.random_fits_each * int(case.open.sum()) // (1 if is_cheap else DEARER))
    sizes = [k for k in budgets if k <= case.problem.threat.size][:fits]
    return [(k, draw) for draw in range(fits // len(sizes)) for k in sizes] if sizes else []


def measure_yardstick(run: AuditRun, pool: Workers, refitter: Refitter, progress: Progress, whole: bool) -> None:
    """It comes last, so it takes no time from the bounds. ``whole`` says whether those are final."""
    if run.is_complete(YARDSTICK) or pool.deadline.passed:
        return
    plan, known = planned(run.dataset, AuditResults(run).budgets(), EFFORTS[run.effort]), run.yardstick.moved
    if not plan:
        return
    progress("Refitting after random changes", 0, 0)
    fits = RandomFits(run.dataset, refitter, run.seed, pool.deadline)
    moved = {draw: known[draw] for draw in plan if draw in known}
    for _, found in pool.finished([partial(fits.moved, draw) for draw in plan if draw not in known]):
        moved |= found
    run.keep(YARDSTICK, AuditEntry.of_yardstick(Yardstick(moved), complete=whole and len(moved) == len(plan)))


@dataclass(eq=False)
class RandomFits:
    case: Case
    refitter: Refitter
    seed: int
    deadline: Deadline
    seconds: float = 0.0  # that the last fit took

    def moved(self, draw: Draw) -> dict[Draw, int | None]:
        """Nothing if the fit would outlast the deadline."""
        if self.deadline.remaining <= self.seconds:
            return {}
        start = time.monotonic()
        try:
            count = self._count(draw)
        except RefitError:
            count = None
        self.seconds = time.monotonic() - start
        return {draw: count}

    def _count(self, draw: Draw) -> int | None:
        case, problem, rng = self.case, self.case.problem, np.random.default_rng([self.seed, *draw])
        rows, y = problem.threat.random_set(rng, draw[0]), case.y.copy()
        others = (y[rows] + rng.integers(1, len(case.classes), len(rows))) % len(case.classes)
        y[rows] = problem.threat.new_classes(others)
        if (fit := self.refitter.refit(y)) is None:
            return None
        classes = fit.predict_targets().classes
        is_moved = classes != case.prediction if case.record.any_class else classes == case.desired
        return int((is_moved & case.open).sum())
