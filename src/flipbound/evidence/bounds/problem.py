"""The training rows and a target, and the exact numbers that their stored floats stand for."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from flipbound.utils.matrices import Matrix, dense

# Two decimals of at most 15 digits never round to the same double, and 10**22 is a double.
DIGITS, PLACES = 15, 22
POWERS = np.array([float(10**k) for k in range(PLACES + 1)])
DECADES = np.array([float(f"1e{k}") for k in range(DIGITS - PLACES, DIGITS)])


def _finest_scale(largest: np.ndarray) -> np.ndarray:
    """The greatest power of ten that keeps a number of this size within DIGITS digits."""
    return POWERS[np.maximum(PLACES - np.searchsorted(DECADES, largest, side="right"), 0)]


def _on_grid(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    whole = np.rint(values * scale)
    return (np.abs(whole) < POWERS[DIGITS]) & (whole / scale == values)


@dataclass(frozen=True, eq=False)
class Target:
    """A row of shape (d,) and the class, +1 or -1, that a hyperplane must give it."""

    x: np.ndarray
    sign: int


@dataclass(frozen=True, eq=False)
class Targets:
    """Rows of shape (n, d) and the class desired for each."""

    X: Matrix
    signs: np.ndarray

    def __len__(self) -> int:
        return len(self.signs)

    def __getitem__(self, i: int) -> Target:
        return Target(dense(self.X[i : i + 1])[0], int(self.signs[i]))

    def part(self, batch: range) -> "Targets":
        return Targets(self.X[batch.start : batch.stop], self.signs[batch.start : batch.stop])


@dataclass(frozen=True, eq=False)
class Problem:
    """Finite float64 training rows of shape (m, d) and their labels, +1 or -1."""

    X: Matrix
    y: np.ndarray

    @cached_property
    def largest(self) -> np.ndarray:
        """Each column's greatest absolute value."""
        return np.maximum(dense(self.X.max(axis=0)), -dense(self.X.min(axis=0))).ravel()

    @cached_property
    def decimal_scale(self) -> np.ndarray:
        """For a column of short decimals, a power of ten that makes its cells whole; otherwise 0."""
        scale = _finest_scale(self.largest)
        if isinstance(self.X, np.ndarray):
            short = [_on_grid(column, s).all() for column, s in zip(self.X.T, scale, strict=True)]
            return scale * np.array(short)
        scale[self.X.indices[~_on_grid(self.X.data, scale[self.X.indices])]] = 0
        return scale

    @cached_property
    def copies(self) -> np.ndarray:
        """How many rows each row speaks for: the first of a set of identical rows has all, the rest 0."""
        first: dict[tuple[int, bytes], int] = {}
        copies = np.zeros(len(self.y), np.int64)
        for i, label in enumerate(self.y.tolist()):
            copies[first.setdefault((label, self.row_bytes(i)), i)] += 1
        return copies

    def row_bytes(self, i: int) -> bytes:
        """Equal only for rows with equal features."""
        if isinstance(self.X, np.ndarray):
            return (self.X[i] + 0.0).tobytes()  # adding 0.0 turns -0.0 into 0.0
        cells = slice(*self.X.indptr[i : i + 2])
        return self.X.indices[cells].tobytes() + self.X.data[cells].tobytes()

    def exact(self, x: np.ndarray, columns: np.ndarray) -> list[Fraction]:
        """The exact values of cells ``x`` that stand in the given columns."""
        scale = _finest_scale(np.abs(x))
        short = (self.decimal_scale[columns] > 0) & _on_grid(x, scale)
        return [
            Fraction(round(value * s), int(s)) if is_short else Fraction(value)
            for value, s, is_short in zip(x.tolist(), scale.tolist(), short.tolist(), strict=True)
        ]
