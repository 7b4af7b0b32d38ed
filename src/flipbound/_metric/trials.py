"""The attack at one budget, with the fresh fits that confirm its set and that measure what random changes do."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flipbound._audit.estimator.refit import RefitError, Refitter
from flipbound._audit.families.base import Family
from flipbound._audit.trials import FRESH_SEEDS, SolverWatch, random_changes
from flipbound._metric.attack import MetricAttack, Victim
from flipbound._metric.effort import MetricEffort
from flipbound._metric.figures import figure_of
from flipbound._metric.ledger import BudgetEntry
from flipbound._metric.standins import Recount, stand_in_for
from flipbound.evidence.audit.families import AuditProblem, Vote
from flipbound.evidence.audit.findings import RefitLog
from flipbound.evidence.metric.counts import ModelMetric
from flipbound.evidence.metric.limit import BudgetFinding, Tampering
from flipbound.utils.deadline import Deadline

FRESH_CELLS = 1e7  # the model's cells times its fresh fits
SEARCH_SHARE = 0.7  # of the time that is left under a time limit


@dataclass(frozen=True, eq=False)
class Judge:
    """One of the user's models, with the metric that it is held to."""

    problem: AuditProblem
    refitter: Refitter
    watch: SolverWatch
    metric: ModelMetric


@dataclass(eq=False)
class MetricTrials:
    """The fits for one budget, with a log of those that went wrong. Of several models, the least harmed counts."""

    judges: Sequence[Judge]
    log: RefitLog = field(init=False)

    def __post_init__(self) -> None:
        self.log = RefitLog(miss=max(judge.watch.miss for judge in self.judges))

    def confirmed(self, y: np.ndarray, draw: int | None = None) -> float | None:
        """Return the figure that fresh fits give these labels, or None if one fails. A ``draw`` picks other seeds."""
        return self._least_harmed([self._fitted(judge, y, draw) for judge in self.judges])

    def measured(self, labellings: Sequence[np.ndarray], deadline: Deadline) -> list[float | None]:
        """Return the figures for many labellings. A vote is counted again, which is all that a refit would change."""
        figures: list[Sequence[float | None]] = [
            [figure_of(judge.metric, each) for each in Recount(judge.problem).on_all_targets(labellings)]
            if isinstance(judge.problem, Vote) and not judge.problem.rule.by_parts and not deadline.passed
            else [None if deadline.passed else self._fitted(judge, y, None) for y in labellings]
            for judge in self.judges
        ]
        return list(map(self._least_harmed, zip(*figures, strict=True)))

    def _least_harmed(self, figures: Sequence[float | None]) -> float | None:
        known = [figure for figure in figures if figure is not None]
        return None if len(known) < len(figures) else self.judges[0].metric.least_harmed(known)

    def _fitted(self, judge: Judge, y: np.ndarray, draw: int | None) -> float | None:
        try:
            if (fit := (judge.refitter if draw is None else judge.refitter.reseeded(draw)).refit(y)) is None:
                return None
            predictions = fit.predict_targets()
        except RefitError as error:
            self.log = replace(self.log, failures=self.log.failures + 1, error=self.log.error or str(error))
            return None
        with suppress(RefitError):
            self.log = replace(self.log, miss=self.log.miss or judge.watch.miss_of(fit, y))
        return figure_of(judge.metric, predictions)


@dataclass(frozen=True, eq=False)
class Attacker:
    models: Sequence[Family]
    judges: Sequence[Judge]
    clean: float
    effort: MetricEffort
    seed: int
    deadline: Deadline

    @cached_property
    def victims(self) -> list[Victim]:
        stand_ins = map(stand_in_for, self.models)
        return [Victim(own, judge.metric.among(own.targets)) for own, judge in zip(stand_ins, self.judges, strict=True)]

    def warm_up(self) -> None:
        with np.errstate(all="ignore"):
            [victim.margins for victim in self.victims]

    def entry(self, budgets: range) -> BudgetEntry:
        """Search at one budget, and keep the set that fresh fits find most harmful."""
        (budget,), effort, trials = budgets, self.effort, MetricTrials(self.judges)
        problem, metric, rng = self.judges[0].problem, self.judges[0].metric, np.random.default_rng([self.seed, budget])
        k, cost = min(budget, problem.threat.size), sum(victim.stand_in.cost for victim in self.victims)
        fresh = int(np.clip(FRESH_CELLS / cost, effort.fresh_fits.start, effort.fresh_fits[-1]))
        fits = min(int(effort.search_cells / cost), effort.most_fits)
        search = MetricAttack(problem, self.victims, k, fits, rng, self.deadline.share(SEARCH_SHARE))

        def harm(found: tuple[float | None, np.ndarray]) -> tuple[float, int]:
            """Of sets that do the same harm, the one with the fewest rows is the plainest."""
            figure, y = found
            return -np.inf if figure is None else metric.sign * figure, -int(np.count_nonzero(y != problem.y))

        best: tuple[float | None, np.ndarray] = self.clean, problem.y
        with np.errstate(all="ignore"):
            sets = search.best_sets(1 if all(victim.stand_in.is_exact for victim in self.victims) else -(-fresh // 2))
            for y in sets[: 1 if self.deadline.passed else None]:
                best = max(best, (trials.confirmed(y), y), key=harm)
            draws = [random_changes(problem, rng, k) for _ in range(fresh)]
            at_random = trials.measured(draws, self.deadline)
            if harm(luckiest := max(zip(at_random, draws, strict=True), key=harm)) > harm(best):
                best = max(best, (trials.confirmed(luckiest[1]), luckiest[1]), key=harm)
        (figure, y), is_random = best, any(judge.refitter.unset_seeds for judge in self.judges)
        reseeded = [trials.confirmed(y, draw) for draw in FRESH_SEEDS[:fresh] if is_random and not self.deadline.passed]
        rows = np.flatnonzero(y != problem.y)
        attack = Tampering(rows, y[rows], figure or 0.0, _known(at_random), _known(reseeded), trials.log)
        (finding := BudgetFinding(budget, attack=attack)).check(problem, metric, {})
        return BudgetEntry.holding(finding, complete=not (self.deadline.passed or search.deadline.passed))


def _known(figures: Sequence[float | None]) -> tuple[float, ...]:
    return tuple(figure for figure in figures if figure is not None)
