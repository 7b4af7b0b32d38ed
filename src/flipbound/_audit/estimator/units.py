"""The way back from scaled features to the user's own units, for showing rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from flipbound._audit.estimator.examples import Examples
from flipbound._audit.estimator.samples import take
from flipbound.utils.matrices import Matrix, dense

SAMPLE = 500  # rows that a rescaling is recognised on
MOST_COLUMNS = 5000


def own_units(examples: Examples, X: Matrix, names: Sequence[str]) -> np.ndarray:
    """For each feature a factor and an offset that undo its scaling; 1 and 0 if it is no rescaled column."""
    units, step = np.tile([1.0, 0.0], (len(names), 1)), max(1, X.shape[0] // SAMPLE)
    is_table = isinstance(examples.X, pd.DataFrame | np.ndarray) or sparse.issparse(examples.X)
    if not is_table or examples.X.ndim != 2 or max(X.shape[1], examples.X.shape[1]) > MOST_COLUMNS:
        return units
    raw, features = take(examples.X, range(0, X.shape[0], step)), dense(X[::step])
    if not isinstance(raw, pd.DataFrame):
        raw = pd.DataFrame(dense(raw), columns=examples.columns or [f"x{j}" for j in range(raw.shape[1])])
    columns = {str(name): column for name, column in raw.select_dtypes("number", exclude="timedelta").items()}
    for j, name in enumerate(names):
        if (column := columns.get(name.rpartition("__")[2])) is None:
            continue
        values = column.to_numpy(float, na_value=np.nan)
        scaled, values = features[np.isfinite(values), j], values[np.isfinite(values)]
        if len(values):
            factor = np.ptp(values) / np.ptp(scaled) if np.ptp(scaled) else 1.0
            offsets = values - factor * scaled
            units[j] = (factor, offsets[0]) if np.ptp(offsets) <= 1e-4 * np.ptp(values) else units[j]
    return units
