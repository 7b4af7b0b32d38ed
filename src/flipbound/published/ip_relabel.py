"""IP-relabel (Yang, Xu and Yu, "Relabeling Minimal Training Subset to Flip a Prediction", 2024).

It ranks the rows by each flip's first-order effect on a logistic model's score, and takes the prefix that
should cross. It does not refit, so its set may fail.
"""

from dataclasses import dataclass

import numpy as np

from flipbound._audit.newton import ExactFit
from flipbound.evidence.audit.objective import Formulation, Objective
from flipbound.utils.matrices import Matrix, dense
from flipbound.utils.scaling import centres_and_spreads
from flipbound.utils.storage import by_content, rescaled


@dataclass(frozen=True, eq=False)
class Ranking:
    """IP-relabel's order of the training rows, for one target.

    Attributes
    ----------
    order : ndarray of int
        Positions in X of the rows whose flip helps, the most useful first.
    size : int or None
        How many of them should be enough; None if even all of them should not.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> (ranking,) = flipbound.ip_relabel(X, y, [[2]], "no")
    >>> ranking.flips.tolist()
    [0]
    """

    order: np.ndarray
    size: int | None

    @property
    def flips(self) -> np.ndarray | None:
        """The first ``size`` rows of the order, or None. No refit has confirmed them."""
        return None if self.size is None else self.order[: self.size]


class IPRelabel:
    """For ``LogisticRegression(C=C)`` on rows X of shape (m, d) and labels y of ±1."""

    def __init__(self, X: Matrix, y: np.ndarray, C: float = 1.0) -> None:
        # The intercept is free, so centring changes no score. Without it, a column far from 0 swamps the Hessian.
        self.centre = centres_and_spreads(X)[0]
        X = rescaled(by_content(X), self.centre)
        self.objective = Objective.of(Formulation("logistic", 1 / C, 0.0, 0.0), X, y > 0, np.ones(len(y)))
        self.fit = ExactFit.of(self.objective)

    def rank(self, target: Matrix, desired: int) -> Ranking:
        """The size is 0 if the model gives the target the class ``desired`` (±1) already."""
        objective, t = self.objective, desired * np.append(dense(target) - self.centre, 1.0)
        influences = -objective.y * (objective.X @ self.fit.direction(t, 1e-8))
        order = np.argsort(-influences, kind="stable")[: (influences > 0).sum()]
        crosses = t @ self.fit.hyperplane + np.append(0, influences[order].cumsum()) > 0
        return Ranking(order, int(crosses.argmax()) if crosses.any() else None)
