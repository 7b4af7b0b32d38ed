"""A weighted vote, and the fewest changed votes that overturn it.

If a class's score is the sum of its rows' weights, and the weights ignore the labels, then each flip moves one class's
lead over another by a fixed amount. Sorting those amounts gives the exact number of flips (Rosenfeld, Winston,
Ravikumar and Kolter, 2020, use the same linearity). The weights are whole numbers, so nothing here is rounded, and a
tie is a true tie: it goes to the earlier class. See "Votes" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flipbound.errors import VerificationError

ABSTAINS = -1
MOST_KEEPERS = 500  # that are taken together: a weight times one more than this still fits in int64
CAP_BITS = 15
BLOCK_CELLS = 1 << 22  # products of targets and rows that are held at once


def exact_bits(n_rows: int, n_features: int) -> int:
    """Count the bits that features may have, for doubles to hold their products and int64 the sums of those."""
    return (min(53, 60 - n_rows.bit_length()) - n_features.bit_length()) // 2


def require_exact(rows: np.ndarray, shape: tuple[int, ...]) -> None:
    if not (np.abs(rows) <= 2.0 ** exact_bits(*shape)).all() or (rows != np.rint(rows)).any():
        raise VerificationError("a vote's features must be whole numbers that are small enough to add up exactly")


def products(targets: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each target's products with all rows. They are exact, so its block's other targets cannot alter them."""
    size = max(1, BLOCK_CELLS // len(rows))
    for start in range(0, len(targets), size):
        yield from targets[start : start + size] @ rows.T


def greatest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the ``count`` greatest values, and of all that tie with them."""
    return np.flatnonzero(values >= np.partition(values, -count)[-count])


@dataclass(frozen=True)
class VoteRule:
    """How a row's product with the target becomes its weight. By default the product is the weight."""

    nearest: int | None = None  # the rows with this many greatest products weigh 1, and the others 0
    clip: float | None = None  # the quantile of the weights' sizes that none may exceed
    prior: tuple[float, ...] | None = None  # each class's score is less this share of the total weight
    by_parts: bool = False  # the voters are parts of the rows, and a target's features are their votes
    cap: float | None = None  # no weight's size may exceed this multiple of Σ weight² / Σ |weight|
    fewest_classes: int | None = None  # a fit to fewer classes than this has other weights

    def __post_init__(self) -> None:
        if self.prior is not None:
            object.__setattr__(self, "prior", tuple(self.prior))  # JSON gives a list
        are_counts = all(n is None or (type(n) is int and n > 0) for n in (self.nearest, self.fewest_classes))
        are_shares = all(0 <= share <= 1 for share in (self.clip or 0, *(self.prior or ())))
        if not (are_counts and are_shares and (self.cap is None or 0 < self.cap < 1e9)):
            raise ValueError("a vote's rule needs a positive count and cap, and shares from 0 to 1")

    @property
    def is_linear(self) -> bool:
        """Whether each product is a weight as it stands."""
        return self.nearest is None and self.clip is None and self.cap is None

    def most_changes(self, emptying: Iterable[int], n_classes: int, disjoint: bool) -> float:
        """Return the most changes after which a refit is sure to have these weights.

        ``emptying`` has the changes that it takes to empty each class that can be emptied. Unless they are
        ``disjoint``, the same changes may empty several.
        """
        if self.fewest_classes is None:
            return math.inf
        too_many = max(n_classes - self.fewest_classes + 1, 1)
        cheapest = sorted(emptying)[:too_many]
        return math.inf if len(cheapest) < too_many else (sum(cheapest) if disjoint else cheapest[-1]) - 1

    def weighed(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that vote, and their weights."""
        if self.nearest is not None:
            rows = greatest(products, min(self.nearest, len(products)))
            return rows, np.ones(len(rows), np.int64)
        weights = products.astype(np.int64)
        if not self.is_linear:
            largest = max(self._largest(np.abs(weights)), 1)
            weights.clip(-largest, largest, out=weights)
            # The total must stay positive. A class that flips have emptied, and that a refit lacks, then never wins.
            weights += max(0, -weights.sum() // len(weights) + 1)
        return np.arange(len(weights)), weights

    def _largest(self, sizes: np.ndarray) -> int:
        if self.cap is None:
            place = int((self.clip or 0) * (len(sizes) - 1))
            return int(np.partition(sizes, place)[place])
        # Sizes cut to a few bits have squares that add up exactly, and so alike on every machine.
        top = int(sizes.max())
        shift = max(top.bit_length() - CAP_BITS, 0)
        coarse = sizes >> shift
        return min(int(self.cap * int(coarse @ coarse) / max(int(coarse.sum()), 1) * 2**shift), top)

    def scores(self, sums: np.ndarray) -> np.ndarray:
        """Compute the scores from the weight that each class has, along the last axis."""
        if self.prior is None:
            return sums
        return sums - np.rint(sums.sum(axis=-1, keepdims=True) * np.array(self.prior)).astype(np.int64)

    def tally(self, products: np.ndarray, y: np.ndarray, n_classes: int, editable: np.ndarray | None = None) -> Tally:
        rows, weights = self.weighed(products)
        sums, votes = np.zeros(n_classes, np.int64), y[rows]
        np.add.at(sums, votes, weights)
        tally = Tally(self.scores(sums), rows, weights, votes)
        return tally if editable is None else tally.among(editable[rows])


@dataclass(frozen=True, eq=False)
class Tally:
    """One target's scores, and the voters that an attacker may turn."""

    scores: np.ndarray
    voters: np.ndarray
    weights: np.ndarray
    votes: np.ndarray  # a class for each voter, or ABSTAINS
    sources: np.ndarray | None = None  # each voter's, if all the voters of a source are turned as one

    @classmethod
    def of_parts(cls, votes: np.ndarray, n_classes: int) -> Tally:
        scores = np.bincount(votes[votes != ABSTAINS], minlength=n_classes)
        return cls(scores, np.arange(len(votes)), np.ones(len(votes), np.int64), votes)

    def among(self, kept: np.ndarray) -> Tally:
        sources = None if self.sources is None else self.sources[kept]
        return Tally(self.scores, self.voters[kept], self.weights[kept], self.votes[kept], sources)

    def by_source(self, gains: np.ndarray) -> np.ndarray:
        """Sum the voters' gains, which are never negative, for each source if there are any."""
        if self.sources is None:
            return gains
        sums = np.zeros(self.sources.max(initial=-1) + 1, gains.dtype)
        np.add.at(sums, self.sources, gains)
        return sums

    def _best_sums(self, gains: np.ndarray) -> np.ndarray:
        return np.sort(self.by_source(gains))[::-1].cumsum()

    @cached_property
    def winner(self) -> int:
        return int(self.scores.argmax())

    def deficit(self, challenger: int, keeper: int) -> int:
        """Return how much the challenger must gain on the keeper to beat it."""
        return int(self.scores[keeper] - self.scores[challenger]) + (challenger > keeper)

    def gains(self, challenger: int, keeper: int) -> np.ndarray:
        """Return the gain from turning each voter: to the challenger if its weight is positive, else to the keeper."""
        sides = (self.votes == challenger).view(np.int8) - (self.votes == keeper).view(np.int8)
        return np.abs(self.weights) - sides * self.weights

    def fewest(self, challenger: int, keeper: int) -> float:
        """Count the voters that must be turned before the challenger beats the keeper; infinite if all are too few."""
        return _fewest(self._best_sums(self.gains(challenger, keeper)), self.deficit(challenger, keeper))

    def closest(self, challengers: Iterable[int] | None = None) -> tuple[float, int]:
        """Return the fewest turns with which a challenger, by default any class, beats the winner; and which one."""
        winner = self.winner
        others = set(range(len(self.scores)) if challengers is None else challengers) - {winner}
        first, *later = sorted(others, key=lambda challenger: self.deficit(challenger, winner))
        best = self.fewest(first, winner), first
        for challenger in later:
            if _fewest(self._most_for_any, self.deficit(challenger, winner)) >= best[0]:
                break
            best = min(best, (self.fewest(challenger, winner), challenger))
        return best

    def lower_bound(self, challengers: Sequence[int]) -> float:
        """Bound from below the turned voters that make a challenger win. It is exact if all other classes challenge."""
        if len(challengers) == len(self.scores) - 1 and self.winner not in challengers:
            return self.closest()[0]
        return min(self._fewest_to_win(challenger) for challenger in challengers)

    def _fewest_to_win(self, challenger: int) -> float:
        """Bound the turns that a challenger needs to beat each class ahead of it, and the sums of the leading few."""
        deficits = {keeper: self.deficit(challenger, keeper) for keeper in range(len(self.scores))}
        ahead = sorted((keeper for keeper in deficits if deficits[keeper] > 0), key=lambda keeper: -deficits[keeper])
        groups = [ahead[:size] for size in range(2, min(len(ahead), MOST_KEEPERS) + 1)]
        singly = (self.fewest(challenger, keeper) for keeper in ahead)
        return max([0, *singly, *(self._fewest_against(challenger, keepers) for keepers in groups)])

    def _fewest_against(self, challenger: int, keepers: Sequence[int]) -> float:
        """Count as `fewest` does, for the sum of the challenger's leads over several keepers."""
        worth = np.zeros(len(self.scores) + 1, np.int64)  # of a vote for each class; the last is for ABSTAINS
        worth[challenger], worth[keepers] = len(keepers), -1
        gains = self.weights * (np.where(self.weights > 0, len(keepers), -1) - worth[self.votes])
        if gains.sum(dtype=float) > 2**62:
            gains = gains.astype(object)  # Python's integers, which do not overflow
        return _fewest(self._best_sums(gains), sum(self.deficit(challenger, keeper) for keeper in keepers))

    @cached_property
    def _most_for_any(self) -> np.ndarray:
        """A bound on any challenger's gains on the winner, as if it owned each negative weight outside the winner."""
        doubled = np.where(self.votes == self.winner, self.weights, -self.weights.clip(max=0))
        return self._best_sums(np.abs(self.weights) + doubled)


def _fewest(best_sums: np.ndarray, deficit: int) -> float:
    if deficit <= 0:
        return 0
    short = int(np.searchsorted(best_sums, deficit))
    return short + 1 if short < len(best_sums) else math.inf
