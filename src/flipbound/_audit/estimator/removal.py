"""What removing rows does to the steps before a classifier, which are fitted again on the rows that are left.

Proofs follow three effects. A one-hot level or a word that vanishes is a coefficient of 0. A scaler only rescales the
penalty. And some steps stay as they are while certain rows are not all gone, which limits the changes that are covered.
"""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import feature_extraction, impute, kernel_approximation, random_projection
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.utils import _safe_indexing

from flipbound._audit.estimator.allowed import NotAllowed
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.estimator.samples import count, take
from flipbound.evidence.audit.objective import Form, is_standard
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.matrices import Matrix, dense

LEARN_NOTHING = frozenset(
    {
        pre.Binarizer,
        pre.Normalizer,
        pre.PolynomialFeatures,
        feature_extraction.FeatureHasher,
        text.HashingVectorizer,
        FrozenEstimator,
    }
)
RANDOM_PROJECTIONS = (random_projection.GaussianRandomProjection, random_projection.SparseRandomProjection)
MOST_SCALED_CELLS = 50_000_000  # of sparse rows, as the checker holds the scaled columns dense
MOST_TRIED_ROWS = 5000  # on each of which a function is called alone
LEAST_SPREAD = 1e-8  # of a column's mean: well under this, a scaler takes the column for a constant


@dataclass(frozen=True, eq=False)
class Effect:
    """On a step's output."""

    changes: bool = False  # whether columns vanish or are rescaled
    identity: bool = False  # whether the step passes its rows on as they are
    scaled: tuple[int, ...] = ()
    needed: tuple[np.ndarray, ...] = ()  # sets of rows, of each of which one must be left
    dense_for: float = np.inf  # so many rows may go before the output can turn sparse

    def with_limits_of(self, other: Effect) -> Effect:
        return replace(self, needed=self.needed + other.needed, dense_for=min(self.dense_for, other.dense_for))


def under_removal(form: Form, fit: FittedModel, X: Matrix, threat: Threat) -> Form:
    """The form, with what the fitted steps add to it. ``X`` is their output. Raises NotAllowed for other steps."""
    examples = fit.refitter.examples
    try:
        with fit.refitter.running():
            effect = _of_chain(fit.transformers, examples.X, examples.targets)
    except RefitError as error:
        if isinstance(error.__cause__, NotAllowed):
            raise error.__cause__ from None
        raise _refusal("before the model", "and could not be followed one part at a time") from None
    limits = [threat.count(rows) - 1 for rows in effect.needed if threat.editable[rows].all()]
    if isinstance(fit.head, RidgeClassifier) and fit.head.solver == "auto" and effect.dense_for < np.inf:
        limits.append(int((threat.most_rows[1:] <= effect.dense_for).sum()))  # sparse rows would get another solver
    return replace(form, standardised=_standardised(form, X, effect.scaled), most_changes=min(limits, default=None))


def _standardised(form: Form, X: Matrix, scaled: tuple[int, ...]) -> tuple[int, ...]:
    """Without the constant columns, which a scaler leaves as they are."""
    if not scaled:
        return ()
    if form.intercept_penalty != 0 or form.intercept_l1_penalty:
        raise _refusal("StandardScaler", "and only an intercept without a penalty makes up for its new means")
    if sparse.issparse(X) and X.shape[0] * len(scaled) > MOST_SCALED_CELLS:
        raise _refusal("StandardScaler", "on too many sparse columns for a proof to follow")
    columns = dense(X[:, list(scaled)])
    varying = np.ptp(columns, axis=0) > 0
    if not is_standard(columns[:, varying]).all():
        raise _refusal("StandardScaler", "and does not give every column a variance of 1")
    return tuple(np.array(scaled)[varying].tolist())


def _refusal(step: str, consequence: str = "which changes the other rows' features") -> NotAllowed:
    return NotAllowed(
        f"the step {step} is fitted again on the rows that are left, {consequence}; FrozenEstimator(fitted_step) in "
        "its place would get a proof, for that encoding held fixed"
    )


def _of_chain(steps: list[Any], rows: Any, targets: Any) -> Effect:
    total, culprit = Effect(identity=True), ""
    for step in steps:
        effect = _of_step(step, rows, targets)
        if total.changes and not (effect.identity or type(step) is pre.StandardScaler):
            raise _refusal(culprit, f"which changes what {type(step).__name__} is given")
        if not effect.identity:
            total, culprit = effect.with_limits_of(total), type(step).__name__
        rows, targets = _transformed(step, rows), _transformed(step, targets)
    return total


def _transformed(step: Any, rows: Any) -> Any:
    return step.transform(deepcopy(rows)) if hasattr(step, "transform") else rows  # it may work in place


def _of_step(step: Any, rows: Any, targets: Any) -> Effect:
    kind = type(step)
    if isinstance(step, str) or step is None or (kind is pre.FunctionTransformer and step.func is None):
        return Effect(identity=True)
    if hasattr(step, "steps") and kind is not FrozenEstimator:
        return _of_chain([inner for _, inner in step.steps], rows, targets)
    if _learns_nothing(step):
        return Effect()
    if kind is pre.FunctionTransformer:
        return _of_function(step, rows)
    if kind is ColumnTransformer and not step.transformer_weights:
        return _of_columns(step, rows, targets)
    if kind is pre.StandardScaler and step.with_std and (step.scale_ > LEAST_SPREAD * np.abs(step.mean_)).all():
        return Effect(changes=True, scaled=tuple(range(step.n_features_in_)))
    if kind in (pre.OneHotEncoder, pre.OrdinalEncoder) and step.min_frequency is step.max_categories is None:
        return _of_encoder(step, rows if hasattr(rows, "iloc") else pd.DataFrame(np.asarray(rows), dtype=object))
    if kind in (impute.SimpleImputer, impute.KNNImputer):
        return _of_imputer(step, rows, targets)
    if kind is feature_extraction.DictVectorizer or (kind is text.CountVectorizer and _keeps_every_word(step)):
        return Effect(changes=True)
    raise _refusal(kind.__name__)


def _learns_nothing(step: Any) -> bool:
    kind = type(step)
    return (
        kind in LEARN_NOTHING
        or (kind is kernel_approximation.RBFSampler and step.gamma != "scale")
        or (kind in RANDOM_PROJECTIONS and step.n_components != "auto")
        or (kind is text.CountVectorizer and step.vocabulary is not None)
    )


def _of_function(step: pre.FunctionTransformer, rows: Any) -> Effect:
    """A function may use the other rows, as when it fills gaps with a column's median. So each row is tried alone."""
    if isinstance(step.func, np.ufunc) or getattr(step.func, "__module__", "").startswith("flipbound."):
        return Effect()

    def cells(some: Any) -> np.ndarray:
        output = _transformed(step, some)
        return np.asarray(dense(output) if sparse.issparse(output) else output, object)

    if (n := count(rows, "X")) <= MOST_TRIED_ROWS:
        alone = np.concatenate([cells(take(rows, [i])) for i in range(n)])
        if pd.Series(alone.ravel()).equals(pd.Series(cells(rows).ravel())):
            return Effect()
    raise NotAllowed(
        "the function of a FunctionTransformer is not shown to take each row alone, so removing rows may change the "
        "others' features; applying it to the table before the audit would get a proof, for those features held fixed"
    )


def _keeps_every_word(step: text.CountVectorizer) -> bool:
    # A whole number counts documents, and a float is a share of them.
    return (repr(step.min_df), repr(step.max_df), step.max_features) == ("1", "1.0", None)


def _of_columns(step: ColumnTransformer, rows: Any, targets: Any) -> Effect:
    if any(callable(columns) and type(columns) is not make_column_selector for *_, columns in step.transformers):
        raise _refusal("ColumnTransformer", "and its function may then pick other columns")
    total, outputs = Effect(), []
    tables = [np.asarray(part, object) if isinstance(part, list) else part for part in (rows, targets)]
    for name, inner, columns in step.transformers_:
        if (output := step.output_indices_[name]).stop > output.start:
            its_rows, its_targets = (_safe_indexing(table, columns, axis=1) for table in tables)
            effect = _of_step(inner, its_rows, its_targets)
            scaled = total.scaled + tuple(output.start + column for column in effect.scaled)
            total = replace(total, changes=total.changes or effect.changes, scaled=scaled).with_limits_of(effect)
            outputs.append(_transformed(inner, its_rows))
    if step.sparse_output_ or not any(map(sparse.issparse, outputs)):
        return total
    return total.with_limits_of(Effect(dense_for=_dense_for(outputs, step.sparse_threshold)))


def _dense_for(outputs: list[Any], threshold: float) -> int:
    """A ColumnTransformer's output turns sparse once under this share of its cells is stored. Fuller rows go first."""
    m, widths = count(outputs[0], "X"), [np.shape(part)[1] for part in outputs]
    stored = sum(
        np.diff(part.tocsr().indptr) if sparse.issparse(part) else np.full(m, width)
        for part, width in zip(outputs, widths, strict=True)
    )
    shares = np.sort(stored).cumsum() / (np.arange(1, m + 1) * sum(widths))
    return max(int((shares >= threshold).sum()) - 1, 0)


def _of_encoder(step: pre.OneHotEncoder | pre.OrdinalEncoder, rows: pd.DataFrame) -> Effect:
    if not isinstance(step.categories, str):
        return Effect()
    needed = []
    for j, categories in enumerate(step.categories_):
        column = rows.iloc[:, j]
        if column.dtype == object:  # to scikit-learn None and NaN are two levels, and to pandas one
            column = pd.Series([Ellipsis if cell is None else cell for cell in column], dtype=object)
            categories = [Ellipsis if level is None else level for level in categories]
        if isinstance(step, pre.OrdinalEncoder):  # without one level, the later ones get other numbers
            levels = categories
        elif step.drop is None:
            continue
        elif isinstance(step.drop, str) and step.drop == "if_binary":  # the commonest three decide if it is binary
            levels = column.value_counts(dropna=False).loc[lambda counts: counts > 0].index[:3]
        else:  # without the dropped level, another is dropped
            levels = [categories[step.drop_idx_[j]]]
        needed += [np.flatnonzero(column.isna() if pd.isna(level) else column.isin([level])) for level in levels]
    return Effect(changes=isinstance(step, pre.OneHotEncoder), needed=tuple(needed))


def _of_imputer(step: impute.SimpleImputer | impute.KNNImputer, rows: Any, targets: Any) -> Effect:
    def gaps(part: Any) -> np.ndarray:
        frame = pd.DataFrame(dense(part) if sparse.issparse(part) else part)
        return (frame.isna() | frame.isin([step.missing_values])).to_numpy()

    if not gaps(rows).any() and not gaps(targets).any():
        return Effect(identity=True)
    if getattr(step, "strategy", None) == "constant" and not step.add_indicator:  # it may drop a column that is empty
        return Effect(needed=tuple(np.flatnonzero(~column) for column in gaps(rows).T if not column.all()))
    raise _refusal(type(step).__name__)
