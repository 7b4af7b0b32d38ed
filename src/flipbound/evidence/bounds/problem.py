"""The training rows and a target, and the exact numbers that their stored doubles stand for.

A double stands for its binary value, except in a decimal column, where 0.1 means one tenth. Otherwise rows
that lie on one line in the user's file would miss it by a rounding error. See docs/reference/evidence.md, "Numbers" and
"Identical rows".
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from flipbound.utils.matrices import Matrix, dense, largest_cells

# A short decimal is n / 10**k with |n| < 10**DIGITS and k <= PLACES.
# Two decimals of at most 15 digits never round to the same double, and 10**22 is a double.
DIGITS, PLACES = 15, 22
POWERS_OF_TEN = np.array([float(10**k) for k in range(PLACES + 1)])
# The sizes from which a number has room for one decimal place fewer.
DECADES = np.array([float(f"1e{k}") for k in range(DIGITS - PLACES, DIGITS)])


def _finest_scale(largest: np.ndarray) -> np.ndarray:
    """The greatest power of ten that keeps a number of this size within DIGITS digits."""
    places = PLACES - np.searchsorted(DECADES, largest, side="right")
    return POWERS_OF_TEN[np.maximum(places, 0)]


def _is_short_decimal(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Whether each value is the double nearest to n / scale, for a whole n of at most DIGITS digits."""
    whole = np.rint(values * scale)
    return (np.abs(whole) < POWERS_OF_TEN[DIGITS]) & (whole / scale == values)


@dataclass(frozen=True, eq=False)
class Target:
    """A row x of shape (d,) and its desired class, +1 or -1. The docs' t is sign·(x, 1)."""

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
        return largest_cells(self.X)

    @cached_property
    def decimal_scale(self) -> np.ndarray:
        """For each decimal column, a power of ten that makes its cells whole; 0 for the others."""
        scale = _finest_scale(self.largest)
        if isinstance(self.X, np.ndarray):
            short = [_is_short_decimal(column, s).all() for column, s in zip(self.X.T, scale, strict=True)]
            return scale * np.array(short)
        scale[self.X.indices[~_is_short_decimal(self.X.data, scale[self.X.indices])]] = 0
        return scale

    @cached_property
    def capacity(self) -> np.ndarray:
        """The first of a set of identical rows has their number, and the others have 0."""
        first: dict[tuple[int, bytes], int] = {}
        capacity = np.zeros(len(self.y), np.int64)
        for i, label in enumerate(self.y.tolist()):
            capacity[first.setdefault((label, self.row_bytes(i)), i)] += 1
        return capacity

    def row_bytes(self, i: int) -> bytes:
        """Equal only for rows with equal features."""
        if isinstance(self.X, np.ndarray):
            return (self.X[i] + 0.0).tobytes()  # adding 0.0 turns -0.0 into 0.0
        cells = slice(*self.X.indptr[i : i + 2])
        return self.X.indices[cells].tobytes() + self.X.data[cells].tobytes()

    def exact_values(self, x: np.ndarray, columns: np.ndarray) -> list[Fraction]:
        """The exact values of cells ``x`` that stand in the given columns."""
        scale = _finest_scale(np.abs(x))
        short = (self.decimal_scale[columns] > 0) & _is_short_decimal(x, scale)
        return [
            Fraction(round(value * s), int(s)) if is_short else Fraction(value)
            for value, s, is_short in zip(x.tolist(), scale.tolist(), short.tolist(), strict=True)
        ]
