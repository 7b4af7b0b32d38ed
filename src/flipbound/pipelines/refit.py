"""Fit the user's whole pipeline afresh on other labels, and read its decisions."""

from __future__ import annotations

import threading
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.utils import _safe_indexing

from ..data.dataset import Matrix
from ..data.errors import InputError
from ..data.examples import Examples
from ..models.refit import Reading
from .unwrap import CutOff, parts

# liblinear and libsvm keep one random generator for the whole process, so their fits must take turns.
ONE_GENERATOR = threading.Lock()
TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model, read in terms of the examples' classes. Implements `models.refit.Fit`."""

    model: Any
    owner: Refitter

    def read(self, targets: range) -> Reading:
        return self.reading(_safe_indexing(self.owner.examples.targets, list(targets)))

    def training_scores(self) -> np.ndarray:
        with sklearn.config_context(**self.owner.config):
            return self._scores(self.owner.examples.X)

    def reading(self, rows: Any) -> Reading:
        labels, cut_off = self.owner.examples.labels.tolist(), self.owner.cut_off
        with sklearn.config_context(**self.owner.config):
            scores = self._scores(rows)
            probabilities = self._by_class("predict_proba", rows) if hasattr(self.model, "predict_proba") else None
            if cut_off is None:
                predicted = np.array([labels.index(label) for label in self.model.predict(rows.copy()).tolist()])
            else:
                chosen = self.owner.positive
                by_probability = cut_off.method == "predict_proba" and probabilities is not None
                response = probabilities[:, chosen] if by_probability else 2 * scores[:, chosen]  # type: ignore[index]
                predicted = np.where(response >= cut_off.threshold, chosen, 1 - chosen)
        return Reading(predicted, scores, probabilities)

    def _scores(self, rows: Any) -> np.ndarray:
        """A column for each class. Two classes get half the decision function each, with opposite signs."""
        by_pair = getattr(self._head, "decision_function_shape", "") == "ovo" and len(self.model.classes_) > 2
        if hasattr(self.model, "decision_function") and not by_pair:
            return self._by_class("decision_function", rows)
        if not hasattr(self.model, "predict_proba"):
            raise ValueError("it gives no score for each class; use decision_function_shape='ovr'")
        logs = np.log(np.maximum(self._by_class("predict_proba", rows), TINY))
        return logs - logs.mean(axis=1, keepdims=True)

    def _by_class(self, method: str, rows: Any) -> np.ndarray:
        values = np.asarray(getattr(self.model, method)(rows.copy()), float)
        values = values.reshape(-1, 1) * [-0.5, 0.5] if values.size == len(values) else values
        known = self.model.classes_.tolist()
        return values[:, [known.index(label) for label in self.owner.examples.labels.tolist()]]

    @cached_property
    def _chain(self) -> tuple[list[Any], Any]:
        """The fitted transformers and the classifier that they feed, through any wrappers."""
        fronts, head = [], self.model
        while True:
            if isinstance(head, Pipeline):
                fronts += [step for _, step in head.steps[:-1] if hasattr(step, "transform")]
                head = head[-1]
            elif hasattr(inner := getattr(head, "best_estimator_", getattr(head, "estimator_", None)), "classes_"):
                head = inner
            elif hasattr(head, "calibrated_classifiers_"):
                head = head.calibrated_classifiers_[0].estimator
            elif isinstance(head, OneVsRestClassifier):
                head = head.estimators_[0]
            else:
                return fronts, head

    @property
    def _head(self) -> Any:
        return self._chain[1]

    @property
    def loss(self) -> str:
        """The nearest of the losses that the search can rank flips for."""
        name = type(self._head).__name__
        if name.startswith(("Ridge", "LinearDiscriminant")):
            return "squared"
        if name.startswith("LogisticRegression"):
            return "logistic"
        loss = getattr(self._head, "loss", "hinge" if "SVC" in name else "logistic")
        known = {"log_loss": "logistic", "squared_error": "squared", "modified_huber": "squared_hinge"}
        return known.get(loss, loss) if loss in (*known, "logistic", "squared_hinge") else "hinge"

    def penalty(self, n_rows: int) -> float:
        """Roughly the L2 penalty beside the sum of the losses. It only steers the search."""
        head = self._head
        C = np.mean(getattr(head, "C_", getattr(head, "C", np.nan)))
        alpha = np.mean(getattr(head, "alpha_", getattr(head, "alpha", np.nan)))
        penalty = alpha * n_rows if hasattr(head, "t_") and np.isfinite(alpha) else alpha if np.isnan(C) else 1 / C
        return float(penalty) if np.isfinite(penalty) and penalty > 0 else 1e-3

    def features(self) -> tuple[Matrix, Matrix, tuple[str, ...]]:
        """The training rows and the targets as the classifier sees them, and the columns' names."""
        sides: list[Any] = []
        for rows in (self.owner.examples.X, self.owner.examples.targets):
            rows = rows.copy()
            for step in self._chain[0]:
                rows = step.transform(rows)
            sides.append(
                sparse.csr_array(rows, dtype=float) if sparse.issparse(rows) else np.ascontiguousarray(rows, float)
            )
        X, targets = sides
        if sparse.issparse(X):
            targets = sparse.csr_array(targets)
            X.sum_duplicates()
            targets.sum_duplicates()
        elif sparse.issparse(targets):
            targets = targets.toarray()
        if not all(np.isfinite(side.data if sparse.issparse(side) else side).all() for side in (X, targets)):
            raise InputError("The classifier is given gaps or infinities. Add an imputer to the pipeline.")
        try:
            names = getattr(self.owner.examples.X, "columns", self.owner.examples.columns)
            for step in self._chain[0]:
                names = step.get_feature_names_out(names)
        except (AttributeError, ValueError, TypeError):  # naming features is optional for a transformer
            names = None
        named = names is not None and len(names) == X.shape[1]
        return X, targets, tuple(map(str, names)) if named else tuple(f"x{j}" for j in range(X.shape[1]))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Refitter:
    template: Any
    examples: Examples
    cut_off: CutOff | None
    positive: int  # the class whose probability is reported
    config: dict[str, Any] = field(default_factory=sklearn.get_config)  # scikit-learn's is local to a thread

    def fit(self, y: np.ndarray) -> Fitted:
        """``y`` holds positions in the classes. The model gets a copy of X, as it may scale it in place."""
        examples = self.examples
        with sklearn.config_context(**self.config), ONE_GENERATOR if self._takes_turns else nullcontext():
            weights = {} if examples.weights is None else {self._weight_name: examples.weights.copy()}
            return Fitted(clone(self.template).fit(examples.X.copy(), examples.labels[y], **weights), self)

    def __call__(self, y: np.ndarray) -> Fitted | None:
        """None if the model cannot be trained on these labels, as when a class is left with too few rows."""
        if np.bincount(y, minlength=len(self.examples.labels)).min() == 0:
            return None
        try:
            return self.fit(y)
        except ValueError:
            return None

    @property
    def classifier_weights(self) -> np.ndarray:
        """The weights in the objective. Under metadata routing, the last step may not have asked for them."""
        head, weights = self.template, self.examples.weights
        while isinstance(head, Pipeline):
            head = head[-1]
        routed = self.config["enable_metadata_routing"] and head is not self.template
        if weights is None or (routed and not head.get_metadata_routing().consumes("fit", ["sample_weight"])):
            return np.ones(len(self.examples.y))
        return weights

    @cached_property
    def _takes_turns(self) -> bool:
        return any(
            isinstance(part, LinearSVC | SVC | NuSVC) or "'liblinear'" in repr(part) for part in parts(self.template)
        )

    @cached_property
    def _weight_name(self) -> str:
        """The weights go to the classifier alone, unless metadata routing says where they go."""
        path, step = [], self.template
        while not self.config["enable_metadata_routing"]:
            if isinstance(step, Pipeline):
                path.append(step.steps[-1][0])
                step = step[-1]
            elif hasattr(step, "refit") and hasattr(step, "estimator"):  # a search hands its parameters on
                step = step.estimator
            else:
                break
        return "__".join([*path, "sample_weight"])
