"""The rows as the classifier sees them or, where those are not finite numbers, numbers that stand in for them."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from flipbound._audit.estimator.refit import FittedModel, RefitError, Refitter, last_step
from flipbound._audit.estimator.samples import count, take
from flipbound._audit.estimator.stand_in import stand_in
from flipbound._audit.estimator.statsmodels import StatsmodelsClassifier
from flipbound.utils.matrices import Matrix, dense, largest_cells, with_ones
from flipbound.utils.storage import by_content


def head_input(refitter: Refitter, template: Any) -> tuple[FittedModel, Any, dict[str, Any]]:
    """Fit a classifier or Pipeline on the clean labels, and return the rows and keywords that its last step is given.

    The rows are the result of ``fit_transform``, which need not equal that of ``transform``.
    """
    model = clone(template, safe=False)
    head = last_step(model)
    given: list[tuple[Any, dict[str, Any]]] = []

    def recording_fit(X: Any, y: Any, **params: Any) -> Any:
        del head.fit
        given.append((refitter.protected(X), deepcopy(params)))
        return head.fit(X, y, **params)

    head.fit = recording_fit
    return refitter.fit(refitter.examples.y, model), *given[0]


@dataclass(frozen=True, eq=False)
class ClassifierInput:
    X: Matrix
    targets: Matrix
    names: tuple[str, ...]
    weights: np.ndarray
    dtype: np.dtype  # that the classifier was given its rows in

    @classmethod
    def recorded(cls, refitter: Refitter) -> tuple[FittedModel, ClassifierInput]:
        """Fit the model on the clean labels, and note what its last step is given."""
        fit, rows, params = head_input(refitter, refitter.template)
        X, targets = _matrices(rows, fit.transformed(refitter.examples.targets))
        # Its own copy, with room for the intercept's column: the objective then needs no other.
        X = with_ones(X)[:, :-1] if isinstance(X, np.ndarray) else X
        # Weights are all that these classifiers take, though routing may give them another name.
        weights = _weights(fit, next(iter(params.values()), None))
        dtype = rows.dtype if sparse.issparse(rows) else np.asarray(rows).dtype
        return fit, cls(X, targets, _names(fit, X.shape[1]), weights, dtype)

    @classmethod
    def approximated(cls, fit: FittedModel) -> ClassifierInput:
        """For a model without a proof. Its features only rank the rows, so anything like them will do."""
        examples = fit.refitter.examples
        sides = examples.X, examples.targets
        named = [value for name, value in fit.refitter.params.items() if name.endswith("sample_weight")]
        weights = _weights(fit, named[-1] if named else None)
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
        """Whether any target's features differ when it is transformed alone, by more than rounding does."""
        targets, sizes = fit.refitter.examples.targets, np.maximum(*map(largest_cells, (self.X, self.targets)))
        rounding = sizes * np.sqrt(np.finfo(self.dtype if self.dtype.kind == "f" else float).eps)
        for i in range(self.targets.shape[0]):
            try:
                alone = dense(_matrix(fit.transformed(take(targets, [i]))))
            except ValueError:  # alone, its features are not finite
                return True
            if alone.shape != (1, len(sizes)) or (np.abs(alone - dense(self.targets[[i]])) > rounding).any():
                return True
        return False


def _weights(fit: FittedModel, given: Any) -> np.ndarray:
    weights = np.ones(len(fit.refitter.examples.y)) * np.asarray(1.0 if given is None else given, float)
    return weights * (fit.head.row_weights if isinstance(fit.head, StatsmodelsClassifier) else 1)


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
