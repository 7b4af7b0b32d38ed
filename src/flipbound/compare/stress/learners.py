"""The learners that `stress` compares: ours, two convex ones, and a convex one behind each defence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from flipbound.certified.classifier import CertifiedClassifier
from flipbound.certified.linear_parts import partitioned_logistic
from flipbound.resilient import NEIGHBOURS, THRESHOLD
from flipbound.resilient.estimators import MajorityClassifier, ZeroOneClassifier
from flipbound.resilient.sanitize import opposition, outvoted
from flipbound.utils.matrices import Matrix, dense
from flipbound.utils.storage import mostly_filled, rescaled


@dataclass(frozen=True, eq=False)
class Learners:
    """Each method fits tampered rows, with classes from 0.

    The clean rows give only the scale and the range, which a designer knows.
    """

    clean: Matrix
    numeric: np.ndarray
    effort: str
    seed: int

    def majority(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        return MajorityClassifier(self.effort, random_state=self.seed).fit(X, y)

    def zero_one(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        return ZeroOneClassifier(self.effort, random_state=self.seed).fit(X, y)

    def certified(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        return CertifiedClassifier().fit(X, y)

    def neighbours(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        return CertifiedClassifier("neighbours").fit(X, y)

    def partitions(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        return partitioned_logistic(X).fit(X, y)

    def _convex(self, model: BaseEstimator, X: Matrix, y: np.ndarray) -> BaseEstimator:
        scaler, unit = StandardScaler(with_mean=False).fit(self.clean), np.ones(X.shape[1])
        unit[self.numeric] = scaler.scale_[self.numeric]
        scaling = partial(rescaled, centre=scaler.mean_ * mostly_filled(self.clean), unit=unit)
        return make_pipeline(FunctionTransformer(scaling), model).fit(X, y)

    def logistic(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        return self._convex(LogisticRegression(max_iter=1000), X, y)

    def svm(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        return self._convex(LinearSVC(dual=False), X, y)

    def sanitized(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        labels = y.copy()
        labels[outvoted(opposition(X, 2 * y - 1, min(NEIGHBOURS, len(y) - 1), self.numeric), THRESHOLD)] ^= 1
        return self.logistic(X, labels) if np.ptp(labels) else DummyClassifier().fit(X, labels)

    def clipped(self, X: Matrix, y: np.ndarray) -> BaseEstimator:
        lower, upper = (dense(end).ravel() for end in (self.clean.min(axis=0), self.clean.max(axis=0)))
        if isinstance(X, np.ndarray):
            return self.logistic(X.clip(lower, upper), y)
        base = np.clip(0, lower, upper)  # what a cell that is not stored is clipped to
        rows = sparse.csr_array(rescaled(X, base))
        rows.data = rows.data.clip((lower - base)[rows.indices], (upper - base)[rows.indices])
        return self.logistic(rescaled(rows, -base), y)


LEARNERS: dict[str, Callable[[Learners, Matrix, np.ndarray], BaseEstimator]] = {
    "majority": Learners.majority,
    "zero-one": Learners.zero_one,
    "logistic": Learners.logistic,
    "svm": Learners.svm,
    "sanitize+logistic": Learners.sanitized,
    "clip+logistic": Learners.clipped,
    "certified": Learners.certified,
    "neighbours": Learners.neighbours,
    "partitions": Learners.partitions,
}
BY_DEFAULT = tuple(name for name in LEARNERS if name not in ("neighbours", "partitions"))  # those two are slow
TWO_CLASSES = ("majority", "zero-one", "sanitize+logistic")
