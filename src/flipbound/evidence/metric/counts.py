"""The metrics, as weighted counts of decisions. They are fractions, so a figure is the same on every machine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import permutations
from typing import Literal

import numpy as np

MetricName = Literal["accuracy", "balanced_accuracy", "changed", "positive_rate", "rate_gap", "auc"]
Direction = Literal["down", "up"]
NEEDS_LABELS = ("accuracy", "balanced_accuracy", "auc")
ANY_CLASS, HARMLESS = -1, -2  # in place of the class that a target must not get


@dataclass(frozen=True, eq=False)
class Count:
    """``base``, plus its stratum's weight for each target that gets its ``wanted`` class."""

    wanted: np.ndarray
    strata: np.ndarray  # numbered from 0, with -1 for a target that is in none
    weights: tuple[Fraction, ...]
    base: int = 0

    def total(self, marked: np.ndarray, signed: bool = True) -> Fraction:
        """Add up the weights of the marked targets, or their absolute values."""
        sizes = np.bincount(self.strata[marked] + 1, minlength=len(self.weights) + 1)[1:].tolist()
        pairs = zip(sizes, self.weights, strict=True)
        return sum((size * (weight if signed else abs(weight)) for size, weight in pairs if weight), Fraction())

    def at(self, decisions: np.ndarray) -> Fraction:
        return self.base + self.total(decisions == self.wanted)

    @property
    def unit(self) -> Fraction:
        """The most that one decision counts for."""
        return max(map(abs, self.weights))

    @property
    def each(self) -> np.ndarray:
        """Each target's weight, in units."""
        return np.array([*(float(weight / self.unit) for weight in self.weights), 0])[self.strata]

    def stakes(self, decisions: np.ndarray, sign: int) -> np.ndarray:
        """Return how many units each target can move the count in this direction, if its decision changes."""
        return (np.where(decisions == self.wanted, -sign, sign) * self.each).clip(0)


@dataclass(frozen=True, eq=False)
class ModelMetric:
    """A figure of the model's decisions on all targets, and the way that an attacker wants to move it.

    The AUC is not a count of decisions, so it has only a name, a direction and labels.
    """

    name: MetricName
    direction: Direction
    clean: np.ndarray  # the decisions that "changed" is counted from
    positive: int
    labels: np.ndarray | None  # with -1 for one that is not known
    groups: np.ndarray | None  # likewise

    @property
    def sign(self) -> int:
        return 1 if self.direction == "up" else -1

    def least_harmed(self, figures: Iterable[float]) -> float:
        return min(figures, key=lambda figure: self.sign * figure)

    def among(self, targets: np.ndarray) -> ModelMetric:
        labels, groups = (None if part is None else part[targets] for part in (self.labels, self.groups))
        return replace(self, clean=self.clean[targets], labels=labels, groups=groups)

    def figure(self, decisions: np.ndarray) -> Fraction:
        return self.count(decisions).at(decisions)

    def count(self, decisions: np.ndarray) -> Count:
        """Return the count that gives the figure for these decisions. Only a gap's depends on them."""
        if self.name != "rate_gap":
            return self._only_count
        rates = self.rates(decisions)
        order = sorted(rates, key=rates.__getitem__)
        return self._gap(order[-1], order[0])

    def bounding(self, decisions: np.ndarray) -> Iterator[Count]:
        """Yield counts whose greatest limit is one for the figure. A gap is the greatest difference of two rates."""
        if self.name == "rate_gap" and self.direction == "up":
            yield from (self._gap(high, low) for high, low in permutations(self._group_sizes, 2))
        else:
            yield self.count(decisions)

    def rivals(self, decisions: np.ndarray) -> np.ndarray:
        """Name the class that each target must not get; or ANY_CLASS but its own; or HARMLESS if it may get any."""
        at_stake = np.zeros(len(decisions), bool)
        for count in self.bounding(decisions):
            at_stake |= count.stakes(decisions, self.sign) > 0
        wanted = self.count(decisions).wanted
        return np.where(at_stake, np.where(decisions == wanted, ANY_CLASS, wanted), HARMLESS)

    def rates(self, decisions: np.ndarray) -> dict[int, Fraction]:
        """Return the share of each group that gets the positive class."""
        assert self.groups is not None
        positives = np.bincount(self.groups + 1, decisions == self.positive)[1:]
        return {group: Fraction(int(positives[group]), size) for group, size in self._group_sizes.items()}

    @cached_property
    def _group_sizes(self) -> dict[int, int]:
        assert self.groups is not None
        return _sizes(self.groups)

    def _gap(self, high: int, low: int) -> Count:
        assert self.groups is not None
        strata = np.select([self.groups == high, self.groups == low], [0, 1], -1)
        weights = Fraction(1, self._group_sizes[high]), Fraction(-1, self._group_sizes[low])
        return Count(np.full(len(strata), self.positive), strata, weights)

    @cached_property
    def _only_count(self) -> Count:
        n, everyone = len(self.clean), np.zeros(len(self.clean), np.int64)
        if self.name == "changed":
            return Count(self.clean, everyone, (Fraction(-1, n),), base=1)
        if self.name == "positive_rate":
            return Count(everyone + self.positive, everyone, (Fraction(1, n),))
        assert self.labels is not None
        strata = self.labels.clip(max=0) if self.name == "accuracy" else self.labels
        sizes = _sizes(strata)
        weights = (Fraction(1, len(sizes) * sizes[s]) if s in sizes else Fraction() for s in range(max(sizes) + 1))
        return Count(self.labels, strata, tuple(weights))


def _sizes(strata: np.ndarray) -> dict[int, int]:
    """Count the targets in each stratum that has any."""
    return {stratum: size for stratum, size in enumerate(np.bincount(strata + 1)[1:].tolist()) if size}
