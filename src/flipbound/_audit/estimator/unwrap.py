"""From the estimator that the user hands in to a template for repeatable refits, and its rule for deciding."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.estimator.statsmodels import as_pipeline, is_statsmodels, require_binary
from flipbound.errors import InputError, listing, quoted
from flipbound.utils.seeds import parameters, seed_all


@dataclass(frozen=True)
class CutOff:
    """``label`` is predicted where the response for it is ``threshold`` or more; None is the later class."""

    threshold: Any  # in the type that it was given in, which decides a tie with a float32 response
    label: Any
    method: str = "auto"  # once it is resolved, "predict_proba" or "decision_function"

    @classmethod
    def of(cls, wrapper: FixedThresholdClassifier | TunedThresholdClassifierCV) -> CutOff:
        if isinstance(wrapper, FixedThresholdClassifier):
            return cls(wrapper.threshold, wrapper.pos_label, wrapper.response_method)
        return cls(wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label(), wrapper.response_method)

    def resolved(self, model: Any, labels: np.ndarray) -> CutOff:
        """Replace "auto" by what it means for this model. Raises InputError if the cut-off does not suit it."""
        threshold, method = self.threshold, self.method
        if len(labels) != 2:
            raise InputError(f"A cut-off needs two classes, and there are {len(labels):,}. Leave it out.")
        _require_class(self.label, labels)
        if method == "auto":
            method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
        if isinstance(threshold, str) and threshold == "auto":
            threshold = 0.5 if method == "predict_proba" else 0.0
        if not hasattr(model, method):
            raise InputError("A cut-off needs a probability or a score, and this model gives neither. Leave it out.")
        if not isinstance(threshold, Real) or not np.isfinite(float(threshold)):
            raise InputError(f"The threshold is {quoted(threshold)}. Give a number.")
        if method == "predict_proba" and not 0 < float(threshold) < 1:
            raise InputError(
                f"The threshold is {threshold}. It is a probability for this model: give one between 0 and 1."
            )
        return replace(self, threshold=threshold, method=method)


def position_of(label: Any, labels: np.ndarray) -> int:
    """Find the class that a cut-off or ``pos_label`` names. None is the later one."""
    return labels.tolist().index(max(labels.tolist()) if label is None else label)


@dataclass(frozen=True, eq=False)
class Unwrapped:
    template: Any  # unfitted, and with every source of randomness seeded
    fitted: Any | None
    cut_off: CutOff | None
    seeded: tuple[str, ...]  # the parameters that the seed went to

    def positive(self, labels: np.ndarray, pos_label: Any) -> int:
        """Return the position of the class that the cut-off, or else ``pos_label``, names; by default the later one."""
        return position_of(self.cut_off.label if self.cut_off else pos_label, labels)

    @property
    def name(self) -> str:
        """The classifier with its settings, after the types of the steps before it."""
        before, head = [], self.template
        while isinstance(head, Pipeline):
            before += [type(step).__name__ for _, step in head.steps[:-1] if hasattr(step, "fit")]
            head = head[-1]
        return ", then ".join([*before, one_line(head)])

    @property
    def head_prefix(self) -> str:
        """What the names of the last step's parameters start with."""
        prefix, head = "", self.template
        while isinstance(head, Pipeline):
            prefix, head = f"{prefix}{head.steps[-1][0]}__", head[-1]
        return prefix

    @property
    def description(self) -> str:
        return one_line(self.template)


def one_line(estimator: Any) -> str:
    """Describe an estimator on one line, without memory addresses, so that it is the same in every process."""
    text = estimator.__repr__(N_CHAR_MAX=100_000) if isinstance(estimator, BaseEstimator) else repr(estimator)
    text = " ".join(text.split())
    return re.sub(r"<(?:\w+\.)*(\w+) object>", r"<\1>", re.sub(r" at 0x[0-9a-fA-F]+", "", text))


def require_classifier(estimator: Any, y: Any = None) -> None:
    """Refuse anything else, before its labels are read. ``y`` only helps to name the cure."""
    if is_statsmodels(estimator):
        require_binary(estimator)
    elif not isinstance(estimator, type) and _is_regressor(estimator):
        two_values = y is not None and np.ndim(y) == 1 and len(set(np.asarray(y).tolist())) == 2
        cure = "Give a classifier, such as LogisticRegression()."
        if two_values:
            cure = "For least squares on two labels, give RidgeClassifier, which fits the same model."
        raise InputError(f"flipbound audits classifiers, not regression, and {one_line(estimator)[:80]} is one. {cure}")
    elif getattr(estimator, "refit", None) is False and hasattr(estimator, "error_score"):
        raise InputError("The search has refit=False, so it makes no decisions. Set refit=True, or give its choice.")
    elif isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        given = f"the class {estimator.__name__}" if isinstance(estimator, type) else f"a {type(estimator).__name__}"
        raise InputError(
            f"The model is {given}, not a classifier. Give an object with fit and predict, such as "
            "LogisticRegression(), alone or as the last step of a Pipeline."
        )


def unwrap(
    estimator: Any, seed: int, threshold: Any, pos_label: Any, examples: ModelInput, freeze: bool = False
) -> Unwrapped:
    labels = examples.labels
    require_classifier(estimator, examples.y)
    if is_statsmodels(estimator):
        estimator = as_pipeline(estimator, labels[examples.y])
    if _is_frozen(estimator) and not freeze:
        raise InputError(
            "The classifier is a FrozenEstimator, which never retrains, so no flip could reach it. Give the estimator "
            "inside it, or pass freeze=True (--freeze) to train that one again and keep what is around it."
        )
    core, cut_off = _without_cut_off(estimator)
    fitted, known = _seems_fitted(core), getattr(core, "classes_", None)
    if cut_off is not None and (threshold is not None or pos_label is not None):
        raise InputError(
            "The model has its own cut-off, in FixedThresholdClassifier. Leave out threshold and pos_label."
        )
    _require_class(pos_label, labels)
    if threshold is not None:
        cut_off = CutOff(threshold, pos_label)
    cut_off = cut_off and cut_off.resolved(core, labels)
    if fitted and known is not None and set(np.asarray(known).tolist()) != set(labels.tolist()):
        raise InputError(
            f"The model was fitted on the classes {listing(np.asarray(known).tolist())}, but y has "
            f"{listing(labels.tolist())}. Give the labels that it was trained on."
        )
    template = clone(core, safe=False)
    return Unwrapped(template, core if fitted else None, cut_off, seed_all(template, seed))


def with_last_step(pipeline: Pipeline, last: Any) -> Pipeline:
    """Return a pipeline that shares the other steps with this one."""
    rebuilt = copy.copy(pipeline)
    rebuilt.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], last)]
    return rebuilt


def is_pipeline(step: Any) -> bool:
    """Say whether a step is scikit-learn's Pipeline or imbalanced-learn's. Other subclasses may do anything."""
    return type(step) is Pipeline or (type(step).__module__, type(step).__name__) == ("imblearn.pipeline", "Pipeline")


def parts(estimator: Any) -> Iterator[Any]:
    """Yield the estimator, and the value of every parameter at any depth."""
    yield estimator
    yield from parameters(estimator).values()


def _is_regressor(estimator: Any) -> bool:
    try:
        return bool(is_regressor(estimator))
    except AttributeError:  # it has none of scikit-learn's tags
        return False


def _is_frozen(estimator: Any) -> bool:
    """Say whether the classifier itself is frozen, through any wrappers. A frozen transformer does no harm."""
    if isinstance(estimator, Pipeline):
        return _is_frozen(estimator[-1])
    return isinstance(estimator, FrozenEstimator) or (
        hasattr(estimator, "estimator") and _is_frozen(estimator.estimator)
    )


def _seems_fitted(estimator: Any) -> bool:
    """Say whether a model is fitted by scikit-learn's convention or, if it does not follow that, can predict."""
    if isinstance(estimator, Pipeline):
        return _seems_fitted(estimator[-1])
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    except AttributeError:  # it has none of scikit-learn's tags
        pass
    return True


def _without_cut_off(estimator: Any) -> tuple[Any, CutOff | None]:
    if type(estimator) is FixedThresholdClassifier:
        return _without_cut_off(getattr(estimator, "estimator_", estimator.estimator))[0], CutOff.of(estimator)
    if is_pipeline(estimator):
        last, cut_off = _without_cut_off(estimator[-1])
        return with_last_step(estimator, last), cut_off
    return estimator, None


def _require_class(label: Any, labels: np.ndarray) -> None:
    if label is not None and label not in labels.tolist():
        raise InputError(f"pos_label {quoted(label)} is not a class. Use one of {listing(labels.tolist())}.")
