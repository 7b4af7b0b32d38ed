"""What removing rows does to the steps before a classifier, which are fitted again on the rows that are left.

Proofs follow three effects. A one-hot level or a word that vanishes is a coefficient of 0. A scaler only rescales the
penalty. And some steps stay as they are while certain rows are not all gone, which limits the changes that are covered.
"""

from __future__ import annotations

from collections.abc import Sequence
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
from flipbound._audit.estimator.examples import count
from flipbound._audit.estimator.formula import Design, Formula
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.estimator.steps import leaves, takes_each_row_alone
from flipbound._audit.estimator.unwrap import is_pipeline
from flipbound._audit.reasons import Ceiling
from flipbound.data.cells import plain
from flipbound.errors import counted, quoted
from flipbound.evidence.audit.objective import Formulation, is_standard
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.matrices import Matrix, dense

LEARN_NOTHING = frozenset(
    {pre.Binarizer, pre.Normalizer, pre.PolynomialFeatures, feature_extraction.FeatureHasher, text.HashingVectorizer}
)
RANDOM_PROJECTIONS = (random_projection.GaussianRandomProjection, random_projection.SparseRandomProjection)
MOST_SCALED_CELLS = 50_000_000  # of sparse rows, as the checker holds the scaled columns dense
LEAST_SPREAD = 1e-8  # of a column's mean: well under this, a scaler takes the column for a constant
FEWER_LEVELS = "merging rare levels, or freeze=True (--freeze), would raise it"
TURNS_SPARSE = (
    "turn a ColumnTransformer's output sparse, which gives ridge another solver; sparse_threshold=0, or freeze=True "
    "(--freeze), would raise it"
)


@dataclass(frozen=True, eq=False)
class Effect:
    """What removing rows does to a step's output."""

    changes: bool = False  # whether columns vanish or are rescaled
    identity: bool = False  # whether the step passes its rows on as they are
    scaled: tuple[int, ...] = ()
    vanishing: tuple[int, ...] = ()  # for each column that can vanish, the number of rows that must go first
    needed: tuple[tuple[np.ndarray, str], ...] = ()  # sets of rows, of each of which one must be left; and their names
    dense_for: float = np.inf  # so many rows may go before the output can turn sparse
    roundoff: float = 0.0  # of the coarsest type that a scaler works in

    def with_limits_of(self, other: Effect) -> Effect:
        return replace(
            self,
            needed=self.needed + other.needed,
            dense_for=min(self.dense_for, other.dense_for),
            roundoff=max(self.roundoff, other.roundoff),
        )


@dataclass(frozen=True)
class UnderRemoval:
    form: Formulation
    roundoff: float  # of the features that a refit's scalers give
    ceiling: Ceiling | None


def under_removal(form: Formulation, fit: FittedModel, X: Matrix, threat: Threat) -> UnderRemoval:
    """Add to the form what the fitted steps do, given their output ``X``. Raises NotAllowed for other steps."""
    examples = fit.refitter.examples
    _require_unweighted_scalers(fit)
    try:
        with fit.refitter.running():
            effect = _of_chain(fit.transformers, examples.X, examples.targets)
    except RefitError as error:
        if isinstance(error.__cause__, NotAllowed):
            raise error.__cause__ from None
        raise _refusal("before the model", "and could not be followed one part at a time") from None
    limits = _ceilings(threat, effect.needed, "take away {}, which alters other rows' features; " + FEWER_LEVELS)
    if isinstance(fit.head, RidgeClassifier) and fit.head.solver == "auto" and effect.dense_for < np.inf:
        changes = int((threat.most_rows[1:] <= effect.dense_for).sum()) + 1
        limits.append(Ceiling(changes, f"{counted(changes, 'change')} can {TURNS_SPARSE}"))
    most_changes = min((limit.changes - 1 for limit in limits), default=None)
    if not (form.penalty or form.l1_penalty):  # a level with one class has no finite coefficient, so proofs end there
        sides = [(rows[examples.y[rows] == c], name) for rows, name in effect.needed for c in np.unique(examples.y)]
        limits += _ceilings(
            threat, sides, "leave only one class in {}; merging rare levels, or a penalty, would raise it"
        )
    form = replace(form, standardised=_standardised(form, X, effect.scaled), most_changes=most_changes)
    return UnderRemoval(form, effect.roundoff, min(limits, key=lambda limit: limit.changes, default=None))


def _ceilings(threat: Threat, sets: Sequence[tuple[np.ndarray, str]], effect: str) -> list[Ceiling]:
    counts = [(threat.count(rows), name) for rows, name in sets if len(rows) and threat.editable[rows].all()]
    return [Ceiling(n, f"{counted(n, 'change')} can {effect.format(name)}") for n, name in counts]


def _require_unweighted_scalers(fit: FittedModel) -> None:
    """Refuse a scaler that weighs rows, since a proof follows only one that counts every row once."""
    params, steps = fit.refitter.params, list(leaves(fit.model))
    for _, _, step in steps:
        if type(step) is not pre.StandardScaler or not params:
            continue
        if fit.refitter.config["enable_metadata_routing"]:
            weighted = bool(step.get_metadata_routing().consumes("fit", params))
        else:
            weighted = not all(name.startswith(steps[-1][1]) for name in params)
        if weighted:
            raise _refusal("StandardScaler", "with weights, which a proof does not follow")


def _standardised(form: Formulation, X: Matrix, scaled: tuple[int, ...]) -> tuple[int, ...]:
    """List the standardised columns, without the constant ones, which a scaler leaves as they are."""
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
    return NotAllowed(f"the step {step} is fitted again on the rows that are left, {consequence}")


def _of_chain(steps: list[Any], rows: Any, targets: Any) -> Effect:
    total, culprit = Effect(identity=True), ""
    for step in steps:
        effect = _of_step(step, rows, targets)
        # An imputer that looks for some number may find it among the changed features.
        finds_gaps = any(not pd.isna(getattr(leaf, "missing_values", None)) for _, _, leaf in leaves(step))
        if total.changes and (finds_gaps or not (effect.identity or type(step) is pre.StandardScaler)):
            raise _refusal(culprit, f"which changes what {type(step).__name__} is given")
        if not effect.identity:
            total = replace(effect, vanishing=total.vanishing + effect.vanishing).with_limits_of(total)
            culprit = type(step).__name__
        rows, targets = _transformed(step, rows), _transformed(step, targets)
    return total


def _transformed(step: Any, rows: Any) -> Any:
    return step.transform(deepcopy(rows)) if hasattr(step, "transform") else rows  # it may work in place


def _of_step(step: Any, rows: Any, targets: Any) -> Effect:
    kind = type(step)
    if isinstance(step, str) or step is None or (kind is pre.FunctionTransformer and step.func is None):
        return Effect(identity=True)
    if is_pipeline(step):
        return _of_chain([inner for _, inner in step.steps], rows, targets)
    if _learns_nothing(step):
        return Effect()
    if kind is Design:
        return _of_formula(step.formula_, rows)
    if kind in (pre.FunctionTransformer, FrozenEstimator):
        if takes_each_row_alone(step):
            return Effect()
        raise NotAllowed(
            f"a {kind.__name__} holds what is not known to take each row alone, so removing rows may change the "
            "others' features"
        )
    if kind is ColumnTransformer and not step.transformer_weights:
        return _of_columns(step, rows, targets)
    if kind is pre.StandardScaler and step.with_std and (step.scale_ > LEAST_SPREAD * np.abs(step.mean_)).all():
        roundoff = float(np.finfo(_coarsest_type(_transformed(step, rows))).eps) / 2
        return Effect(changes=True, scaled=tuple(range(step.n_features_in_)), roundoff=roundoff)
    if kind in (pre.OneHotEncoder, pre.OrdinalEncoder) and step.min_frequency is step.max_categories is None:
        return _of_encoder(step, rows)
    if kind in (impute.SimpleImputer, impute.KNNImputer):
        return _of_imputer(step, rows, targets)
    if kind is feature_extraction.DictVectorizer or (kind is text.CountVectorizer and _keeps_every_word(step)):
        return Effect(changes=True, vanishing=_supports(_transformed(step, rows)))
    raise _refusal(kind.__name__)


def _learns_nothing(step: Any) -> bool:
    kind = type(step)
    return (
        kind in LEARN_NOTHING
        or (kind is kernel_approximation.RBFSampler and step.gamma != "scale")
        or (kind in RANDOM_PROJECTIONS and step.n_components != "auto")
        or (kind is text.CountVectorizer and step.vocabulary is not None)
    )


def _coarsest_type(output: Any) -> np.dtype:
    if hasattr(output, "iloc"):
        return min(output.dtypes, key=lambda dtype: dtype.itemsize)
    return output.dtype if sparse.issparse(output) else np.asarray(output).dtype


def _supports(output: Any) -> tuple[int, ...]:
    """Count the rows that have a value in each column."""
    cells = output if sparse.issparse(output) else np.asarray(output)
    return tuple(np.ravel((cells != 0).sum(axis=0)).tolist())


def _of_formula(formula: Formula, rows: Any) -> Effect:
    """Describe what removals do to a formula's columns. Without a level, a refit codes the others differently."""
    if (term := formula.unknown_term) is not None:
        raise NotAllowed(
            f"the formula's term {quoted(term)} is not known to take each row alone, so removing rows may change the "
            "others' features"
        )
    columns = [pd.Series(np.asarray(rows[name]), name=name) for name in formula.categorical_columns]
    return Effect(needed=tuple(_level(column, level) for column in columns for level in column.unique()))


def _level(column: pd.Series, level: Any) -> tuple[np.ndarray, str]:
    rows = np.flatnonzero(column.isna() if pd.isna(level) else column.isin([level]))
    return rows, f"the level {quoted(None if level is Ellipsis else plain(level))} of column {quoted(column.name)}"


def _keeps_every_word(step: text.CountVectorizer) -> bool:
    # A whole number counts documents, and a float is a share of them.
    return (repr(step.min_df), repr(step.max_df), step.max_features) == ("1", "1.0", None)


def _of_columns(step: ColumnTransformer, rows: Any, targets: Any) -> Effect:
    if any(callable(columns) and type(columns) is not make_column_selector for *_, columns in step.transformers):
        raise _refusal("ColumnTransformer", "and its function may then pick other columns")
    total, outputs = Effect(), []
    tables = [np.asarray(part, object) if isinstance(part, list) else part for part in (rows, targets)]
    for name, inner, columns in step.transformers_:
        its_rows, its_targets = (_safe_indexing(table, columns, axis=1) for table in tables)
        if isinstance(inner, str) or np.shape(its_rows)[1:] == (0,):  # it is dropped, or is given no column
            continue
        effect, start = _of_step(inner, its_rows, its_targets), step.output_indices_[name].start
        scaled = total.scaled + tuple(start + column for column in effect.scaled)
        vanishing = total.vanishing + effect.vanishing
        total = replace(total, changes=total.changes or effect.changes, scaled=scaled, vanishing=vanishing)
        total = total.with_limits_of(effect)
        outputs.append((_transformed(inner, its_rows), effect))
    if step.sparse_output_ or not any(sparse.issparse(output) for output, _ in outputs):
        return total
    return total.with_limits_of(Effect(dense_for=_dense_for(outputs, step.sparse_threshold)))


def _dense_for(outputs: list[tuple[Any, Effect]], threshold: float) -> int:
    """Count the removals that keep a ColumnTransformer's output dense, with this share of its cells stored.

    At worst the fullest rows go first, and every column of a dense part vanishes as soon as it can.
    """
    m, width = count(outputs[0][0], "X"), sum(np.shape(part)[1] for part, _ in outputs)
    stored = sum(
        np.diff(part.tocsr().indptr) if sparse.issparse(part) else np.full(m, np.shape(part)[1]) for part, _ in outputs
    )
    supports = np.sort([n for part, effect in outputs if not sparse.issparse(part) for n in effect.vanishing])
    removed = np.arange(m)
    vanished, mean_stored = np.searchsorted(supports, removed, "right"), np.sort(stored).cumsum()[::-1] / (m - removed)
    return max(int((mean_stored - vanished >= threshold * (width - vanished)).sum()) - 1, 0)


def _of_encoder(step: pre.OneHotEncoder | pre.OrdinalEncoder, rows: Any) -> Effect:
    if not isinstance(step.categories, str):
        return Effect()
    frame, needed = rows if hasattr(rows, "iloc") else pd.DataFrame(np.asarray(rows), dtype=object), []
    for j, categories in enumerate(step.categories_):
        column = frame.iloc[:, j]
        if column.dtype == object:  # to scikit-learn None and NaN are two levels, and to pandas one
            column = pd.Series([Ellipsis if cell is None else cell for cell in column], dtype=object, name=column.name)
            categories = [Ellipsis if level is None else level for level in categories]
        if isinstance(step, pre.OrdinalEncoder):  # without one level, the later ones get other numbers
            levels = categories
        elif step.drop is None:
            continue
        elif isinstance(step.drop, str) and step.drop == "if_binary":  # the commonest three decide if it is binary
            levels = column.value_counts(dropna=False).loc[lambda counts: counts > 0].index[:3]
        else:  # without the dropped level, another is dropped
            levels = [categories[step.drop_idx_[j]]]
        needed += [_level(column, level) for level in levels]
    if isinstance(step, pre.OrdinalEncoder):
        return Effect(needed=tuple(needed))
    return Effect(changes=True, vanishing=_supports(_transformed(step, rows)), needed=tuple(needed))


def _of_imputer(step: impute.SimpleImputer | impute.KNNImputer, rows: Any, targets: Any) -> Effect:
    def gaps(part: Any) -> np.ndarray:
        frame = pd.DataFrame(dense(part) if sparse.issparse(part) else part)
        return (frame.isna() | frame.isin([step.missing_values])).to_numpy()

    if not gaps(rows).any() and not gaps(targets).any():
        return Effect(identity=True)
    if getattr(step, "strategy", None) == "constant" and not step.add_indicator:  # it may drop a column that is empty
        filled = [np.flatnonzero(~column) for column in gaps(rows).T if not column.all()]
        return Effect(needed=tuple((rows, "all values of a column with gaps") for rows in filled))
    raise _refusal(type(step).__name__)
