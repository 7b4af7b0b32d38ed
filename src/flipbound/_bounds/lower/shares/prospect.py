"""What a share certificate can be expected to prove, and which rows would only spoil it.

Both are judged from a witness's errors, at next to no cost. See docs/reference/methods.md, "`bounds`: shares".
"""

import math

import numpy as np

PER_ERROR = 1.3  # times errors / √rank: the bound on many Gaussian rows, of which a tenth are wrong
PER_DIMENSION = 0.8  # for the errors that a witness saves by overfitting, which shares still count
GROWTH = 1.1  # of the bound that is aimed for


def prospect(errors: int, rank: int) -> float:
    """About what shares will prove on rows without rare categories, of which a good hyperplane gets so many wrong."""
    overfitted = min(rank, 3 * errors)  # a witness with next to no errors may have had none to save
    return min((PER_ERROR * errors + PER_DIMENSION * overfitted) / math.sqrt(rank), errors)


def commonplace(x: np.ndarray, y: np.ndarray, wrong: np.ndarray, rank: int) -> tuple[np.ndarray, float]:
    """Marks the rows to keep when those with rare values are left out, and gives the prospect that they have.

    If most rows have one value in a column, the hyperplane through that value leaves the whole deficit to the others,
    and no bound can exceed its errors among them. Leaving them out lifts that ceiling and lowers the prospect, so it
    goes on until the two meet.
    """
    signs = np.sign(x - np.partition(x, len(x) // 2, axis=0)[len(x) // 2]).astype(np.int8) * y[:, None]
    signs = signs[:, 2 * np.count_nonzero(signs, axis=0) < len(x)]
    best = kept = np.ones(len(x), bool)
    reached, aim = 0.0, 1.0
    while True:
        errors = np.minimum((signs[kept] > 0).sum(axis=0), (signs[kept] < 0).sum(axis=0))
        rare = kept & signs[:, errors < aim].any(axis=1)
        if rare.any():
            kept = kept & ~rare
            continue
        hope = min(prospect(int(wrong[kept].sum()), rank), errors[signs[kept].any(axis=0)].min(initial=len(x)))
        if hope <= reached:
            return best, reached
        best, reached, aim = kept, hope, GROWTH * hope + 1
