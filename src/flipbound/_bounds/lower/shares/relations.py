"""Columns that follow exactly from earlier ones, as the last level of a one-hot category does.

The checker needs rows that span every direction, so it must be told which columns to leave out, and why.
"""

import math
from fractions import Fraction

import numpy as np

from flipbound.utils.matrices import unit

DEPENDENT = 1e-12  # a unit column that is this near to the span of the earlier ones
LARGEST_DENOMINATOR = 1000


def find_relations(x: np.ndarray) -> np.ndarray:
    """Hyperplanes with small whole coefficients that seem to hold every row. The checker decides whether they do."""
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
