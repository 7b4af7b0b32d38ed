"""``freeze=True``: fit everything but the last model once, and leave only that model to be trained again."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from flipbound._audit.estimator.allowed import NotAllowed, provable_form, provable_head
from flipbound._audit.estimator.choices import chosen, is_search
from flipbound._audit.estimator.features import head_input
from flipbound._audit.estimator.refit import FittedModel, Refitter, last_step
from flipbound._audit.estimator.steps import leaves
from flipbound._audit.estimator.unwrap import CutOff, is_pipeline, position_of, with_last_step
from flipbound.errors import InputError
from flipbound.evidence.audit.objective import Formulation
from flipbound.utils.seeds import parameters, seed_all

WIDEST_SCORE = 1e6


@dataclass(frozen=True, eq=False)
class Peeled:
    """A fitted model, taken apart into what it trains and the rules that it has learnt around that."""

    core: Any  # the last model behind its steps, all fitted
    cut_off: CutOff | None = None
    calibration: Calibration | None = None

    @classmethod
    def of(cls, fitted: Any) -> Peeled:
        kind = type(fitted)
        if kind is FrozenEstimator:
            return cls.of(fitted.estimator)
        if is_search(fitted) and hasattr(fitted, "best_estimator_"):
            return cls.of(fitted.best_estimator_)
        if is_pipeline(fitted):
            inner = cls.of(fitted[-1])
            return replace(inner, core=with_last_step(fitted, inner.core))
        if (kind.__module__.partition(".")[0], kind.__name__) == ("optbinning", "Scorecard"):
            return cls.of(Pipeline([("bins", fitted.binning_process_), ("model", fitted.estimator_)]))
        if kind in (RFE, RFECV):  # as a last step, each selects the features and fits its model on them
            return cls.of(Pipeline([("selection", fitted), ("model", fitted.estimator_)]))
        if kind in (FixedThresholdClassifier, TunedThresholdClassifierCV):
            return replace(cls.of(getattr(fitted, "estimator_", fitted.estimator)), cut_off=CutOff.of(fitted))
        if kind is CalibratedClassifierCV and len(fitted.calibrated_classifiers_) == 1:
            inner = cls.of(fitted.calibrated_classifiers_[0].estimator)
            if inner.calibration is None:  # a calibrator reads the scores, so a cut-off inside it plays no part
                return cls(inner.core, None, Calibration(fitted.calibrated_classifiers_[0]))
        return cls(fitted)

    @property
    def template(self) -> Any:
        """The core, unfitted, with a last model that no longer tunes its own penalty."""
        return clone(chosen(self.core), safe=False)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A calibrator's map from a model's scores to probabilities, held fixed."""

    pair: Any  # an entry of ``calibrated_classifiers_``

    def __call__(self, model: Any, rows: Any) -> np.ndarray:
        pair = copy(self.pair)
        pair.estimator = model
        return np.asarray(pair.predict_proba(rows))

    def score_threshold(self, cut_off: CutOff | None, positive: int) -> float:
        """Return the score over which the later of two sorted classes is predicted. ``positive`` is 0 or 1."""
        if len(self.pair.classes) > 2:
            if self.pair.method != "temperature":
                raise NotAllowed("it calibrates each class by another map; method='temperature' would get a proof")
            return 0.0
        (calibrator,) = self.pair.calibrators

        def is_later(score: float) -> bool:
            # The second score keeps a temperature calibrator from taking the first for a probability.
            later = np.asarray(calibrator.predict(np.array([score, -1.0]))).reshape(2, -1)[0, -1]
            if cut_off is None:
                return bool(later > 1 - later)
            return bool(later >= cut_off.threshold if positive else 1 - later < cut_off.threshold)

        low, high = -WIDEST_SCORE, WIDEST_SCORE
        if is_later(low) or not is_later(high):
            raise NotAllowed("its calibrated probability does not rise through the cut-off as the score rises")
        for _ in range(80):  # scikit-learn's three maps are monotone
            middle = (low + high) / 2
            low, high = (low, middle) if is_later(middle) else (middle, high)
        return low


def form_of(refitter: Refitter) -> Formulation:
    """Return the objective of a refitter's last model. Raises NotAllowed if proofs do not cover that."""
    head, labels = provable_head(refitter.template), refitter.examples.labels
    if not isinstance(calibration := refitter.calibration, Calibration):
        return provable_form(head, labels.tolist(), refitter.cut_off, refitter.positive)
    form, is_sorted = provable_form(head, labels.tolist(), None, refitter.positive), labels[0] < labels[1]
    if refitter.cut_off and refitter.cut_off.method != "predict_proba":
        raise NotAllowed("its cut-off is not on the calibrated probability")
    threshold = calibration.score_threshold(refitter.cut_off, refitter.positive if is_sorted else 1 - refitter.positive)
    return replace(form, threshold=threshold if is_sorted else -threshold)


def frozen_head(fit: FittedModel) -> Refitter:
    """Return a refitter for the last model alone, with the rules that the fit has learnt around it, but no features."""
    whole, peeled = fit.refitter, Peeled.of(fit.model)
    if any(hasattr(step, "fit_resample") for _, _, step in leaves(peeled.core)):
        raise InputError(
            "freeze cannot hold a sampler fixed, as its rows are not the training rows. Leave out freeze, or put "
            "class_weight='balanced' in the sampler's place."
        )
    head = replace(whole, template=last_step(peeled.template), calibration=peeled.calibration)
    if whole.cut_off is not None or peeled.cut_off is None:
        return head
    cut_off = peeled.cut_off.resolved(fit.model, whole.examples.labels)
    return replace(head, cut_off=cut_off, positive=position_of(cut_off.label, whole.examples.labels))


def frozen(fit: FittedModel, seeded: Sequence[str]) -> tuple[Refitter, tuple[str, ...]]:
    """Return a refitter that trains the last model on features that are computed once, and the seeds that it sets.

    ``seeded`` names the parameters of the whole model that were given the run's seed.
    """
    head, whole, peeled = frozen_head(fit), fit.refitter, Peeled.of(fit.model)
    examples, core, template = whole.examples, peeled.core, peeled.template
    seed_all(template, whole.seed)
    steps = replace(whole, template=template, cut_off=None, fit_params=whole.params_without_groups)
    again, X, params = head_input(steps, template)
    if again.transformers and not _same_scores(again, given := FittedModel(core, steps)):
        # A step may be random, and only the model's own copy has its draw.
        rows, own = given.transformed(examples.X), clone(last_step(template), safe=False)
        with steps.running():
            own.fit(steps.protected(rows), examples.as_given(examples.y), **params)
        if _same_scores(FittedModel(_with_head(core, own), steps), given):
            again, X = given, rows
    features = replace(
        examples,
        X=X,
        targets=again.transformed(examples.targets),
        feature_names=again.feature_names(X.shape[-1] if hasattr(X, "shape") else 0) or (),
        roles={name: column for name, column in examples.roles.items() if name != "weight"},  # they are in params
    )
    last = clone(head.template, safe=False)
    owners = [parameters(whole.template).get(name.rpartition("__")[0], whole.template) for name in seeded]
    if type(last) in map(type, owners):
        last.random_state = None  # if it was fitted here, it has the run's seed where the user's has none
    return replace(head, template=last, examples=features, fit_params=params), seed_all(last, whole.seed)


def _with_head(model: Any, head: Any) -> Any:
    return with_last_step(model, _with_head(model[-1], head)) if isinstance(model, Pipeline) else head


def _same_scores(first: FittedModel, second: FittedModel) -> bool:
    ours, theirs = first.predict_targets().scores, second.predict_targets().scores
    return bool(np.allclose(ours, theirs, rtol=0, atol=0.01 * np.abs(theirs).mean()))
