"""Feature clipping, the countermeasure that "Resilient Linear Classification" suggests against far rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from flipbound.errors import InputError
from flipbound.utils.scaling import centres_and_spreads


class FeatureClipper(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Saturate each feature at the ends of its range, so that no row can lie far away.

    Parameters
    ----------
    lower, upper : float or array of shape (d,), optional
        The known range. An end that is left out is learned from the training rows, and so can be tampered with.
    share : float, default=0.01
        The share of the rows that a learned end may cut off; at least one row. A 0/1 column keeps both its values.

    Attributes
    ----------
    lower_, upper_ : ndarray of shape (d,)
        The ends in use.

    Examples
    --------
    >>> import flipbound
    >>> flipbound.FeatureClipper(lower=0, upper=10).fit_transform([[-5], [3], [1e6]]).ravel().tolist()
    [0.0, 3.0, 10.0]
    """

    def __init__(self, lower: Any = None, upper: Any = None, share: float = 0.01) -> None:
        self.lower = lower
        self.upper = upper
        self.share = share

    def fit(self, X: Any, y: Any = None) -> FeatureClipper:
        """Learn the ends that were not given.

        Parameters
        ----------
        X : array-like of shape (m, d)
            Training rows.
        y : None, default=None
            Ignored.

        Returns
        -------
        FeatureClipper
            This transformer, fitted.
        """
        X = validate_data(self, X, dtype=np.float64)
        if not 0 <= self.share < 0.5:
            raise InputError(f"share is {self.share!r}. Give a number from 0 to under 0.5.")
        (centre, spread), ranked = centres_and_spreads(X), np.sort(X, axis=0)
        cut = min(int(np.ceil(self.share * len(X))), (len(X) - 1) // 2)
        self.lower_ = (
            np.minimum(ranked[cut], centre - spread) if self.lower is None else np.zeros_like(centre) + self.lower
        )
        self.upper_ = (
            np.maximum(ranked[~cut], centre + spread) if self.upper is None else np.zeros_like(centre) + self.upper
        )
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Clip rows to the range.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The rows to clip.

        Returns
        -------
        ndarray of shape (n, d)
            A clipped copy.
        """
        check_is_fitted(self)
        return np.clip(validate_data(self, X, dtype=np.float64, reset=False), self.lower_, self.upper_)
