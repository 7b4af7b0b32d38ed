"""The 0-1 and majority 0-1 classifiers of "Resilient Linear Classification", as scikit-learn estimators."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from flipbound.errors import InputError, listing
from flipbound.evidence.bounds.problem import Problem
from flipbound.resilient.guarantees import Guarantee, majority_cap
from flipbound.resilient.training import fit_hyperplane
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import canonical
from flipbound.utils.memory import require_memory
from flipbound.utils.storage import by_content


class HyperplaneClassifier(ClassifierMixin, BaseEstimator):
    """Two classes and one hyperplane: a positive score means ``classes_[1]``."""

    coef_: np.ndarray
    intercept_: np.ndarray

    def _problem(self, X: Any, y: Any) -> Problem:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, order="C")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise InputError(f"y has only one class, {listing(self.classes_.tolist())}. Add rows of a second class.")
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported. y has {listing(self.classes_.tolist())}: keep two of "
                "them, or wrap this estimator in OneVsRestClassifier."
            )
        return Problem(by_content(canonical(X)), (2 * codes - 1).astype(np.int8))

    def _keep(self, hyperplane: np.ndarray) -> None:
        self.coef_, self.intercept_ = hyperplane[None, :-1].copy(), hyperplane[-1:].copy()

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (n,)
            Positive for ``classes_[1]``.
        """
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return X @ self.coef_[0] + self.intercept_[0]

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (n,)
            A label for each row.
        """
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.input_tags.sparse = False, True
        return tags


class ZeroOneClassifier(HyperplaneClassifier):
    """The hyperplane with the fewest training errors found and, among those, a wide margin.

    No row can cost more than one error, however far away it lies. Features need no scaling.

    Parameters
    ----------
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    damping : bool, default=True
        With over 128 features and many errors, the fewest errors overfit. The search then leans less on
        directions of low variance, if that costs no more errors than chance would have saved.
    time_limit : float, optional
        Seconds after which the best hyperplane so far is kept. Fits then no longer repeat exactly.
    random_state : int, RandomState or None, default=0
        The same number gives the same fit.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. A positive score means the second.
    coef_, intercept_ : ndarray of shape (1, d) and (1,)
        The hyperplane, in the units of X.
    class_count_, errors_ : ndarray of shape (2,)
        Training rows, and those that the hyperplane gets wrong, in the order of ``classes_``.
    optimum_ : (int, int or None)
        A proven interval on the fewest errors that this estimator could reach.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5], [1e6]], [0, 0, 0, 1, 1, 1, 0]
    >>> model = flipbound.ZeroOneClassifier().fit(X, y)
    >>> model.predict([[1], [4]]).tolist(), model.optimum_
    ([0, 1], (1, 1))
    """

    def __init__(
        self, effort: str = "default", damping: bool = True, time_limit: float | None = None, random_state: Any = 0
    ) -> None:
        self.effort = effort
        self.damping = damping
        self.time_limit = time_limit
        self.random_state = random_state

    def _caps(self, sizes: np.ndarray) -> np.ndarray:
        return sizes

    def fit(self, X: Any, y: Any) -> ZeroOneClassifier:
        """Search for the hyperplane, and prove how few errors there can be.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
            Training rows.
        y : array-like of shape (m,)
            Labels of two classes.

        Returns
        -------
        ZeroOneClassifier
            This estimator, fitted.
        """
        settings = Settings(self.effort, time_limit=self.time_limit)
        deadline, problem = Deadline.after(settings.time_limit), self._problem(X, y)
        require_memory(60 * problem.X.size, f"Fitting {problem.X.shape[0]:,} rows", "Use fewer rows or columns.")
        self.class_count_ = np.bincount(problem.y > 0)
        caps, seed = self._caps(self.class_count_), int(check_random_state(self.random_state).randint(2**31))
        with threadpool_limits(
            1
        ):  # so that the rounding, and with it the hyperplane, is the same on any number of cores
            fitted = fit_hyperplane(problem, (int(caps[0]), int(caps[1])), self.effort, self.damping, seed, deadline)
        self._keep(fitted.hyperplane)
        self.errors_ = np.array(fitted.errors)
        self.optimum_ = fitted.lower, sum(fitted.errors) if (self.errors_ <= caps).all() else None
        return self

    def guarantee(self, tampered_pos: int, tampered_neg: int, relabelled: bool = False) -> Guarantee:
        """Bound the error rates among the clean training rows, if some rows were tampered with.

        It needs neither separable rows nor an optimal fit. The positive class is the second in sorted order.

        Parameters
        ----------
        tampered_pos, tampered_neg : int
            The most rows of each class that may have been tampered with.
        relabelled : bool, default=False
            Whether those had their labels flipped, and not their features replaced.

        Returns
        -------
        Guarantee
            The bound for each class.
        """
        check_is_fitted(self, "coef_")
        sizes, errors = self.class_count_.tolist(), self.errors_.tolist()
        return Guarantee.of((sizes[0], sizes[1]), (errors[0], errors[1]), tampered_pos, tampered_neg, relabelled)


class MajorityClassifier(ZeroOneClassifier):
    """As `ZeroOneClassifier`, but more than half of each class must be right.

    It keeps V under 1 until half of a class is tampered with, which is the most that a linear learner can do.

    Parameters
    ----------
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    damping : bool, default=True
        With over 128 features and many errors, the fewest errors overfit. The search then leans less on
        directions of low variance, if that costs no more errors than chance would have saved.
    time_limit : float, optional
        Seconds after which the best hyperplane so far is kept. Fits then no longer repeat exactly.
    random_state : int, RandomState or None, default=0
        The same number gives the same fit.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. A positive score means the second.
    coef_, intercept_ : ndarray of shape (1, d) and (1,)
        The hyperplane, in the units of X.
    class_count_, errors_ : ndarray of shape (2,)
        Training rows, and those that the hyperplane gets wrong, in the order of ``classes_``.
    optimum_ : (int, int or None)
        A proven interval on the fewest errors that this estimator could reach.
    feasible_ : bool
        Whether such a hyperplane was found. If not, `fit` warns and keeps the one that comes nearest,
        ``optimum_`` has no upper end, and `resilience_bound` does not apply. `guarantee` still holds.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5], [1e6]], [0, 0, 0, 1, 1, 1, 0]
    >>> model = flipbound.MajorityClassifier().fit(X, y)
    >>> model.feasible_, model.errors_.tolist()
    (True, [1, 0])
    """

    def _caps(self, sizes: np.ndarray) -> np.ndarray:
        return np.array(list(map(majority_cap, sizes)))

    def fit(self, X: Any, y: Any) -> MajorityClassifier:
        """Search for the hyperplane, and warn if none gets more than half of each class right.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
            Training rows.
        y : array-like of shape (m,)
            Labels of two classes.

        Returns
        -------
        MajorityClassifier
            This estimator, fitted.
        """
        super().fit(X, y)
        self.feasible_ = self.optimum_[1] is not None
        if not self.feasible_:
            warnings.warn(
                "No plane was found that gets more than half of each class right, so resilience_bound does not "
                "apply. See errors_ and guarantee().",
                stacklevel=2,
            )
        return self
