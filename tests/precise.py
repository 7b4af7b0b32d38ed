"""Arrays of 400-bit numbers, against which the rounding of doubles shows. Their exponents have no limit."""

import flint
import numpy as np
from scipy import sparse

flint.ctx.prec = 400


def precise(values):
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    return np.frompyfunc(flint.arb, 1, 1)(values.astype(object))


def middle(values):
    """Without flint's error bars, which would leave a comparison of equal numbers undecided."""
    return np.frompyfunc(lambda value: flint.arb(value).mid(), 1, 1)(values)


def rounded(values):
    return np.asarray(values).astype(float)


def at_most(values, bounds):
    """A NaN fails."""
    return bool(np.all(middle(values) <= middle(bounds)))


def neighbours(value):
    """The greatest double that is not above the value, and the least that is not below it."""
    near = float(value)
    under = near if at_most(near, value) else np.nextafter(near, -np.inf)
    return under, near if at_most(value, near) else np.nextafter(near, np.inf)


def length(vectors):
    return np.sqrt(middle((vectors * vectors).sum(axis=-1)))


def inverse(matrix):
    return middle(np.array(flint.arb_mat(middle(matrix).tolist()).inv().tolist()))


def lossy(n):
    """A 1, and then numbers that are each lost if they are added to it one by one, as a sparse product does."""
    return np.append(1.0, np.full(n - 1, 1e-16))
