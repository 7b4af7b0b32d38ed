"""Choose the rows and columns that a share certificate is made on.

What it can prove, and which rows would only spoil it, are judged from a witness's errors, at next to no cost. The
checker needs rows that span every direction, so it is also told which columns follow exactly from earlier ones, as the
last level of a one-hot category does. See docs/reference/methods.md, "`bounds`: shares".
"""

import math
from fractions import Fraction

import numpy as np

from flipbound.utils.matrices import unit

PER_ERROR = 1.3  # times errors / √rank: the bound on many Gaussian rows, of which a tenth are wrong
PER_DIMENSION = 0.8  # for the errors that a witness saves by overfitting, which shares still count
GROWTH = 1.1  # of the bound that is aimed for


def prospect(errors: int, rank: int) -> float:
    """Estimate what shares will prove on rows without rare categories, from the errors of a good hyperplane."""
    overfitted = min(rank, 3 * errors)  # a witness with next to no errors may have had none to save
    return min((PER_ERROR * errors + PER_DIMENSION * overfitted) / math.sqrt(rank), errors)


def commonplace(x: np.ndarray, y: np.ndarray, wrong: np.ndarray, rank: int) -> tuple[np.ndarray, float]:
    """Mark the rows to keep when those with rare values are left out, and give the prospect that they have.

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


DEPENDENT = 1e-12  # a unit column that is this near to the span of the earlier ones
LARGEST_DENOMINATOR = 1000


def find_relations(x: np.ndarray) -> np.ndarray:
    """Find hyperplanes with small whole coefficients that seem to hold every row. The checker has the last word."""
    n, d = x.shape
    columns = np.append(d, np.flatnonzero((x != x[0]).any(axis=0)))  # the intercept comes first
    cells = np.column_stack([x, np.ones(n)])[:, columns]
    sizes = np.abs(cells).max(axis=0)
    factor = np.asarray(np.linalg.qr(cells / sizes, mode="r"))
    dependent = np.ones(len(columns), bool)
    dependent[: len(factor)] = np.abs(unit(factor.T).diagonal()) < DEPENDENT
    relations = np.zeros((dependent.sum(), d + 1))
    if dependent.any():
        solutions = np.linalg.lstsq(factor[:, ~dependent], factor[:, dependent], rcond=None)[0]
        for relation, solution, j in zip(relations, solutions.T, np.flatnonzero(dependent), strict=True):
            values = np.nan_to_num(solution * sizes[j] / sizes[~dependent])
            ratios = [Fraction(value).limit_denominator(LARGEST_DENOMINATOR) for value in values.tolist()]
            scale = min(math.lcm(*(ratio.denominator for ratio in ratios)), LARGEST_DENOMINATOR**2)
            relation[columns[~dependent]] = np.rint(values * scale)
            relation[columns[j]] = -scale
    return relations
