"""`CertifiedClassifier`: the training rows vote, with weights that ignore their labels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import StratifiedKFold, validation_curve
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from flipbound.certified.base import Voting, withstood
from flipbound.certified.graph import GraphFeatures, voters
from flipbound.certified.ridge import RidgeFeatures, compensated
from flipbound.errors import InputError, listing, quoted
from flipbound.evidence.audit.tally import Tally, VoteRule, products
from flipbound.utils.matrices import Matrix, canonical
from flipbound.utils.storage import by_content

FEATURES: dict[str, type[RidgeFeatures | GraphFeatures]] = {"ridge": RidgeFeatures, "neighbours": GraphFeatures}
CANDIDATES = {"ridge": (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0), "neighbours": (0.03, 0.1, 0.3, 1.0, 2.0, 4.0)}
FOLDS = 5

_thread_pools = cache(ThreadpoolController)  # finding them takes longer than a small fit


class CertifiedClassifier(Voting, ClassifierMixin, BaseEstimator):
    """A classifier that says exactly how many flipped training labels each prediction withstands.

    Every training row votes for its own class, with a weight that depends on the features alone. The certificate takes
    the features, the set of classes and these parameters as given. So do not choose a parameter with the training
    labels, and put no supervised step before this one; `tuned` is the safe way to choose.

    Parameters
    ----------
    method : {"ridge", "neighbours"}, default="ridge"
        A linear model, or a vote of many nearest rows. The second suits classes that form clusters, as in images.
    robustness : float, default=1.0
        More gives larger certificates, and costs accuracy. It multiplies ridge's penalty, or the number of neighbours.
    clip : float, optional
        For "ridge": the quantile of a target's weights at which they are capped, such as 0.7. That about doubles the
        certificates. It costs some accuracy, and the model is then not linear, and predicts more slowly.
    prior : dict, optional
        A share for each class. The class whose share of the vote most exceeds its own wins, so ``{"no": 0.8,
        "yes": 0.2}`` puts the cut-off for "yes" at 0.2. It must not be counted from the training labels.
    scale : bool, default=True
        Whether to standardise numeric columns whose ranges differ widely.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    coef_, intercept_ : ndarray
        For "ridge" without ``clip``: the hyperplanes of `decision_function`, but for its rounding of the weights.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> model = flipbound.CertifiedClassifier().fit(X, y)
    >>> model.predict([[5], [18]]).tolist(), model.certify([[5], [18]]).tolist()
    (['no', 'no'], [7, 1])
    """

    def __init__(
        self,
        method: str = "ridge",
        *,
        robustness: float = 1.0,
        clip: float | None = None,
        prior: Mapping[Any, float] | None = None,
        scale: bool = True,
    ) -> None:
        self.method = method
        self.robustness = robustness
        self.clip = clip
        self.prior = prior
        self.scale = scale

    def fit(self, X: Any, y: Any) -> CertifiedClassifier:
        """Learn the weights from the features, and keep the labels as votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (m, d)
            Training rows.
        y : array-like of shape (m,)
            Labels of any number of classes.

        Returns
        -------
        CertifiedClassifier
            Itself, fitted.
        """
        self._check_parameters()
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, order="C", ensure_min_samples=2)
        check_classification_targets(y)
        X, classes = by_content(canonical(X)), np.unique(y if self.prior is None else list(self.prior))
        if unknown := set(np.unique(y).tolist()) - set(classes.tolist()):
            raise InputError(f"The prior lacks {listing(sorted(unknown))}. Give a share for every class.")
        with _thread_pools().limit(limits=1):  # a refit must give the same weights, on any number of cores
            features = self._features(X)
        return self._voting(features, classes, np.searchsorted(classes, y))

    def _features(self, X: Matrix) -> RidgeFeatures | GraphFeatures:
        if self.method == "ridge":
            return RidgeFeatures.fit(X, self.robustness, self.scale)
        return GraphFeatures.fit(X, self.scale)

    def _voting(
        self, features: RidgeFeatures | GraphFeatures, classes: np.ndarray, votes: np.ndarray
    ) -> CertifiedClassifier:
        """Do the part of a fit that sees the labels. A saved model starts from here."""
        self.features_, self.classes_, self.votes_ = features, classes, votes
        self.rule_ = VoteRule(
            nearest=voters(len(votes), self.robustness) if self.method == "neighbours" else None,
            clip=None if self.clip is None else float(self.clip),
            prior=None if self.prior is None else tuple(float(self.prior[label]) for label in classes.tolist()),
        )
        self._class_sums = None
        if isinstance(features, RidgeFeatures) and self.clip is None:
            self._class_sums = np.zeros((len(classes), features.rows.shape[1]), np.int64)
            np.add.at(self._class_sums, votes, features.rows.astype(np.int64))
        return self

    def certify(self, X: Any) -> np.ndarray:
        """Count the flipped training labels that each prediction withstands.

        The count is exact: no such number of flips, to any classes, changes the prediction, and one more can.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of int of shape (n,)
            The most flips that each row's prediction is proven to withstand.
        """
        return withstood(self._tallies(self._targets(X)), self.classes_, len(self.votes_))

    def tuned(self, X: Any, y: Any, tolerance: float = 0.01) -> CertifiedClassifier:
        """Choose ``robustness`` by cross-validation on other rows, whose labels you trust.

        It never sees the training labels. Scoring a fit to them on trusted rows would let a flip change the choice.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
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
        candidates, folds = CANDIDATES[self.method], StratifiedKFold(FOLDS, shuffle=True, random_state=0)
        options = {"cv": folds, "scoring": "balanced_accuracy", "error_score": "raise"}
        scores = validation_curve(self, X, y, param_name="robustness", param_range=candidates, **options)[1].mean(1)
        return clone(self).set_params(robustness=candidates[np.flatnonzero(scores >= scores.max() - tolerance)[-1]])

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients of a linear model: a row for each class, or one row for two classes."""
        slopes, columns = self._hyperplanes()[:, :-1], self.features_.projection.columns
        coefficients = np.zeros((len(slopes), self.n_features_in_))
        coefficients[:, slice(None) if columns is None else columns] = slopes
        return coefficients

    @property
    def intercept_(self) -> np.ndarray:
        """The intercepts of a linear model: one for each row of ``coef_``."""
        return self._hyperplanes()[:, -1]

    def _hyperplanes(self) -> np.ndarray:
        check_is_fitted(self, "rule_")
        if self._class_sums is None or not isinstance(self.features_, RidgeFeatures):
            raise AttributeError("Only method='ridge' without clip is linear, and has coefficients.")
        coefficients, intercepts = self.features_.hyperplanes(self._class_sums)
        rows = np.column_stack([coefficients, intercepts - np.array(self.rule_.prior or 0)])
        return np.diff(rows, axis=0) if len(rows) == 2 else rows

    def _targets(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "rule_")
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        targets = self.features_.of(canonical(X))
        return targets if self.rule_.clip is None else compensated(targets, self.features_.rows, self.rule_)

    def _tallies(self, targets: np.ndarray) -> Iterator[Tally]:
        for each in products(targets, self.features_.rows):
            yield self.rule_.tally(each, self.votes_, len(self.classes_))

    def _scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        targets = self._targets(X)
        if self._class_sums is not None:  # the same whole numbers as the tallies', without a pass over the rows
            scores = self.rule_.scores(targets.astype(np.int64) @ self._class_sums.T)
            return scores, np.maximum(targets[:, -1], 1) * self._class_sums[:, -1].sum()
        counted = [(tally.scores, max(np.abs(tally.weights).sum(), 1)) for tally in self._tallies(targets)]
        scores, totals = map(np.array, zip(*counted, strict=True))
        return scores, totals

    def _check_parameters(self) -> None:
        if not isinstance(self.method, str) or self.method not in FEATURES:
            raise InputError(f"The method is {quoted(self.method)}. Choose one of {listing(FEATURES)}.")
        if not isinstance(self.robustness, Real) or not 0 < float(self.robustness) <= 1e6:
            raise InputError(f"The robustness is {quoted(self.robustness)}. Give a number over 0, up to a million.")
        if self.clip is not None and self.method != "ridge":
            raise InputError("All neighbours have the same weight, so there is nothing to clip. Leave out clip.")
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
