"""Ways to tamper with training rows.

An `Attacker` sets one class against another, and its budgets count rows of the positive and the negative class.
Among many classes, which are numbered from 0, each is set against its nearest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from flipbound.compare.stress.flips import optimised_flips
from flipbound.utils.matrices import Matrix, compact, dense
from flipbound.utils.scaling import centres_and_spreads

FAR = 1e6  # times the distance between the class means


@dataclass(frozen=True, eq=False)
class Tampering:
    """Each of ``rows`` becomes a copy of its donor, with ``values`` in the numeric columns; or else is relabelled."""

    rows: np.ndarray
    donors: np.ndarray | None = None
    values: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence[Tampering]) -> Tampering:
        """Join the parts of one attack, which touch separate rows."""
        by_field = zip(*((part.rows, part.donors, part.values) for part in parts), strict=True)
        return cls(*(np.concatenate(arrays) for arrays in by_field if arrays[0] is not None))


@dataclass(frozen=True, eq=False)
class Attacker:
    X: Matrix
    y: np.ndarray  # ±1, or 0 for the rows of any other class
    numeric: np.ndarray  # the columns that can take any value; categories and text are copied from other rows
    rng: np.random.Generator = field(default_factory=np.random.default_rng)

    def _choose(self, sign: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows of a class to tamper with. Return them and the rest, or the whole class if there is no rest."""
        rows = self.rng.permutation(np.flatnonzero(self.y == sign))
        return rows[:count], rows[count:] if count < len(rows) else rows

    def _numbers(self, rows: np.ndarray) -> np.ndarray:
        return dense(self.X[rows][:, self.numeric])

    def _mean(self, sign: int) -> np.ndarray:
        return ((self.y == sign) @ self.X)[self.numeric] / (self.y == sign).sum()

    def point(self, pos: int, neg: int) -> Tampering:
        """One positive row goes far along the line from the positive mean through the negative one."""
        far = self._mean(1) + FAR * (self._mean(-1) - self._mean(1))
        return Tampering(self._choose(1, 1)[0], self._choose(-1, 1)[0], far[None])

    def mean(self, pos: int, neg: int) -> Tampering:
        """One row of the smaller class moves so that the two means coincide. Convex losses then see no signal."""
        sign = 1 if (self.y > 0).sum() <= (self.y < 0).sum() else -1
        row = self._choose(sign, 1)[0]
        return Tampering(row, row, self._numbers(row) + (self.y == sign).sum() * (self._mean(-sign) - self._mean(sign)))

    def overlap(self, pos: int, neg: int) -> Tampering:
        """Rows land on untouched rows of the other class, each on its own as far as they go round."""
        (ours, our_rest), (theirs, their_rest) = self._choose(1, pos), self._choose(-1, neg)
        return Tampering(np.append(ours, theirs), np.append(np.resize(their_rest, pos), np.resize(our_rest, neg)))

    def beyond(self, pos: int, neg: int) -> Tampering:
        """Rows move as in `overlap`, then along the line between the means until they lie behind the other class."""
        moved, spread = self.overlap(pos, neg), centres_and_spreads(self.X[:, self.numeric])[1]
        assert moved.donors is not None
        toward = self._mean(1) - self._mean(-1)
        along = self.X[:, self.numeric] @ (toward / spread**2) / max(np.sum((toward / spread) ** 2), 1e-300)
        push = -self.y[moved.rows] * np.ptp(along) * self.rng.uniform(1, 3)
        return Tampering(moved.rows, moved.donors, self._numbers(moved.donors) + push[:, None] * toward)

    def flips(self, pos: int, neg: int) -> Tampering:
        """Random rows get the other label."""
        return Tampering(np.append(self._choose(1, pos)[0], self._choose(-1, neg)[0]))

    def applied(self, tampering: Tampering) -> tuple[Matrix, np.ndarray]:
        rows, source, y = tampering.rows, np.arange(len(self.y)), self.y.copy()
        if tampering.donors is None:
            y[rows] *= -1
            return self.X, y
        source[rows] = tampering.donors
        if tampering.values is None:
            return self.X[source], y
        new = dense(self.X[tampering.donors])
        new[:, self.numeric] = tampering.values
        source[rows] = len(y) + np.arange(len(rows))
        if isinstance(self.X, np.ndarray):
            return np.vstack([self.X, new])[source], y
        return compact(sparse.csr_array(sparse.vstack([self.X, sparse.csr_array(new)], "csr"))[source]), y


ATTACKS: dict[str, Callable[[Attacker, int, int], Tampering]] = {
    "point": Attacker.point,
    "mean": Attacker.mean,
    "overlap": Attacker.overlap,
    "beyond": Attacker.beyond,
    "flips": Attacker.flips,
}
ONE_ROW = ("point", "mean")  # these take no budget


OPTIMISED = "optimised"
ALL_ATTACKS = (*ATTACKS, OPTIMISED)
ON_LABELS = ("flips", OPTIMISED)


def tampered(
    X: Matrix, y: np.ndarray, numeric: np.ndarray, attack: str, budget: float, rng: np.random.Generator
) -> tuple[Tampering, Matrix, np.ndarray]:
    """Attack this share of each class. Return what was done, and the rows and classes that result."""
    counts, labels = (budget * np.bincount(y)).astype(int), y.copy()
    if attack == "none":
        return Tampering(np.arange(0)), X, y
    if attack == OPTIMISED:
        rows, new_labels = optimised_flips(X, y, counts, rng)
        labels[rows] = new_labels
        return Tampering(rows), X, labels
    done = []
    for positive, negative, budgets in _pairs(X, y, counts)[: 1 if attack in ONE_ROW else None]:
        attacker = Attacker(X, (y == positive).astype(np.int8) - (y == negative), numeric, rng)
        done.append(ATTACKS[attack](attacker, *budgets))
        if attack in ON_LABELS:
            labels[done[-1].rows] = positive + negative - y[done[-1].rows]
    tampering = Tampering.joined(done)
    return tampering, attacker.applied(tampering)[0], labels


def _pairs(X: Matrix, y: np.ndarray, counts: np.ndarray) -> list[tuple[int, int, tuple[int, int]]]:
    """List pairs of a positive and a negative class, with how many rows of each to tamper with."""
    if len(counts) == 2:
        return [(1, 0, (counts[1], counts[0]))]
    members = y == np.arange(len(counts))[:, None]
    distances = pairwise_distances(members / members.sum(axis=1, keepdims=True) @ X / centres_and_spreads(X)[1])
    np.fill_diagonal(distances, np.inf)
    return [(label, int(rival), (counts[label], 0)) for label, rival in enumerate(distances.argmin(axis=1))]
