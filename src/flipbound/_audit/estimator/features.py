"""The rows as the classifier sees them or, where those are not finite numbers, numbers that stand in for them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from flipbound._audit.estimator.refit import FittedModel, RefitError, Refitter, last_step
from flipbound._audit.estimator.samples import count, take
from flipbound._audit.estimator.stand_in import stand_in
from flipbound._audit.estimator.statsmodels import StatsmodelsLogit
from flipbound.utils.matrices import Matrix, dense, largest_cells, with_ones
from flipbound.utils.storage import by_content

SAMPLE = 16  # rows that are transformed alone, to compare


@dataclass(frozen=True, eq=False)
class ClassifierInput:
    X: Matrix
    targets: Matrix
    names: tuple[str, ...]
    weights: np.ndarray
    dtype: np.dtype  # that the classifier was given its rows in

    @classmethod
    def recorded(cls, refitter: Refitter, template: Any) -> tuple[FittedModel, ClassifierInput]:
        """Fit a classifier or Pipeline on the clean labels, and note what its last step is given.

        That is the result of ``fit_transform``, which need not equal that of ``transform``, and whichever weights
        are routed there.
        """
        model = clone(template)
        head = last_step(model)
        given: dict[str, Any] = {}

        def recording_fit(X: Any, y: Any, **params: Any) -> Any:
            del head.fit
            # Weights are all that these classifiers take, though routing may give them another name.
            given.update(X=refitter.protected(X), weights=deepcopy(next(iter(params.values()), None)))
            return head.fit(X, y, **params)

        head.fit = recording_fit
        fit = refitter.fit(refitter.examples.y, model)
        X, targets = _matrices(given["X"], fit.transformed(refitter.examples.targets))
        # Its own copy, with room for the intercept's column: the objective then needs no other.
        X = with_ones(X)[:, :-1] if isinstance(X, np.ndarray) else X
        weights = np.ones(X.shape[0]) * np.asarray(1.0 if given["weights"] is None else given["weights"], float)
        weights *= fit.head.row_weights if isinstance(fit.head, StatsmodelsLogit) else 1
        dtype = given["X"].dtype if sparse.issparse(given["X"]) else np.asarray(given["X"]).dtype
        return fit, cls(X, targets, _names(fit, X.shape[1]), weights, dtype)

    @classmethod
    def approximated(cls, fit: FittedModel) -> ClassifierInput:
        """For a model without a proof. Its features only rank the rows, so anything like them will do."""
        examples = fit.refitter.examples
        sides = examples.X, examples.targets
        weights = np.ones(len(examples.y)) if examples.weights is None else examples.weights
        with suppress(RefitError):
            sides = fit.transformed(examples.X), fit.transformed(examples.targets)
        if count(sides[0], "X") == len(examples.y) and fit.is_linear:
            with suppress(TypeError, ValueError):
                X, targets = _matrices(*sides)
                return cls(X, targets, _names(fit, X.shape[1]), weights, X.dtype)
        scores = fit.training_scores(), fit.predict(examples.targets).scores
        X, targets, names = stand_in(sides if count(sides[0], "X") == len(examples.y) else scores, scores)
        return cls(X, targets, names, weights, X.dtype)

    def depends_on_batch(self, fit: FittedModel) -> bool:
        """Whether a row's features change with the rows that are transformed beside it."""
        try:
            return self._differs_alone(fit)
        except ValueError:  # alone, a row's features are not finite
            return True

    def _differs_alone(self, fit: FittedModel) -> bool:
        examples = fit.refitter.examples
        for rows, together in ((examples.targets, self.targets), (take(examples.X, self._sample(self.X)), None)):
            together = _matrix(fit.transformed(rows)) if together is None else together
            for i in self._sample(together) if fit.transformers else ():
                if self._differ(_matrix(fit.transformed(take(rows, [i]))), together[[i]]):
                    return True
        return False

    def differs_from(self, other: ClassifierInput) -> bool:
        return self._differ(self.X, other.X) or self._differ(self.targets, other.targets)

    def _differ(self, first: Matrix, second: Matrix) -> bool:
        """By more than half the digits, which rounding alone does not reach."""
        if first.shape != second.shape:
            return True
        sizes = self._sizes, largest_cells(first), largest_cells(first - second)
        digits = np.sqrt(np.finfo(self.dtype if self.dtype.kind == "f" else float).eps)
        return bool((sizes[2] > digits * np.maximum(sizes[0], sizes[1])).any())

    @cached_property
    def _sizes(self) -> np.ndarray:
        return largest_cells(self.X)

    @staticmethod
    def _sample(rows: Matrix) -> Sequence[int]:
        return range(0, rows.shape[0], max(1, rows.shape[0] // SAMPLE))


def _matrix(rows: Any) -> Matrix:
    if hasattr(rows, "sparse"):  # a frame whose columns are all sparse
        rows = rows.sparse.to_coo()
    matrix = sparse.csr_array(rows, dtype=float) if sparse.issparse(rows) else np.ascontiguousarray(rows, float)
    if not isinstance(matrix, np.ndarray):
        matrix.sum_duplicates()
    if matrix.ndim != 2 or not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise ValueError("the classifier's rows are not a table of finite numbers")
    return matrix


def _matrices(X: Any, targets: Any) -> tuple[Matrix, Matrix]:
    """As doubles, and stored alike: in whichever way is quicker for these cells, however they were given."""
    X, targets = by_content(_matrix(X)), _matrix(targets)
    return X, dense(targets) if isinstance(X, np.ndarray) else sparse.csr_array(targets)


def _names(fit: FittedModel, width: int) -> tuple[str, ...]:
    return fit.feature_names(width) or tuple(f"x{j}" for j in range(width))


def classifier_rows(fit: FittedModel, positions: np.ndarray) -> Matrix:
    """These training rows as this fit's classifier sees them."""
    return _matrix(fit.transformed(take(fit.refitter.examples.X, positions)))
