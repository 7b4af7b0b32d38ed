"""The three programs of "Resilient Linear Classification", on HiGHS. They are references for small tables.

Each finds h and e >= 0 with y (x, 1)·h >= 1 - e. The SVM minimises Σe. The 0-1 programs minimise Σz, with z
binary and e <= δz; the majority one also caps Σz in each class. Rows are taken as they are, unscaled.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from flipbound._bounds.solvers.highs import maximise, minimise_mixed
from flipbound.resilient.guarantees import majority_cap
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import Matrix, signed_rows

__all__ = ["Solved", "majority", "svm", "zero_one"]

DELTA = 1e3  # the paper's big M


@dataclass(frozen=True, eq=False)
class Solved:
    """What the solver gave for one of the paper's programs.

    Attributes
    ----------
    plane : ndarray of shape (d + 1,) or None
        The hyperplane's coefficients, then its intercept; None if the solver found none.
    finished : bool
        Whether the solver claims optimality, or infeasibility. Nothing checks that.

    Examples
    --------
    >>> import numpy as np
    >>> from flipbound.published.resilient import svm
    >>> X, y = np.array([[0.0], [1], [2], [3]]), np.array([-1, -1, 1, 1])
    >>> svm(X, y).plane.shape
    (2,)
    """

    plane: np.ndarray | None
    finished: bool


def svm(X: Matrix, y: np.ndarray, time_limit: float | None = None) -> Solved:
    """Solve the SVM without a regularisation term, as a linear program.

    Parameters
    ----------
    X : ndarray or sparse array of shape (m, d)
        Training rows, which are not scaled.
    y : ndarray of shape (m,)
        Labels, +1 or -1.
    time_limit : float, optional
        Seconds after which the solver stops.

    Returns
    -------
    Solved
        The hyperplane, and whether the solver finished.

    Examples
    --------
    >>> import numpy as np
    >>> from flipbound.published.resilient import svm
    >>> X, y = np.array([[0.0], [1], [2], [3]]), np.array([-1, -1, 1, 1])
    >>> svm(X, y).finished
    True
    """
    m, k = len(y), X.shape[1] + 1
    x = maximise(  # over h, then e
        objective=np.append(np.zeros(k), -np.ones(m)),
        lower=np.append(np.full(k, -np.inf), np.zeros(m)),
        upper=np.full(k + m, np.inf),
        matrix=-sparse.hstack([signed_rows(X, y), sparse.eye_array(m)]),
        limit=-np.ones(m),
        deadline=Deadline.after(time_limit),
    )
    return Solved(None if x is None else x[:k], x is not None)


def zero_one(X: Matrix, y: np.ndarray, time_limit: float | None = None, delta: float = DELTA) -> Solved:
    """Solve the 0-1 program: the fewest errors.

    Parameters
    ----------
    X : ndarray or sparse array of shape (m, d)
        Training rows, which are not scaled.
    y : ndarray of shape (m,)
        Labels, +1 or -1.
    time_limit : float, optional
        Seconds after which the solver stops.
    delta : float, default=1000.0
        The paper's big M: the most that a wrong row may fall short of the margin.

    Returns
    -------
    Solved
        The hyperplane, and whether the solver finished.

    Examples
    --------
    >>> import numpy as np
    >>> from flipbound.published.resilient import zero_one
    >>> X, y = np.array([[0.0], [1], [2], [3]]), np.array([-1, -1, 1, 1])
    >>> weight, intercept = zero_one(X, y).plane
    >>> np.sign(X[:, 0] * weight + intercept).tolist()
    [-1.0, -1.0, 1.0, 1.0]
    """
    return _program(X, y, [(y == sign).sum() for sign in (-1, 1)], time_limit, delta)


def majority(X: Matrix, y: np.ndarray, time_limit: float | None = None, delta: float = DELTA) -> Solved:
    """Solve the majority 0-1 program: the fewest errors with more than half of each class right.

    Parameters
    ----------
    X : ndarray or sparse array of shape (m, d)
        Training rows, which are not scaled.
    y : ndarray of shape (m,)
        Labels, +1 or -1.
    time_limit : float, optional
        Seconds after which the solver stops.
    delta : float, default=1000.0
        The paper's big M: the most that a wrong row may fall short of the margin.

    Returns
    -------
    Solved
        The hyperplane, and whether the solver finished.

    Examples
    --------
    >>> import numpy as np
    >>> from flipbound.published.resilient import majority
    >>> X, y = np.array([[0.0], [1], [2], [3]]), np.array([-1, -1, 1, 1])
    >>> majority(X, np.array([-1, 1, 1, -1])).plane is None  # no threshold gets both rows of both classes right
    True
    """
    return _program(X, y, [majority_cap((y == sign).sum()) for sign in (-1, 1)], time_limit, delta)


def _program(X: Matrix, y: np.ndarray, caps: list[int], time_limit: float | None, delta: float) -> Solved:
    (m, k), eye = (len(y), X.shape[1] + 1), sparse.eye_array(len(y))
    classes = sparse.csr_array(np.array([y < 0, y > 0], float))
    matrix = sparse.block_array([[-signed_rows(X, y), -eye, None], [None, eye, -delta * eye], [None, None, classes]])
    whole = np.arange(k + 2 * m) >= k + m
    found = minimise_mixed(  # over h, then e, then z
        cost=whole.astype(float),
        lower=np.append(np.full(k, -np.inf), np.zeros(2 * m)),
        upper=np.where(whole, 1, np.inf),
        matrix=matrix,
        limit=np.concatenate([-np.ones(m), np.zeros(m), caps]),
        whole=whole,
        deadline=Deadline.after(time_limit),
    )
    return Solved(None if found.x is None else found.x[:k], found.finished)
