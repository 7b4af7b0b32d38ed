"""The rows as the classifier sees them or, where those are not finite numbers, numbers that stand in for them."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

from flipbound._audit.estimator.examples import count, take
from flipbound._audit.estimator.refit import FittedModel, RefitError, Refitter, last_step
from flipbound._audit.estimator.statsmodels import StatsmodelsClassifier
from flipbound.utils.matrices import Matrix, dense, largest_cells, with_ones
from flipbound.utils.storage import by_content

MOST_LEVELS = 100  # of one column; the rarer ones share no feature
QUANTILES = np.linspace(0, 1, 5)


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
        """Approximate the features of a model without a proof. They only rank rows, so anything like them will do."""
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
        """Say whether any target's features differ when it is transformed alone, by more than rounding does."""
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
    """Convert both to doubles, stored in whichever one way is quicker for these cells."""
    X, targets = by_content(_matrix(X)), _matrix(targets)
    return X, dense(targets) if isinstance(X, np.ndarray) else sparse.csr_array(targets)


def _names(fit: FittedModel, width: int) -> tuple[str, ...]:
    return fit.feature_names(width) or tuple(f"x{j}" for j in range(width))


def classifier_rows(fit: FittedModel, positions: np.ndarray) -> Matrix:
    """Return these training rows as this fit's classifier sees them."""
    return _matrix(fit.transformed(take(fit.refitter.examples.X, positions)))


def stand_in(sides: tuple[Any, Any], scores: tuple[np.ndarray, np.ndarray]) -> tuple[Matrix, Matrix, tuple[str, ...]]:
    """Make numbers that stand in for the rows and the targets, and name them. ``scores`` are the last resort."""
    m = len(scores[0])
    features, names = np.vstack(scores), [f"score {j}" for j in range(scores[0].shape[1])]
    with suppress(TypeError, ValueError):
        features, names = _features(*sides)
    return features[:m], features[m:], tuple(names)


def _features(X: Any, targets: Any) -> tuple[Matrix, list[str]]:
    if sparse.issparse(X):
        both = sparse.csr_array(sparse.vstack([X, sparse.csr_array(targets)]), dtype=float)
        both.sum_duplicates()
        both.data = np.nan_to_num(both.data, posinf=0, neginf=0)
        return both, [f"x{j}" for j in range(both.shape[1])]
    if hasattr(X, "columns"):
        frames = [rows.to_pandas() if hasattr(rows, "to_pandas") else rows for rows in (X, targets)]
        return _table(pd.concat(frames, ignore_index=True))
    rows = [*X, *(targets.toarray() if sparse.issparse(targets) else np.asarray(targets, object))]
    if isinstance(rows[0], str):
        vectorizer = TfidfVectorizer()
        return sparse.csr_array(vectorizer.fit_transform(rows)).sorted_indices(), list(
            vectorizer.get_feature_names_out()
        )
    if isinstance(rows[0], dict):
        return _table(pd.DataFrame(rows))
    cells = [np.ravel(row) for row in rows]
    if len(set(map(len, cells))) > 1:  # sequences of different lengths
        cells = [np.array([len(row), row.mean(), row.std(), *np.quantile(row, QUANTILES)]) for row in cells]
    return _table(pd.DataFrame(np.array(cells)).add_prefix("x"))


def _table(frame: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Standardise a frame's numbers, with gaps at the mean, and encode anything else one-hot."""
    blocks, names = [], []
    for name, column in frame.infer_objects().items():
        if column.dtype.kind in "mM":
            column = (column - column.min()).dt.total_seconds()
        if column.dtype.kind in "biuf":
            values = column.astype(float).replace([np.inf, -np.inf], np.nan)
            blocks.append(((values - values.mean()) / values.std()).fillna(0).to_numpy())
            names.append(str(name))
        else:
            texts = column.astype(object).map(str)
            for level in texts.value_counts().index[:MOST_LEVELS]:
                blocks.append((texts == level).to_numpy(float))
                names.append(f"{name}={level}")
    return np.column_stack(blocks), names
