"""Fit the user's model on the clean labels, and write down what is being audited."""

import warnings
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from ...data.errors import InputError
from ...data.examples import Examples
from ...pipelines.allowed import NotAllowed, provable_form
from ...pipelines.refit import Fitted, Refitter
from ...pipelines.units import own_units
from ...pipelines.unwrap import unwrap
from .case import Case

STRAY = 0.05  # of a typical score: more than a solver's noise accounts for


def prepare(estimator: Any, examples: Examples, threshold: Any, pos_label: Any, seed: int) -> tuple[Case, Fitted]:
    model, labels = unwrap(estimator, seed, threshold, pos_label, examples.labels), examples.labels.tolist()
    cut_off, n = model.cut_off, len(examples.target_ids)
    positive = model.positive(examples.labels, pos_label)
    refitter, notes = Refitter(model.template, examples, cut_off, positive), [*examples.notes, *model.notes]
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        doing = "Fitting the model on the training rows"
        try:
            clean = refitter.fit(examples.y)
            doing = "Applying the model to the targets"
            refitted = clean.read(range(n))
            given = refitted if model.fitted is None else Fitted(model.fitted, refitter).read(range(n))
            X, targets, names = clean.features()
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            words = " ".join(str(error).split())[:400]
            raise InputError(
                f"{doing} failed, so correct the model or the data. {type(error).__name__}: {words}"
            ) from error
    doubts = []
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
        doubts.append(
            "The model's solver does not converge, which weakens lower bounds. Scale the features or raise max_iter."
        )
    gap = np.abs(given.scores - refitted.scores).max()
    if gap > STRAY * np.abs(refitted.scores).mean() or (given.predicted != refitted.predicted).any():
        doubts.append(
            f"The fitted model's scores differ from a clean refit's by up to {2 * gap:.3g}, and the bounds are about "
            "the refit. Check that the rows, weights and random_state are those that it was trained with."
        )
    if model.seeded:
        notes.append(f"Every refit has the seed {seed % 2**32} as {', '.join(model.seeded)}.")
    try:
        form, reason = asdict(provable_form(model.template, labels, cut_off, positive)), ""
    except NotAllowed as refusal:
        form, reason = None, str(refusal)

    runner_up = np.where(np.arange(len(labels)) == given.predicted[:, None], -np.inf, given.scores).argmax(axis=1)
    desired = np.where(examples.desired < 0, runner_up, examples.desired).astype(np.int64)
    states = {key: value for key, value in model.template.get_params().items() if key.endswith("random_state")}
    case = Case(
        X=X,
        targets=targets,
        y=examples.y.astype(np.int64),
        weights=refitter.classifier_weights,
        flippable=examples.flippable,
        positions=examples.positions,
        desired=desired,
        prediction=given.predicted.astype(np.int64),
        refit_prediction=refitted.predicted.astype(np.int64),
        score=np.array([given.score(i, desired[i]) for i in range(n)]),
        probability=np.array([given.probability(i, desired[i], positive) for i in range(n)], float),
        units=own_units(examples, X, names),
        classes=examples.classes,
        row_ids=examples.row_ids,
        target_ids=examples.target_ids,
        feature_names=names,
        model={
            "description": model.description,
            "name": model.name,
            "warnings": doubts,
            "form": form,
            "reason": reason,
            "threshold": cut_off and cut_off.threshold,
            "response": cut_off and cut_off.method,
            "positive": positive,
            "random_states": {key: int(value) for key, value in states.items()},
        },
        notes=tuple(notes),
        encoding=examples.encoding,
        source=examples.source,
    )
    return case, clean
