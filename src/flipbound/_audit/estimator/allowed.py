"""The allow-list: models whose objective a flip changes in the one way that the proofs assume.

Types are compared exactly, since a subclass such as LogisticRegressionCV may fit something else.
"""

import math
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn import (
    decomposition,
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
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.class_weight import compute_class_weight

from flipbound._audit.estimator.unwrap import CutOff
from flipbound.evidence.audit.objective import Form

LABEL_BLIND = frozenset(
    {
        pre.Binarizer,
        pre.FunctionTransformer,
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
        decomposition.TruncatedSVD,
        feature_selection.VarianceThreshold,
        feature_extraction.DictVectorizer,
        feature_extraction.FeatureHasher,
        text.CountVectorizer,
        text.HashingVectorizer,
        text.TfidfTransformer,
        text.TfidfVectorizer,
        kernel_approximation.Nystroem,
        kernel_approximation.RBFSampler,
        random_projection.GaussianRandomProjection,
        random_projection.SparseRandomProjection,
        FrozenEstimator,
    }
)


class NotAllowed(Exception):
    """The message is the reason and the cure, as users read them."""


def provable_form(template: Any, labels: list[Any], cut_off: CutOff | None, positive: int) -> Form:
    """The objective that the model minimises, and the score at which its decision changes. ``positive`` is 0 or 1."""
    if len(labels) > 2:
        raise NotAllowed("proofs cover two classes; one class against the rest would get one")
    head = template
    while type(head) is Pipeline:
        for _, step in head.steps[:-1]:
            _require_label_blind(step)
        head = head[-1]
    if type(head) not in (LogisticRegression, RidgeClassifier):
        raise NotAllowed(
            f"proofs cover LogisticRegression and RidgeClassifier, not {type(head).__name__}; either of those, with "
            "fixed settings, would get one"
        )
    scale = _common_weight(head.class_weight, labels)
    if type(head) is RidgeClassifier:
        if head.positive:
            raise NotAllowed("with positive=True the fit is not linear in the labels; positive=False would get a proof")
        loss, penalty, intercept = "ridge", float(np.ravel(head.alpha)[0]), 0.0
    else:
        named = getattr(head, "penalty", "deprecated")
        if not (named == "l2" or (named == "deprecated" and not head.l1_ratio)) or math.isinf(head.C):
            raise NotAllowed(
                "proofs cover logistic regression with an L2 penalty only; a finite C and l1_ratio=0 would get one"
            )
        if getattr(head, "multi_class", None) == "multinomial":  # before scikit-learn 1.8; it halves the penalty
            raise NotAllowed("multi_class='multinomial' has another objective; its default would get a proof")
        loss, penalty = "logistic", 1 / float(head.C)
        intercept = penalty / float(head.intercept_scaling) ** 2 if head.solver == "liblinear" else 0.0
    threshold = 0.0
    if cut_off is not None:
        threshold = float(cut_off.threshold)
        threshold = float(logit(threshold)) if cut_off.method == "predict_proba" else threshold
        threshold = threshold if positive else -threshold
    return Form(loss, penalty / scale, intercept / scale if head.fit_intercept else None, threshold)


def _common_weight(class_weight: Any, labels: list[Any]) -> float:
    if class_weight is None:
        return 1.0
    classes = np.unique(labels)  # scikit-learn has its own way of matching labels to the keys
    weights = (
        set(compute_class_weight(class_weight, classes=classes, y=classes)) if isinstance(class_weight, dict) else ()
    )
    if len(weights) != 1 or min(weights) <= 0:
        raise NotAllowed("with class_weight, a flip also changes the rows' weights; sample_weight would get a proof")
    return float(min(weights))


def _require_label_blind(step: Any) -> None:
    inner = []
    if type(step) is Pipeline:
        inner = [part for _, part in step.steps]
    elif type(step) is FeatureUnion:
        inner = [part for _, part in step.transformer_list]
    elif type(step) is ColumnTransformer:
        inner = [step.remainder, *(part for _, part, _ in step.transformers)]
    elif not (step is None or isinstance(step, str) or type(step) in LABEL_BLIND):
        raise NotAllowed(
            f"{type(step).__name__} is not known to ignore the labels; fitting it once and wrapping it in "
            "FrozenEstimator would get a proof for that fixed encoding"
        )
    for part in inner:
        _require_label_blind(part)
