"""Fit the user's whole model afresh on other labels or fewer rows, and read its decisions."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC, NuSVC

from flipbound._audit.estimator.examples import ModelInput, has_rows, take
from flipbound._audit.estimator.statsmodels import StatsmodelsClassifier
from flipbound._audit.estimator.unwrap import CutOff, parts
from flipbound.certified.classifier import CertifiedClassifier
from flipbound.errors import quoted
from flipbound.evidence.audit.threats import REMOVED
from flipbound.utils.seeds import parameters, set_seeds

# liblinear and libsvm keep one random generator for the whole process, so their fits must take turns.
ONE_GENERATOR = threading.Lock()
TINY = 1e-300


class RefitError(Exception):
    """The user's model raised. The message is the exception's type, and the exception is the cause."""


def words_of_cause(error: Exception) -> str:
    """Put what the user's model said on one line."""
    return " ".join(str(error.__cause__).split())[:400]


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's decisions on some rows. Classes are numbered from 0, and have a column each."""

    classes: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None

    def score(self, i: int, desired: int) -> float:
        """Return the decision function of two classes or, with more, the desired class's lead over its best rival."""
        row = self.scores[i]
        return float(row[1] - row[0] if len(row) == 2 else row[desired] - np.delete(row, desired).max())

    def probability(self, i: int, desired: int, positive: int) -> float | None:
        """Return the probability of the positive one of two classes or, with more, of the desired one."""
        if self.probabilities is None:
            return None
        return float(self.probabilities[i, positive if self.scores.shape[1] == 2 else desired])


@dataclass(frozen=True, eq=False)
class Refitter:
    template: Any
    examples: ModelInput
    cut_off: CutOff | None
    positive: int  # the class whose probability is reported
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=sklearn.get_config)  # scikit-learn's is local to a thread
    read: Callable[[FittedModel, Sequence[int] | None], Predictions] = field(default_factory=lambda: decisions)
    calibration: Callable[[Any, Any], np.ndarray] | None = None  # from a model and rows to probabilities, if frozen
    unset_seeds: tuple[str, ...] = ()  # the parameters that the user left to chance, if they change its scores
    seed: int = 0  # the run's

    @contextmanager
    def running(self) -> Iterator[None]:
        """Guard a call into the user's model. Every such call goes through here."""
        try:
            with sklearn.config_context(**self.config):
                yield
        except (MemoryError, RefitError):
            raise
        except Exception as error:  # a model from any package may raise anything
            raise RefitError(type(error).__name__) from error

    def fit(self, y: np.ndarray, model: Any = None) -> FittedModel:
        """Fit ``model``, by default a clone of the template. ``y`` holds positions in the classes, or REMOVED."""
        examples, params = self.examples, self.params
        with self.running(), ONE_GENERATOR if self._takes_turns else nullcontext():
            model = clone(self.template, safe=False) if model is None else model
            X, labels, kept = examples.X, examples.as_given(y), np.flatnonzero(y != REMOVED)
            if len(kept) < len(y):
                X, labels = take(X, kept), take(labels, kept)
                params = {name: take(v, kept) if has_rows(v, len(y)) else v for name, v in params.items()}
                if isinstance(last_step(model), StatsmodelsClassifier):
                    last_step(model).keep_rows(kept)
            model.fit(self.protected(X), labels, **deepcopy(params))
        return FittedModel(model, self, kept if len(kept) < len(y) else None)

    def refit(self, y: np.ndarray) -> FittedModel | None:
        """Fit a clone, or return None if fewer than two classes are left."""
        return self.fit(y) if np.count_nonzero(np.bincount(y[y != REMOVED])) > 1 else None

    def reseeded(self, draw: int) -> Refitter:
        """Return one with another seed in place of the run's. Each draw gives its own."""
        template = clone(self.template, safe=False)
        set_seeds(template, self.unset_seeds, int(np.random.default_rng([self.seed, draw]).integers(2**32)))
        return replace(self, template=template)

    @property
    def params_without_groups(self) -> dict[str, Any]:
        """The user's keywords of ``fit``, without those that only a search takes."""
        return {name: value for name, value in self.fit_params.items() if name.rpartition("__")[2] != "groups"}

    @property
    def params(self) -> dict[str, Any]:
        """The keywords of ``fit``, with the weights among them."""
        weights = self.examples.weights
        return dict(self.fit_params) | ({} if weights is None else {self._weight_name: weights})

    def protected(self, rows: Any) -> Any:
        """Return a copy of the rows if the model might change its input in place, and else the rows."""
        return rows if isinstance(rows, np.ndarray) and self._leaves_input_alone else deepcopy(rows)

    @cached_property
    def _leaves_input_alone(self) -> bool:
        """Whether the input is safe. scikit-learn's estimators keep it, unless told not to copy or given a function."""
        steps = [part for part in parts(self.template) if hasattr(part, "fit") or callable(part)]
        copies = all(value is not False for name, value in parameters(self.template).items() if "copy" in name)
        return copies and all(type(step).__module__.startswith("sklearn.") or isinstance(step, type) for step in steps)

    @cached_property
    def _takes_turns(self) -> bool:
        return any(
            isinstance(part, LinearSVC | SVC | NuSVC) or "'liblinear'" in repr(part) for part in parts(self.template)
        )

    @cached_property
    def _weight_name(self) -> str:
        """The keyword for the weights. They go to the classifier alone, unless metadata routing says otherwise."""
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


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A fitted model, read in terms of its input's classes. Its failures are raised as RefitError."""

    model: Any
    refitter: Refitter
    kept: np.ndarray | None = None  # the rows that it was fitted on, if some were removed

    def predict_target(self, target: int) -> Predictions:
        return self.refitter.read(self, [target])

    def predict_targets(self) -> Predictions:
        return self.refitter.read(self, None)

    def feature_names(self, width: int) -> tuple[str, ...] | None:
        """Name the columns that `head` is given. Return None if the steps do not say, as naming them is optional."""
        examples = self.refitter.examples
        names = getattr(examples.X, "columns", examples.columns)
        for step in self.transformers:
            given, names = names, None  # after a step that names nothing, a selector still says what it picked
            with suppress(RefitError), self.refitter.running():
                names = step.get_feature_names_out(given)
        return tuple(map(str, names)) if names is not None and len(names) == width else None

    def predict(self, rows: Any) -> Predictions:
        if type(self.model) is Pipeline and len(self.model) > 1:  # so that its steps run once, not for each method
            with self.refitter.running():
                rows = self.refitter.protected(rows)
                for step in (step for _, step in self.model.steps[:-1] if hasattr(step, "transform")):
                    rows = step.transform(rows)
            return FittedModel(self.model[-1], self.refitter).predict(rows)
        cut_off, chosen = self.refitter.cut_off, self.refitter.positive
        with self.refitter.running():
            if type(self.model) is CertifiedClassifier and cut_off is None and self.refitter.calibration is None:
                return self._counted(rows)
            scores = self._scores(rows)
            probabilities = self._probabilities(rows)
            if cut_off is None:
                classes = self._predicted(rows) if self.refitter.calibration is None else self._likeliest(rows)
            else:
                # As FixedThresholdClassifier does, compare in the type that the model answers in.
                by_probability = cut_off.method == "predict_proba" and probabilities is not None
                response = probabilities[:, chosen] if by_probability else 2 * scores[:, chosen]  # type: ignore[index]
                classes = np.where(response >= cut_off.threshold, chosen, 1 - chosen)
        return Predictions(classes, scores.astype(float), probabilities)

    def _counted(self, rows: Any) -> Predictions:
        """Count a vote once, for its classes and its scores. Its probabilities would need a fit of their own."""
        count = self.model._count(self.refitter.protected(rows))
        scores = self._by_class("decision_function", count.shares)
        return Predictions(self._positions(self.model.classes_[count.winners]), scores, None)

    def transformed(self, rows: Any) -> Any:
        """Return the rows as `head` is given them."""
        with self.refitter.running():
            rows = self.refitter.protected(rows)
            for step in self.transformers:
                rows = step.transform(rows)
            return rows

    def training_scores(self) -> np.ndarray:
        """Return the scores of the training rows, of shape (rows, classes)."""
        with self.refitter.running():
            return np.nan_to_num(self._scores(self.refitter.examples.X).astype(float), posinf=50, neginf=-50)

    def _probabilities(self, rows: Any) -> np.ndarray | None:
        if (calibration := self.refitter.calibration) is not None:
            return self._in_order(calibration(self.model, rows), sorted(self.refitter.examples.labels.tolist()), 0)
        return self._asked("predict_proba", rows) if hasattr(self.model, "predict_proba") else None

    def _likeliest(self, rows: Any) -> np.ndarray:
        """Pick each row's likeliest class as a calibrator does: a tie goes to the earlier class in sorted order."""
        assert self.refitter.calibration is not None
        return np.argsort(self.refitter.examples.labels)[self.refitter.calibration(self.model, rows).argmax(axis=1)]

    def _predicted(self, rows: Any) -> np.ndarray:
        return self._positions(self.model.predict(self.refitter.protected(rows)))

    def _positions(self, answers: Any) -> np.ndarray:
        labels, predicted = self.refitter.examples.labels.tolist(), np.asarray(answers).ravel().tolist()
        if foreign := [label for label in predicted if label not in labels]:
            kind = "; flipbound audits classifiers, not regression" if isinstance(foreign[0], float) else ""
            raise ValueError(f"it predicts {quoted(foreign[0])}, which is not a class of y{kind}")
        return np.array([labels.index(label) for label in predicted])

    def _scores(self, rows: Any) -> np.ndarray:
        """Score the rows, a column for each class. Two classes get half the decision function each, signed."""
        n_classes = len(self.refitter.examples.labels)
        by_pair = getattr(self.head, "decision_function_shape", "") == "ovo" and n_classes > 2
        if hasattr(self.model, "decision_function") and not by_pair:
            return self._asked("decision_function", rows)
        if hasattr(self.model, "predict_proba"):
            logs = np.log(np.maximum(self._asked("predict_proba", rows).astype(float), TINY))
            return logs - logs.mean(axis=1, keepdims=True)
        return np.eye(n_classes)[self._predicted(rows)]  # a model that only predicts scores its choice as 1

    def _asked(self, method: str, rows: Any) -> np.ndarray:
        return self._by_class(method, np.asarray(getattr(self.model, method)(self.refitter.protected(rows))))

    def _by_class(self, method: str, values: np.ndarray) -> np.ndarray:
        if values.size == len(values):  # of the later one of two classes
            values = values.reshape(-1, 1)
            values = np.hstack([1 - values, values] if method == "predict_proba" else [-values / 2, values / 2])
        return self._in_order(values, self._known_classes, 0 if method == "predict_proba" else -np.inf)

    @property
    def _known_classes(self) -> list[Any]:
        known = getattr(self.model, "classes_", None)
        return sorted(self.refitter.examples.labels.tolist()) if known is None else np.asarray(known).tolist()

    def _in_order(self, values: np.ndarray, known: list[Any], emptied: float) -> np.ndarray:
        """Put the model's columns in the order of its input's classes. Changes may have left it without some."""
        labels = self.refitter.examples.labels.tolist()
        if len(known) < len(labels):
            values = np.column_stack([values, np.full(len(values), emptied)])
        return values[:, [known.index(label) if label in known else -1 for label in labels]]

    @cached_property
    def _chain(self) -> tuple[list[Any], list[Any]]:
        transformers, head = [], self.model
        while True:
            if isinstance(head, Pipeline):
                transformers += [step for _, step in head.steps[:-1] if hasattr(step, "transform")]
                head = head[-1]
            elif hasattr(inner := getattr(head, "best_estimator_", getattr(head, "estimator_", None)), "classes_"):
                head = inner
            elif hasattr(head, "calibrated_classifiers_"):
                head = head.calibrated_classifiers_[0].estimator
            elif isinstance(head, OneVsRestClassifier):
                first = FittedModel(head.estimators_[0], self.refitter)
                return transformers + first.transformers, [FittedModel(e, self.refitter).head for e in head.estimators_]
            else:
                return transformers, [head]

    @property
    def transformers(self) -> list[Any]:
        """The fitted steps before `head`."""
        return self._chain[0]

    @property
    def head(self) -> Any:
        """The fitted classifier, through any pipelines and wrappers."""
        return self._binary_heads[0]

    @property
    def shows_its_features(self) -> bool:
        """Whether `transformed` gives what `head` is given. An unknown wrapper may have steps of its own."""
        model = last_step(self.model)
        while hasattr(model, "best_estimator_"):
            model = last_step(model.best_estimator_)
        return model is self.head or (type(model).__module__.startswith("sklearn.") and not hasattr(model, "transform"))

    @property
    def is_linear(self) -> bool:
        return hasattr(self.head, "coef_")

    @property
    def _binary_heads(self) -> list[Any]:
        """`head`, or each of its copies if a wrapper fits one for each class."""
        return self._chain[1]

    def hyperplanes(self, width: int | None = None) -> np.ndarray:
        """Return a linear model's hyperplanes, intercept last: one that favours class 1, or one for each of many."""
        labels, known = self.refitter.examples.labels.tolist(), self._known_classes
        rows = np.vstack([_with_intercepts(head) for head in self._binary_heads])[:, :width]
        if len(labels) == 2:
            return rows if known[1] == labels[1] else -rows
        return rows[[known.index(label) for label in labels]]

    @property
    def share_of_iterations(self) -> float:
        """How much of max_iter the solver used; 0 if it has no such limit."""
        used, limit = (
            [getattr(head, "n_iter_", None) for head in self._binary_heads],
            getattr(self.head, "max_iter", None),
        )
        return 0.0 if used[0] is None or not limit else float(np.max(np.array(used))) / limit


def decisions(fit: FittedModel, targets: Sequence[int] | None) -> Predictions:
    """Read a fit's decisions on these targets, or else on all. Other questions read other things."""
    rows = fit.refitter.examples.targets
    return fit.predict(rows if targets is None else take(rows, targets))


def last_step(model: Any) -> Any:
    """Return the last step of a model, through any pipelines."""
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def _with_intercepts(head: Any) -> np.ndarray:
    coefficients = np.atleast_2d(head.coef_).astype(float)
    return np.column_stack([coefficients, np.broadcast_to(head.intercept_, len(coefficients))])
