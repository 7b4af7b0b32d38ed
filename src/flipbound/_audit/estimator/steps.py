"""What is known of the steps before a classifier: which ignore the labels, repeat, and take each row alone.

Each answer comes from a list, since trying a step on some rows shows nothing about others. Types are compared exactly,
as a subclass may do anything.
"""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn import (
    cluster,
    decomposition,
    discriminant_analysis,
    feature_extraction,
    feature_selection,
    impute,
    kernel_approximation,
    random_projection,
)
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion

from flipbound._audit.estimator.allowed import NotAllowed
from flipbound._audit.estimator.formula import Design, is_elementwise
from flipbound._audit.estimator.unwrap import is_pipeline
from flipbound.utils.matrices import dense

ALWAYS_RANDOM = frozenset(
    {
        decomposition.TruncatedSVD,
        kernel_approximation.Nystroem,
        kernel_approximation.RBFSampler,
        random_projection.GaussianRandomProjection,
        random_projection.SparseRandomProjection,
    }
)
# These ignore the labels and, once they are fitted, transform each row alone.
PLAIN = ALWAYS_RANDOM | {
    pre.Binarizer,
    pre.KBinsDiscretizer,
    pre.MaxAbsScaler,
    pre.MinMaxScaler,
    pre.Normalizer,
    pre.OneHotEncoder,
    pre.OrdinalEncoder,
    pre.PolynomialFeatures,
    pre.PowerTransformer,
    pre.QuantileTransformer,
    pre.RobustScaler,
    pre.SplineTransformer,
    pre.StandardScaler,
    impute.KNNImputer,
    impute.MissingIndicator,
    impute.SimpleImputer,
    decomposition.PCA,
    feature_selection.VarianceThreshold,
    feature_extraction.DictVectorizer,
    feature_extraction.FeatureHasher,
    text.CountVectorizer,
    text.HashingVectorizer,
    text.TfidfTransformer,
    text.TfidfVectorizer,
}
LABEL_BLIND = PLAIN | {pre.FunctionTransformer, FrozenEstimator, Design}
ROW_BY_ROW = PLAIN | {
    pre.TargetEncoder,
    cluster.KMeans,
    discriminant_analysis.LinearDiscriminantAnalysis,
    feature_selection.GenericUnivariateSelect,
    feature_selection.RFE,
    feature_selection.RFECV,
    feature_selection.SelectFdr,
    feature_selection.SelectFpr,
    feature_selection.SelectFromModel,
    feature_selection.SelectFwe,
    feature_selection.SelectKBest,
    feature_selection.SelectPercentile,
    feature_selection.SequentialFeatureSelector,
}
CONVERSIONS: tuple[Callable[..., Any], ...] = (np.asarray, np.array, dense)
LEAST_VARIANCE = 1000  # roundoffs of the greatest: a direction under this is noise, which whitening enlarges


def leaves(step: Any, name: str = "", path: str = "") -> Iterator[tuple[str, str, Any]]:
    """Yield the name, the path and the step for all that a container holds. A fitted one gives its fitted steps."""
    if is_pipeline(step):
        inner = step.steps
    elif type(step) is FeatureUnion:
        inner = step.transformer_list
    elif type(step) is ColumnTransformer:
        parts = getattr(step, "transformers_", [*step.transformers, ("remainder", step.remainder, None)])
        inner = [(name, part) for name, part, _ in parts]
    else:
        if not (step is None or isinstance(step, str)):
            yield name, path, step
        return
    for name, part in inner:
        yield from leaves(part, name, f"{path}{name}__")


def steps_before_head(model: Any) -> list[tuple[str, str, Any]]:
    return list(leaves(model))[:-1]


def require_label_blind(template: Any) -> None:
    for name, _, step in steps_before_head(template):
        if hasattr(step, "fit_resample"):
            raise NotAllowed(
                f"the step {name!r} ({type(step).__name__}) picks rows by their labels; class_weight='balanced' in "
                "its place would get a proof"
            )
        if type(step) not in LABEL_BLIND:
            raise NotAllowed(f"the step {name!r} ({type(step).__name__}) is not known to ignore the labels")


def require_steady(fitted: Any) -> None:
    for _, _, step in steps_before_head(fitted):
        if type(step) is decomposition.PCA and step.whiten and hasattr(step, "explained_variance_"):
            variances = step.explained_variance_
            if variances.min() <= LEAST_VARIANCE * np.finfo(variances.dtype).eps * variances.max():
                raise NotAllowed(
                    "PCA whitens a direction without variance, so rounding decides a feature; fewer components would "
                    "get a proof"
                )


def require_seeds(fitted: Any, unset: Sequence[str], n_rows: int) -> None:
    """Refuse a step that draws on a seed left ``unset``, since the user's own refit will not have the run's seed."""
    for _, path, step in steps_before_head(fitted):
        draws = type(step) in ALWAYS_RANDOM or n_rows > (getattr(step, "subsample", None) or n_rows)
        if type(step) is decomposition.PCA:
            draws = getattr(step, "_fit_svd_solver", "") not in ("full", "covariance_eigh")
        if draws and (name := f"{path}random_state") in unset:
            raise NotAllowed(f"the features are drawn anew in every fit; setting {name} would fix them")


def takes_each_row_alone(step: Any) -> bool:
    """Say whether a fitted step is known to give a row the same features, whichever rows are transformed beside it."""
    return all(_takes_each_row_alone(leaf) for _, _, leaf in leaves(step))


def _takes_each_row_alone(step: Any) -> bool:
    if type(step) is FrozenEstimator:
        return takes_each_row_alone(step.estimator)
    if type(step) is Design:
        return step.formula_.unknown_term is None
    if type(step) is pre.FunctionTransformer:
        keywords = step.kw_args or {}
        if any(step.func is conversion for conversion in (None, *CONVERSIONS)):
            return set(keywords) <= {"dtype"}
        return is_elementwise(step.func) and all(isinstance(value, Real | None) for value in keywords.values())
    return type(step) in ROW_BY_ROW
