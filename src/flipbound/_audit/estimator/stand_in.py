"""Numbers for rows of any kind, by which a search can rank them: categories, gaps, images, sequences or texts."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from flipbound.utils.matrices import Matrix

MOST_LEVELS = 100  # of one column; the rarer ones share no feature
QUANTILES = np.linspace(0, 1, 5)


def stand_in(sides: tuple[Any, Any], scores: tuple[np.ndarray, np.ndarray]) -> tuple[Matrix, Matrix, tuple[str, ...]]:
    """For the training rows and the targets, and their names. The model's own ``scores`` are the last resort."""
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
    """Numbers standardised, with a gap at the mean; anything else one-hot."""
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
