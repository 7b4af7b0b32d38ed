"""`CertifiedClassifier`: the training rows vote, with weights that ignore their labels."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import StratifiedKFold, validation_curve
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from flipbound.certified.ballot import Ballot, Features
from flipbound.certified.base import Count, Voting
from flipbound.certified.graph import FEW_CLASSES, GraphFeatures, voters
from flipbound.certified.kernel import KernelFeatures, cap
from flipbound.certified.ridge import RidgeFeatures
from flipbound.data.arrays import as_table, as_tables
from flipbound.data.encoding.encoder import Encoder
from flipbound.errors import InputError, listing, quoted
from flipbound.evidence.audit.tally import VoteRule
from flipbound.utils.matrices import Matrix, canonical
from flipbound.utils.progress import progress_bar, silently
from flipbound.utils.storage import THIN_SHARE, by_content

METHODS = ("auto", "kernel", "ridge", "neighbours")
CANDIDATES = {  # of robustness
    "kernel": (0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0),
    "ridge": (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
    "neighbours": (0.03, 0.1, 0.3, 1.0, 2.0, 4.0),
}
FOLDS = 5
BATCH = 512  # rows that a thread counts between two steps of the progress bar

_thread_pools = cache(ThreadpoolController)  # finding them takes longer than a small fit


class CertifiedClassifier(Voting, ClassifierMixin, BaseEstimator):
    """A classifier that says exactly how many flipped training labels each prediction withstands.

    Every training row votes for its own class, with a weight that depends on the features alone. The certificate takes
    the features, the set of classes and these parameters as given. So do not choose a parameter with the training
    labels, and put no supervised step before this one; `tuned` is the safe way to choose.

    Parameters
    ----------
    method : {"auto", "kernel", "ridge", "neighbours"}, default="auto"
        "kernel" follows curved boundaries, and is about as accurate as logistic regression. "ridge" is a linear model.
        "neighbours" is a vote of many nearest rows, for classes that form clusters, as in images. "auto" is "kernel",
        or "ridge" for word counts and with ``clip``.
    robustness : float, default=1.0
        More gives larger certificates, and costs accuracy. It divides the kernel's degrees of freedom, and multiplies
        ridge's penalty or the number of neighbours.
    clip : float, optional
        For "ridge": the quantile of a target's weights at which they are capped, such as 0.7. That about doubles the
        certificates. It costs some accuracy, and the model is then not linear, and predicts more slowly.
    prior : dict, optional
        A share for each class. The class whose share of the vote most exceeds its own wins, so ``{"no": 0.8,
        "yes": 0.2}`` puts the cut-off for "yes" at 0.2. It must not be counted from the training labels.
    scale : bool, default=True
        Whether to put the columns on one scale. Without it, distances are in the columns' own units.
    n_jobs : int, optional
        Threads that predict and certify; -1 is one for each core. The answers do not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar while predicting and certifying.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    method_ : str
        The method that was used.
    feature_names_in_ : ndarray
        The columns' names, if ``X`` was a data frame.
    coef_, intercept_ : ndarray
        For "ridge" without ``clip``: the hyperplanes of `decision_function`, but for its rounding of the weights.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> model = flipbound.CertifiedClassifier().fit(X, y)
    >>> model.predict([[5], [18]]).tolist(), model.certify([[5], [18]]).tolist()
    (['no', 'no'], [2, 1])
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        robustness: float = 1.0,
        clip: float | None = None,
        prior: Mapping[Any, float] | None = None,
        scale: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.robustness = robustness
        self.clip = clip
        self.prior = prior
        self.scale = scale
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> CertifiedClassifier:
        """Learn the weights from the features, and keep the labels as votes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, d)
            Training rows. A frame may hold categories, dates and gaps.
        y : array-like of shape (m,)
            Labels of any number of classes.

        Returns
        -------
        CertifiedClassifier
            Itself, fitted.
        """
        self._check_parameters()
        y = validate_data(self, y=y)
        X = self._training_rows(X)
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes = np.unique(y if self.prior is None else list(self.prior))
        if unknown := set(np.unique(y).tolist()) - set(classes.tolist()):
            raise InputError(f"The prior lacks {listing(sorted(unknown))}. Give a share for every class.")
        self.method_, self.classes_ = self._method_for(X), classes
        with _thread_pools().limit(limits=1):  # a refit must give the same weights, on any number of cores
            features = self._features(X)
        self.ballot_ = Ballot(features, self._rule(len(y)), np.searchsorted(classes, y), len(classes))
        return self

    def _training_rows(self, X: Any) -> Matrix:
        self._encoding = None
        if isinstance(X, pd.DataFrame) and len(X) > 1:
            validate_data(self, X, skip_check_array=True)
            encoder, X = Encoder(), _with_doubles(X)
            X, self._encoding = encoder.fit_transform(*as_tables(X, X[:0]))[0], encoder.encoding
        else:
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, order="C", ensure_min_samples=2)
        return by_content(canonical(X))

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self, "ballot_")
        if self._encoding is None:
            return canonical(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))
        validate_data(self, X, skip_check_array=True, reset=False)
        names = list(self._encoding)
        X = _with_doubles(X.set_axis(names, axis=1)) if isinstance(X, pd.DataFrame) else X
        if not len(table := as_table(X, names)):
            raise InputError("X has no rows. Give it at least one.")
        return Encoder(self._encoding).transform(table)

    def _method_for(self, X: Matrix) -> str:
        if self.method != "auto":
            return self.method
        # Rows of word counts have little in common with any landmark.
        return "kernel" if self.clip is None and not _are_like_word_counts(X) else "ridge"

    def _features(self, X: Matrix) -> Features:
        if self.method_ == "kernel":
            return KernelFeatures.fit(X, self.robustness, self.scale, _rounded(len(self.classes_)))
        if self.method_ == "ridge":
            return RidgeFeatures.fit(X, self.robustness, self.scale)
        return GraphFeatures.fit(X, self.scale)

    def _rule(self, n_rows: int) -> VoteRule:
        classes, tuned_for = self.classes_, _rounded(len(self.classes_))
        depends_on_classes = tuned_for > {"kernel": 2, "neighbours": FEW_CLASSES}.get(self.method_, np.inf)
        return VoteRule(
            nearest=voters(n_rows, self.robustness, tuned_for) if self.method_ == "neighbours" else None,
            clip=None if self.clip is None else float(self.clip),
            prior=None if self.prior is None else tuple(float(self.prior[label]) for label in classes.tolist()),
            cap=cap(n_rows, tuned_for) if self.method_ == "kernel" else None,
            fewest_classes=tuned_for if depends_on_classes and self.prior is None else None,  # a prior fixes them
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate each class's probability. The likeliest class is always the one that `predict` gives.

        The probabilities are a softmax of the votes, whose temperature is fitted to the training labels. So a
        certificate covers the likeliest class, but no other cut-off on these numbers. Give your cut-off as ``prior``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of ``classes_``. With a ``prior``, each is divided by its class's share, and then they are
            scaled to add up to 1.
        """
        count = self._count(X)
        return self.ballot_.probabilities(count)

    def certify(self, X: Any) -> np.ndarray:
        """Count the flipped training labels that each prediction withstands.

        The count is exact: no such number of flips among ``classes_`` changes the prediction, and one more can. The one
        exception is a class so small that fewer flips can empty it. A refit might then be tuned to fewer classes, so
        the count stops short of that, with a warning. A ``prior``, even one of equal shares, fixes the classes and
        lifts this limit. It can also name classes that no training row has yet.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of int of shape (n,)
            The most flips that each row's prediction is proven to withstand.
        """
        flips = self._certified(X)
        if self.ballot_.is_held_down(flips).any():
            warnings.warn(self.ballot_.why_held_down, stacklevel=2)
        return flips

    def tuned(self, X: Any, y: Any, tolerance: float = 0.01) -> CertifiedClassifier:
        """Choose ``robustness`` by cross-validation on other rows, whose labels you trust.

        It never sees the training labels. Scoring a fit to them on trusted rows would let a flip change the choice.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, d)
            Rows that are not among the training rows. A few hundred or more give a steady choice.
        y : array-like of shape (n,)
            Their labels.
        tolerance : float, default=0.01
            How much balanced accuracy to give up for robustness.

        Returns
        -------
        CertifiedClassifier
            An unfitted copy, with the greatest robustness that comes within ``tolerance`` of the best.
        """
        self._check_parameters()
        if not isinstance(tolerance, Real) or not 0 <= float(tolerance) <= 1:
            raise InputError(f"The tolerance is {quoted(tolerance)}. Give a share from 0 to 1, such as 0.01.")
        if np.unique(y, return_counts=True)[1].min() < FOLDS:
            raise InputError(f"A class has under {FOLDS} trusted rows, too few to cross-validate. Add rows.")
        model = clone(self)
        model.set_params(method=model._method_for(clone(self)._training_rows(X)))  # a robustness suits one method
        candidates, folds = CANDIDATES[model.method], StratifiedKFold(FOLDS, shuffle=True, random_state=0)
        options = {"cv": folds, "scoring": "balanced_accuracy", "error_score": "raise"}
        scores = validation_curve(model, X, y, param_name="robustness", param_range=candidates, **options)[1].mean(1)
        return model.set_params(robustness=candidates[np.flatnonzero(scores >= scores.max() - tolerance)[-1]])

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients of a linear model: a row for each class, or one row for two classes."""
        slopes, columns = self._hyperplanes()[:, :-1], self.ballot_.features.projection.columns
        coefficients = np.zeros((len(slopes), self.n_features_in_))
        coefficients[:, slice(None) if columns is None else columns] = slopes
        return coefficients

    @property
    def intercept_(self) -> np.ndarray:
        """The intercepts of a linear model: one for each row of ``coef_``."""
        return self._hyperplanes()[:, -1]

    def _hyperplanes(self) -> np.ndarray:
        check_is_fitted(self, "ballot_")
        ballot, kinds = self.ballot_, {column["kind"] for column in (self._encoding or {}).values()}
        if not (isinstance(ballot.features, RidgeFeatures) and ballot.rule.is_linear and kinds <= {"numeric"}):
            raise AttributeError("Only method='ridge', without clip and on columns of numbers, has coefficients.")
        coefficients, intercepts = ballot.features.hyperplanes(ballot.class_sums)
        rows = np.column_stack([coefficients, intercepts - np.array(ballot.rule.prior or 0)])
        return np.diff(rows, axis=0) if len(rows) == 2 else rows

    def _targets(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.ballot_.targets(rows)

    def _count(self, X: Any, certify: bool = False) -> Count:
        rows = self._rows(X)

        def counted(rows: Matrix) -> Count:
            return self.ballot_.count(self.ballot_.targets(rows), certify)

        if (n := rows.shape[0]) <= BATCH or (self.ballot_.rule.is_linear and not certify):
            return counted(rows)
        batches = (delayed(counted)(rows[start : start + BATCH]) for start in range(0, n, BATCH))
        counts, threads = [], effective_n_jobs(self.n_jobs)
        with ExitStack() as stack:
            progress = stack.enter_context(progress_bar()) if self.verbose else silently
            if threads > 1:
                stack.enter_context(_thread_pools().limit(limits=1))
            for count in Parallel(threads, backend="threading", return_as="generator")(batches):
                counts.append(count)
                progress("Certifying" if certify else "Predicting", min(len(counts) * BATCH, n), n)
        return Count.joined(counts)

    def _check_parameters(self) -> None:
        if not isinstance(self.method, str) or self.method not in METHODS:
            raise InputError(f"The method is {quoted(self.method)}. Choose one of {listing(METHODS)}.")
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise InputError(f"n_jobs is {quoted(self.n_jobs)}. Give a number of threads, or -1 for every core.")
        if not isinstance(self.robustness, Real) or not 0 < float(self.robustness) <= 1e6:
            raise InputError(f"The robustness is {quoted(self.robustness)}. Give a number over 0, up to a million.")
        if self.clip is not None and self.method in ("kernel", "neighbours"):
            raise InputError(f"The method {self.method!r} leaves nothing to clip. Leave out clip, or choose 'ridge'.")
        if self.clip is not None and not _is_share(self.clip):
            raise InputError(f"clip is {quoted(self.clip)}. Give a quantile from 0 to 1, such as 0.5.")
        shares = list(self.prior.values()) if isinstance(self.prior, Mapping) else [None]
        if self.prior is not None and not (all(map(_is_share, shares)) and np.isclose(np.sum(shares), 1, atol=0.01)):
            raise InputError(f"The prior is {quoted(self.prior)}. Give a dict from classes to shares that add up to 1.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1


def _are_like_word_counts(X: Matrix) -> bool:
    """Say whether few cells are filled, and few of those in columns that most rows fill, as numbers would be."""
    (m, d), filled = X.shape, (X != 0).sum(axis=0)
    return bool(filled.sum() < THIN_SHARE * m * d and filled[2 * filled >= m].sum() < filled.sum() / 4)


def _rounded(n_classes: int) -> int:
    """Round down to 2, 4, 6, 8, 12, 16, 24 and so on, so that to empty one small class seldom changes the model."""
    step = 2 ** max(n_classes.bit_length() - 2, 1)
    return max(n_classes // step * step, 2)


def _with_doubles(frame: pd.DataFrame) -> pd.DataFrame:
    """Read float32 as in an array. The encoder would round it to decimals."""
    return frame.astype({name: float for name, dtype in frame.dtypes.items() if dtype == np.float32})
