"""Numeric arrays to finite float64: widening without noise, refusals and the filling of gaps."""

from collections.abc import Callable, Sequence

import numpy as np

from flipbound.errors import InputError

POWERS = np.array([float(10**k) for k in range(23)])  # 10**22 is the last power of ten that float64 holds
EXACT_INTEGERS = 2**53
TOO_LONG = "has more digits than a 64-bit float holds. Subtract an offset, or leave the column out if it is an id."
INFINITE = "is not finite. Replace it with a number, or leave it missing to have it filled."


def checked(values: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
    """Check a vector and return it as floats, narrow ones kept narrow. ``place`` names an entry for a message."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        for i in np.flatnonzero(np.abs(values.astype(float)) >= EXACT_INTEGERS).tolist():
            if float(values[i]) != int(values[i]):
                raise InputError(f"{place(i)}: {values[i]} {TOO_LONG}")
    if not _is_narrow(values):
        values = values.astype(float, copy=False)
    for i in np.flatnonzero(np.isinf(values))[:1].tolist():
        raise InputError(f"{place(i)}: {values[i]} {INFINITE}")
    return values


def widen(sides: Sequence[np.ndarray], columns: Sequence[np.ndarray] = ()) -> Sequence[np.ndarray]:
    """Convert to float64 so that float32's 0.1 is 0.1, in columns whose first side's cells are all that short.

    The sides, training cells and any target cells, are one column unless ``columns`` gives each entry's column.
    A copy of a training cell among the targets gets that cell's value even if only one of the two sides is narrow.
    """
    narrow = next((side.dtype for side in sides if _is_narrow(side)), None)
    if narrow is None:
        return sides
    if len(sides) == 1:
        return widen([sides[0], sides[0][:0]])[:1]
    train, targets = sides
    wide, wide_targets = train.astype(float), targets.astype(float)
    ours, theirs = columns or (np.zeros(len(train), np.intp), np.zeros(len(targets), np.intp))
    largest = np.zeros(max(ours.max(initial=0), theirs.max(initial=0)) + 1)
    np.maximum.at(largest, ours, np.nan_to_num(np.abs(wide)))
    # A cell that is short at some number of places is short at more, so the most that fit decide.
    decimals = _round(wide, _scale(largest, narrow)[ours])
    with np.errstate(over="ignore"):
        short = np.ones(len(largest), bool)
        short[ours[(decimals.astype(train.dtype) != train) & ~np.isnan(train)]] = False
        short &= largest < _limit(narrow)
        own = _round(wide_targets, _scale(np.abs(wide_targets), narrow))
        round_trips = (own.astype(narrow) == targets) | (own.astype(targets.dtype) == targets)
    return np.where(short[ours], decimals, wide), np.where(short[theirs] & round_trips, own, wide_targets)


def lower_median(values: np.ndarray) -> float:
    """Return a median that is an actual value, so that short decimals stay short; NaN if there is none."""
    present = np.sort(values[~np.isnan(values)])
    return float(present[(len(present) - 1) // 2]) if len(present) else np.nan


def _is_narrow(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and values.itemsize < 8


def _limit(dtype: np.dtype) -> float:
    """Return the size below which neighbouring whole numbers stay apart, whatever power of ten divides them."""
    return 2.0 ** (np.finfo(dtype).nmant - 1)


def _scale(size: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the greatest power of ten that keeps a number of this size below the limit once rounded."""
    ceilings = (_limit(dtype) - 0.5) / POWERS[:0:-1]
    return POWERS[::-1][np.searchsorted(ceilings, size, side="right")]


def _round(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.rint(values * scale) / scale
