"""The allow-list: models whose objective a flip changes in the one way that the proofs assume.

Types are compared exactly, since a subclass such as LogisticRegressionCV may fit something else.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, RidgeClassifier, RidgeClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_class_weight

from flipbound._audit.estimator.statsmodels import StatsmodelsClassifier, StatsmodelsLogit
from flipbound._audit.estimator.unwrap import CutOff, is_pipeline
from flipbound.evidence.audit.objective import Formulation

BALANCES_WEIGHTS = "sample_weight" in inspect.signature(compute_class_weight).parameters  # since scikit-learn 1.7


class NotAllowed(Exception):
    """A model is not on the allow-list. The message is the reason and the cure, as users read them."""


def provable_head(template: Any) -> Any:
    """Return the last step, through the pipelines that are known."""
    return provable_head(template[-1]) if is_pipeline(template) else template


def provable_form(head: Any, labels: list[Any], cut_off: CutOff | None, positive: int) -> Formulation:
    """Return the objective that a last step minimises, and the score at which its decision changes.

    ``positive`` is 0 or 1.
    """
    together = len(labels) > 2 and type(head) is not OneVsRestClassifier
    if type(head) is OneVsRestClassifier:
        head, labels = head.estimator, labels if len(labels) > 2 else [int(label == max(labels)) for label in labels]
    if type(head) is StatsmodelsClassifier:
        raise NotAllowed("its link is not the logit; Logit, or a binomial GLM with its default link, would get a proof")
    if type(head) is CalibratedClassifierCV and head.ensemble is not False and type(head.estimator) in OBJECTIVES:
        raise NotAllowed(
            "CalibratedClassifierCV averages a model for each fold; ensemble=False with freeze=True (--freeze) would "
            "get a proof"
        )
    chooses = type(head) is RidgeClassifierCV and (np.size(head.alphas) > 1 or head.cv is not None)
    if type(head) not in OBJECTIVES or chooses:
        raise NotAllowed(
            f"proofs cover LogisticRegression, RidgeClassifier, LinearSVC and statsmodels' logit, not "
            f"{type(head).__name__}; one of those, with fixed settings, would get one"
        )
    form = replace(_weighted(OBJECTIVES[type(head)](head), head, labels), covers_emptying=True)
    if together and form.loss == "logistic":
        if (
            form.l1_penalty
            or not form.penalty
            or getattr(head, "multi_class", None) == "ovr"
            or head.solver == "liblinear"
        ):
            raise NotAllowed(
                "a softmax is proved with an L2 penalty only; OneVsRestClassifier around it would get a proof"
            )
        form = replace(form, softmax=True)
    if cut_off is None:
        return form
    threshold = float(logit(float(cut_off.threshold)) if cut_off.method == "predict_proba" else cut_off.threshold)
    if cut_off.method == "predict_proba" and form.loss != "logistic":
        raise NotAllowed(
            "its probabilities are not its scores' sigmoid; a cut-off on decision_function would get a proof"
        )
    return replace(form, threshold=threshold if positive else -threshold)


def _ridge(head: RidgeClassifier) -> Formulation:
    if head.positive:
        raise NotAllowed("with positive=True the fit is constrained; positive=False would get a proof")
    if len(set(np.ravel(head.alpha))) > 1:
        raise NotAllowed("its classes have different penalties; one alpha for all would get a proof")
    return Formulation("ridge", float(np.ravel(head.alpha)[0]), 0.0 if head.fit_intercept else None, 0.0)


def _logistic(head: LogisticRegression) -> Formulation:
    if getattr(head, "multi_class", None) == "multinomial":  # before scikit-learn 1.8; it halves the penalty
        raise NotAllowed("multi_class='multinomial' has another objective; its default would get a proof")
    named = getattr(head, "penalty", "deprecated")
    l1_ratio = {"l1": 1.0, "l2": 0.0}.get(named, float(head.l1_ratio or 0))
    return _penalised(
        "logistic", head, 0.0 if named is None else 1 / float(head.C), l1_ratio, head.solver == "liblinear"
    )


def _linear_svc(head: LinearSVC) -> Formulation:
    if head.loss != "squared_hinge" or head.multi_class != "ovr":
        raise NotAllowed(
            "proofs cover LinearSVC's squared hinge, one class against the rest; its defaults would get one"
        )
    return _penalised("squared_hinge", head, 1 / float(head.C), float(head.penalty == "l1"), liblinear=True)


def _penalised(loss: str, head: Any, strength: float, l1_ratio: float, liblinear: bool) -> Formulation:
    """Describe a penalised loss. liblinear's intercept is a constant column's coefficient, and is penalised too."""
    l2, l1 = strength * (1 - l1_ratio), strength * l1_ratio
    share = 1 / float(head.intercept_scaling) if liblinear else 0.0
    return Formulation(loss, l2, l2 * share**2 if head.fit_intercept else None, 0.0, l1, l1 * share)


OBJECTIVES: dict[type, Callable[[Any], Formulation]] = {
    RidgeClassifier: _ridge,
    RidgeClassifierCV: lambda head: Formulation(
        "ridge", float(np.ravel(head.alphas)[0]), 0.0 if head.fit_intercept else None, 0.0
    ),
    LogisticRegression: _logistic,
    LinearSVC: _linear_svc,
    StatsmodelsLogit: lambda _: Formulation("logistic", 0.0, None, 0.0),
}


def _weighted(form: Formulation, head: Any, labels: list[Any]) -> Formulation:
    class_weight = getattr(head, "class_weight", None)
    if class_weight is None:
        return form
    if len(labels) > 2:
        raise NotAllowed("class weights are proved for two classes; sample_weight would get a proof for more")
    if class_weight == "balanced":
        counts_weights = form.loss != "ridge" and BALANCES_WEIGHTS
        return replace(form, balance="weights" if counts_weights else "rows")
    classes = np.unique(labels)  # scikit-learn has its own way of matching labels to the keys
    by_label = dict(zip(classes.tolist(), compute_class_weight(class_weight, classes=classes, y=classes), strict=True))
    if min(by_label.values()) <= 0:
        raise NotAllowed("a class has no weight; a positive one would get a proof")
    return replace(form, class_weights=tuple(float(by_label[label]) for label in labels))
