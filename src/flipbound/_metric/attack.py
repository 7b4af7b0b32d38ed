"""Find one set of changes that harms a metric most.

Blur each target's decision, so that one solve gives every change's influence on the whole metric. Take the k strongest,
fit, and blend the influences at that fit with the old ones. Such *climbs* start from several classes, groups and single
targets, and the best go on. See "One set for a metric" in docs/reference/methods.md.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count as counting
from itertools import islice

import numpy as np

from flipbound._metric.figures import figure_of, loss_pulls, pulls
from flipbound._metric.standins import Outcome, StandIn
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.threats import REMOVED
from flipbound.evidence.metric.counts import Count, ModelMetric
from flipbound.utils.deadline import Deadline

STAGES = ((0.35, 3), (0.25, 6), (0.15, 12))  # the share of the fits that each takes, and the steps of a climb in it
FIRST_WIDTH, LAST_WIDTH = 1.2, 0.18  # of the blur, beside how far the set moves a typical score
LEAST_RATE = 0.2  # at which new influences replace the old
FEWEST_FITS = 20


@dataclass(frozen=True, eq=False)
class Victim:
    """One model under attack, with the metric on the targets that its stand-in predicts."""

    stand_in: StandIn
    metric: ModelMetric

    def harm(self, outcome: Outcome) -> float:
        return self.metric.sign * figure_of(self.metric, outcome.predictions)

    def count(self, outcome: Outcome) -> Count | None:
        return None if self.metric.name == "auc" else self.metric.count(outcome.predictions.classes)

    @cached_property
    def margins(self) -> np.ndarray:
        """Each target's clean lead over its second class."""
        scores = np.sort(self.stand_in.clean.predictions.scores, axis=1)
        return scores[:, -1] - scores[:, -2]

    def width(self, share: float) -> float:
        """Return the margin that this share of the targets is under."""
        return float(max(np.quantile(self.margins, share), 1e-3 * self.margins.mean(), 1e-9))

    def clean_pulls(self, share: float, count: Count | None = None) -> np.ndarray:
        """Return the pulls at the clean fit, with a blur that takes in this share of the targets."""
        clean = self.stand_in.clean
        return pulls(self.metric, count or self.count(clean), clean.predictions.scores, self.width(share))

    def influences(self, at: Outcome, sharpness: float, view: int) -> np.ndarray:
        scores = at.predictions.scores
        moved = float(np.ptp(scores - self.stand_in.clean.predictions.scores, axis=1).mean())
        width = max(sharpness * moved, self.width(0) / 5)
        return self.stand_in.influences(pulls(self.metric, self.count(at), scores, width), at, view)

    def starts(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield influences at the clean fit without end: on all targets, on kinds of them, and then on random few."""
        stand_in, metric, clean = self.stand_in, self.metric, self.stand_in.clean
        scores, count = clean.predictions.scores, self.count(clean)
        wide = self.clean_pulls(0.3)
        # A kind of target is one that is pulled from one class toward one other.
        kinds, sizes = wide.argmin(axis=1) * scores.shape[1] + wide.argmax(axis=1), np.abs(wide).sum(axis=1)
        by_size = np.argsort(-(totals := np.bincount(kinds, sizes)), kind="stable")[: np.count_nonzero(totals)]
        first = [wide * (kinds == kind)[:, None] for kind in by_size[:2]] + [wide, self.clean_pulls(0.05)]
        first += [loss_pulls(metric, count, scores)] if count else []
        for view in range(stand_in.n_views):
            yield from (stand_in.influences(each, clean, view) for each in first)
        # A gap may open furthest between other groups than those that are furthest apart now.
        counts = list(metric.bounding(clean.predictions.classes)) if count else []
        for turn in counting():
            slopes = self.clean_pulls(rng.uniform(0.02, 0.4), counts[rng.integers(len(counts))] if counts else None)
            if len(counts) > 1 and turn % 2:
                yield stand_in.influences(slopes, clean, turn // 2)
                continue
            chances = np.abs(slopes).sum(axis=1) + 1e-300
            chosen = rng.choice(len(scores), p=chances / chances.sum())
            emphasis = [
                kinds == by_size[(2 + turn // 3) % len(by_size)] if len(by_size) > 2 else rng.random(len(kinds)) < 0.1,
                np.arange(len(scores)) == chosen,
                (kinds == kinds[chosen]) * rng.exponential(size=len(kinds)) ** 3,
            ][turn % 3]
            yield stand_in.influences(slopes * emphasis[:, None], clean, turn // 3)


@dataclass(frozen=True, eq=False)
class Tried:
    """A set of changes, as the labels that it leaves; and what each victim makes of it."""

    y: np.ndarray
    outcomes: Sequence[Outcome]
    harms: Sequence[float]

    @property
    def harm(self) -> float:
        """A set harms a list of models as much as it harms the one that holds out best."""
        return min(self.harms)


@dataclass(eq=False)
class Climb:
    influences: np.ndarray  # the blend so far
    view: int
    last: Tried
    best: Tried
    steps: int = 0


@dataclass(eq=False)
class MetricAttack:
    problem: AuditProblem
    victims: Sequence[Victim]
    k: int
    fits: int  # of the stand-ins
    rng: np.random.Generator
    deadline: Deadline
    harms: dict[bytes, float] = field(default_factory=dict)  # of each set that was tried, by its rows and labels

    def best_sets(self, most: int) -> list[np.ndarray]:
        """Search, and return the labels that the most harmful sets leave."""
        clean, fits = (
            self._judged(self.problem.y, [v.stand_in.clean for v in self.victims]),
            max(self.fits, FEWEST_FITS),
        )
        starts = zip(*(victim.starts(self.rng) for victim in self.victims), strict=True)
        first = islice(starts, max(5, int(fits * STAGES[0][0] / STAGES[0][1])))
        climbs: Iterator[Climb] = (
            Climb(np.sum(list(map(_unit, each)), axis=0), i, clean, clean) for i, each in enumerate(first)
        )
        for (_, steps), (share, next_steps) in zip(STAGES, (*STAGES[1:], (0, 1)), strict=True):
            kept: list[Climb] = []
            for climb in climbs:  # only those that go on are held, as each has arrays over all rows
                for _ in range(steps if fits >= 3 * FEWEST_FITS else -(-steps // 2)):
                    self._step(climb)
                kept = sorted([*kept, climb], key=lambda climb: -climb.best.harm)[
                    : max(1, int(fits * share / next_steps))
                ]
                if self.deadline.passed:
                    break
            climbs = iter(kept)
        best = max(kept[0].best, self._tried(self._confident(clean), clean) or clean, key=lambda tried: tried.harm)
        for _ in range(int(fits * (1 - sum(share for share, _ in STAGES)))):
            best = best if self.deadline.passed else self._exchanged(best)
        return [self._labels(key) for key in sorted(self.harms, key=lambda key: -self.harms[key])[:most]]

    def _step(self, climb: Climb) -> None:
        if self.deadline.passed:
            return
        if climb.steps:
            sharpness = max(FIRST_WIDTH * climb.steps**-0.6, LAST_WIDTH)
            rate = max(1 / (climb.steps + 1), LEAST_RATE)
            climb.influences = (1 - rate) * climb.influences + rate * self._influences(
                climb.last, sharpness, climb.view
            )
        climb.steps += 1
        climb.last = self._tried(self._strongest(climb.influences), climb.last) or climb.last
        climb.best = max(climb.last, climb.best, key=lambda tried: tried.harm)

    def _exchanged(self, best: Tried) -> Tried:
        """Swap a few of a set's weakest changes for stronger ones. Keep the swap unless it does less harm."""
        sharpness = np.exp(self.rng.uniform(np.log(LAST_WIDTH / 4), np.log(FIRST_WIDTH)))
        influences = self._influences(best, sharpness, int(self.rng.integers(2)))
        influences = influences * self.rng.lognormal(0, 0.15, influences.shape[1])
        rows = np.flatnonzero(best.y != self.problem.y)
        if self.problem.threat.sources is None and len(rows):
            choices = np.where(best.y[rows] == REMOVED, 0, best.y[rows])
            swapped = max(1, int(len(rows) * 0.3 * self.rng.random() ** 2))
            staying = np.argsort(influences[choices, rows], kind="stable")[swapped:]
            influences[:, rows] = 0
            influences[choices[staying], rows[staying]] = np.inf
        return max(self._tried(self._strongest(influences), best) or best, best, key=lambda tried: tried.harm)

    def _influences(self, at: Tried, sharpness: float, view: int) -> np.ndarray:
        """Blend the victims' influences, with the most weight on the one that holds out best."""
        each = zip(self.victims, at.outcomes, at.harms, strict=True)
        blend = sum((1 + 2 * (harm == at.harm)) * _unit(v.influences(own, sharpness, view)) for v, own, harm in each)
        return _unit(np.asarray(blend))

    def _confident(self, clean: Tried) -> np.ndarray:
        """Change the rows that the model is surest of, each to its least likely class."""
        y, scores = self.problem.y, clean.outcomes[0].training_scores
        if scores is None:
            return y
        own, is_own = scores[np.arange(len(y)), y], np.arange(scores.shape[1]) == y[:, None]
        leads = own - np.where(is_own, -np.inf, scores).max(axis=1)
        return self._changed(leads - leads.min() + 1, np.where(is_own, np.inf, scores).argmin(axis=1))

    def _strongest(self, influences: np.ndarray) -> np.ndarray:
        return self._changed(influences.max(axis=0), influences.argmax(axis=0))

    def _changed(self, worth: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the labels after the k changes that are worth most. Each class keeps a row, for the model's sake."""
        y, threat = self.problem.y.copy(), self.problem.threat
        rows = threat.worst_set(worth, self.k)
        y[rows] = threat.new_classes(labels[rows])
        for label in np.flatnonzero(np.bincount(y + 1, minlength=self.problem.n_classes + 1)[1:] == 0):
            y[rows[self.problem.y[rows] == label][-1:]] = label
        return y

    def _tried(self, y: np.ndarray, near: Tried) -> Tried | None:
        if np.array_equal(y, near.y):
            return near
        outcomes = [v.stand_in.fit(y, own) for v, own in zip(self.victims, near.outcomes, strict=True)]
        return None if None in outcomes else self._judged(y, [outcome for outcome in outcomes if outcome])

    def _judged(self, y: np.ndarray, outcomes: Sequence[Outcome]) -> Tried:
        tried = Tried(y, outcomes, [v.harm(outcome) for v, outcome in zip(self.victims, outcomes, strict=True)])
        rows = np.flatnonzero(y != self.problem.y)
        self.harms[np.array([rows, y[rows]], np.int32).tobytes()] = tried.harm
        return tried

    def _labels(self, key: bytes) -> np.ndarray:
        y, (rows, labels) = self.problem.y.copy(), np.frombuffer(key, np.int32).reshape(2, -1)
        y[rows] = labels
        return y


def _unit(influences: np.ndarray) -> np.ndarray:
    influences = np.nan_to_num(influences / (np.abs(influences).max() + 1e-300))
    return influences / (np.linalg.norm(influences) + 1e-300)
