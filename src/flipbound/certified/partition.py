"""`PartitionClassifier`: deep partition aggregation (Levine and Feizi, 2021).

The rows are split into parts, one model is fitted to each, and the models vote. A row's part is a hash of its own
features, and each part is sorted before it is fitted. So whatever happens to one row can change only its own part's
vote, with any estimator.
"""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import _safe_indexing, check_consistent_length, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from flipbound.certified.base import VotingParts
from flipbound.certified.hashing import digests
from flipbound.errors import InputError, counted, quoted
from flipbound.evidence.audit.tally import ABSTAINS, Tally
from flipbound.utils.seeds import seed_all

FEWEST_DIFFERENT = 3  # rows to a part: with fewer, most parts have one class and learn nothing


class PartitionClassifier(VotingParts, ClassifierMixin, BaseEstimator):
    """A vote of models on separate parts of the rows, certified against any tampering with them.

    Put all preprocessing inside ``estimator``: a step that is fitted to all the rows lets one row reach every part.
    The certificate takes the set of classes and these parameters as given.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn classifier, or a Pipeline that ends in one. It gets the rows as you give them.
    n_partitions : int, default=100
        More parts give larger certificates, up to half their number, and fewer rows to each model. Equal rows
        share a part, so a table that repeats a few rows is refused.
    n_jobs : int, optional
        Parts that are fitted at once, by joblib; one by default. Its Dask backend spreads them over a cluster.
    random_state : int, default=0
        Goes to every ``random_state`` inside ``estimator`` that is not a number, so that a part's fit repeats.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    estimators_ : list
        A model for each part. A part of one class votes for it. One that is empty, or whose fit raised a ValueError,
        has None and abstains.
    partitions_ : ndarray of shape (m,)
        Each training row's part.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = [[i] for i in range(200)], 100 * ["no"] + 100 * ["yes"]
    >>> model = flipbound.PartitionClassifier(DecisionTreeClassifier(), n_partitions=9).fit(X, y)
    >>> model.predict([[5]]).tolist(), model.certify([[5]]).tolist(), model.certify([[5]], "replace").tolist()
    (['no'], [4], [2])
    """

    _seeds_its_estimator = True  # tells an audit to leave the seeds inside alone

    def __init__(
        self, estimator: Any, n_partitions: int = 100, *, n_jobs: int | None = None, random_state: int = 0
    ) -> None:
        self.estimator = estimator
        self.n_partitions = n_partitions
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> PartitionClassifier:
        """Split the rows, and fit a copy of the estimator to each part.

        Parameters
        ----------
        X : array-like of m rows
            Training rows, as the estimator takes them.
        y : array-like of shape (m,)
            Labels of any number of classes.

        Returns
        -------
        PartitionClassifier
            Itself, fitted.
        """
        self._check_parameters()
        y, X = validate_data(self, y=y), self._rows(X, reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self._digests = digests(X)
        self._refuse_repeats()
        self.partitions_ = (self._digests % int(self.n_partitions)).astype(np.int64)
        jobs = (self._job(X, y, self.partitions_ == part) for part in range(self.n_partitions))
        fits = Parallel(self.n_jobs)(delayed(_fit_part)(*job) for job in jobs)
        self.estimators_ = [None if isinstance(fit, ValueError) else fit for fit in fits]
        if failures := [fit for fit in fits if isinstance(fit, ValueError)]:
            if all(fit is None or isinstance(fit, DummyClassifier) for fit in self.estimators_):
                failures[0].add_note("No part could be fitted. If they have too few rows, use fewer partitions.")
                raise failures[0]
            cure = f"Fewer partitions would give each more rows. The first said: {failures[0]}"
            warnings.warn(f"{len(failures):,} parts could not be fitted, and abstain. {cure}", FitFailedWarning, 2)
        if self._is_constant():
            cause = "The parts that have only one class outvote the others, so every row gets the same prediction."
            warnings.warn(f"{cause} Use fewer partitions.", UserWarning, 2)
        return self

    def _refuse_repeats(self) -> None:
        """Equal rows share a part. Were they dealt out in turn, removing one would move others, in many parts."""
        m, different = len(self._digests), len(set(self._digests))
        if self.n_partitions > 1 and 2 * different <= m and different < FEWEST_DIFFERENT * self.n_partitions:
            fewer = f"at most {different // FEWEST_DIFFERENT:,} partitions, " if different >= 10 else ""
            raise InputError(
                f"X has only {counted(different, 'different row')} among {m:,}, and equal rows share a part, so "
                f"{self.n_partitions:,} parts would have too few to learn from. Use {fewer}CertifiedClassifier, or a "
                "column of ids in X that the estimator drops."
            )

    def _is_constant(self) -> bool:
        """It rests on the labels, so it is no ground for a refusal: a flip must not stop a refit."""
        models = [model for model in self.estimators_ if model is not None]
        fixed = [model.classes_[0] for model in models if isinstance(model, DummyClassifier)]
        tally = Tally.of_parts(np.searchsorted(self.classes_, np.array(fixed, self.classes_.dtype)), len(self.classes_))
        deficits = [tally.deficit(other, tally.winner) for other in range(len(self.classes_)) if other != tally.winner]
        return min(deficits, default=0) > len(models) - len(fixed)

    def _job(self, X: Any, y: np.ndarray, members: np.ndarray) -> tuple[Any, Any, np.ndarray]:
        """A seeded estimator, and one part's rows and labels in an order that their places in X do not affect."""
        rows = sorted(np.flatnonzero(members).tolist(), key=lambda i: (self._digests[i], y[i]))
        estimator = clone(self.estimator)
        seed_all(estimator, self.random_state)
        return estimator, _safe_indexing(X, rows) if rows else None, y[rows]

    def _refitted(self, X: Any, y: np.ndarray, members: np.ndarray) -> Any:
        """One part's model on other labels or fewer rows, or None if it would abstain."""
        fit = _fit_part(*self._job(X, y, members))
        return None if isinstance(fit, ValueError) else fit

    def _votes(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimators_")
        X = self._rows(X, reset=False)
        models = {part: model for part, model in enumerate(self.estimators_) if model is not None}
        try:
            cast = {part: np.searchsorted(self.classes_, model.predict(X)) for part, model in models.items()}
        except ValueError as error:
            error.add_note(
                "Each part saw only a few rows. Give an encoder handle_unknown='ignore', or use fewer parts."
            )
            raise
        votes = np.full((len(next(iter(cast.values()))), len(self.estimators_)), ABSTAINS, np.int32)
        votes[:, list(cast)] = np.column_stack(list(cast.values()))
        return votes

    def _rows(self, X: Any, reset: bool) -> Any:
        """Frames, texts and records stay as they are. Numbers are checked here, as a part of one class would not."""
        if sparse.issparse(X):
            X = X.tocsr()
        elif not hasattr(X, "iloc") and not isinstance(X, list):
            X = np.asarray(X)
        if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biufc"):
            tags = get_tags(self.estimator)
            finite = not tags.input_tags.allow_nan and not hasattr(self.estimator, "steps")
            takes_sparse = tags.input_tags.sparse or hasattr(self.estimator, "steps")
            X = check_array(X, takes_sparse, dtype=None, ensure_all_finite=finite, allow_nd=True, estimator=self)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _check_parameters(self) -> None:
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "get_params"):
            raise InputError(f"The estimator is {quoted(self.estimator)}. Give one such as LogisticRegression().")
        if not is_classifier(self.estimator):
            raise InputError(f"{type(self.estimator).__name__} is no classifier. Give one such as LinearSVC().")
        if not isinstance(self.n_partitions, Integral) or self.n_partitions < 1:
            raise InputError(f"n_partitions is {quoted(self.n_partitions)}. Give a whole number, 1 or more.")
        if not isinstance(self.random_state, Integral):
            raise InputError(f"random_state is {quoted(self.random_state)}. Give a number, so that refits repeat.")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags


def _fit_part(estimator: Any, X: Any, y: np.ndarray) -> Any:
    """The fitted model, None for an empty part, or the ValueError that an attacker's rows could make a fit raise."""
    if len(np.unique(y)) < 2:
        return DummyClassifier().fit(X, y) if len(y) else None
    try:
        return estimator.fit(X, y)
    except ValueError as error:
        return error
