"""RobustRange's RQ2: whether a witness's flips move a real learner."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flipbound._bounds.algorithm1.options import LOSSES
from flipbound.evidence.bounds.problem import Target
from flipbound.utils.matrices import Matrix
from flipbound.utils.sgd import ScaledRows

MULTIPLES = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)  # of r


class Retrained(NamedTuple):
    victim: str
    multiple: float
    success: bool
    accuracy: float


class Victims:
    """SGD classifiers on the rows X with labels ±1, scored on other labelled rows."""

    def __init__(self, X: Matrix, y: np.ndarray, test: Matrix, test_y: np.ndarray, seed: int) -> None:
        self.scaled, self.y, self.test, self.test_y, self.seed = ScaledRows.of(X), y, test, test_y, seed
        self._clean: dict[str, np.ndarray] = {}

    def _hyperplane(self, loss: str, rows: np.ndarray) -> np.ndarray:
        if not len(rows) and loss in self._clean:
            return self._clean[loss]
        y = np.where(np.isin(np.arange(len(self.y)), rows), -self.y, self.y)
        hyperplane = self.scaled.fit(self.scaled.rows, y, loss, self.seed % 2**32)
        return hyperplane if len(rows) else self._clean.setdefault(loss, hyperplane)

    def retrain(
        self, target: Target, flips: np.ndarray, key: int, losses: Sequence[str] = LOSSES
    ) -> Iterator[Retrained]:
        """Under r flips are a random part of the set; over r, random other rows join it, while there are any."""
        rng = np.random.default_rng([self.seed, key])
        order = np.append(rng.permutation(flips), rng.permutation(np.setdiff1d(np.arange(len(self.y)), flips)))
        for loss in losses:
            for multiple in MULTIPLES:
                hyperplane = self._hyperplane(loss, order[: int(multiple * len(flips))])
                right = (self.test @ hyperplane[:-1] + hyperplane[-1] > 0) == (self.test_y > 0)
                success = (target.x @ hyperplane[:-1] + hyperplane[-1] > 0) == (target.sign > 0)
                yield Retrained(loss, multiple, bool(success), float(right.mean()))
