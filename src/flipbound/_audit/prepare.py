"""Read the user's model and its clean decisions, and write down what is being audited."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from flipbound._audit.audited import AuditedModel, ModelRecord
from flipbound._audit.estimator.examples import ModelInput, count, has_rows, in_memory, take
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.freeze import Peeled, frozen
from flipbound._audit.estimator.provable import CleanFit, clean_fit, is_slow_on_its_rows
from flipbound._audit.estimator.refit import FittedModel, Predictions, RefitError, Refitter, decisions, words_of_cause
from flipbound._audit.estimator.statsmodels import is_statsmodels, rows_used
from flipbound._audit.estimator.subjects import Subject
from flipbound._audit.estimator.units import way_back
from flipbound._audit.estimator.unwrap import Unwrapped, one_line, require_classifier, unwrap
from flipbound._audit.trials import FRESH_SEEDS, SEARCH_SEEDS
from flipbound.data.roles import ROLES, TARGET_LABELS
from flipbound.errors import InputError, counted, quoted
from flipbound.evidence.audit.threats import THREATS
from flipbound.utils.seeds import parameters

STRAY = 0.05  # of a typical score: more than a solver's tolerance accounts for
SEED_NOISE = 0.01  # of a typical score: a seed that moves none by more is not worth further fits
DRAWN_ROWS = 2000  # that are predicted twice, to see whether the model draws its decisions


@dataclass(frozen=True)
class AuditOptions:
    """What is asked about the model, beside its rows. The fields are `flipbound.audit`'s parameters."""

    threshold: float | None = None
    pos_label: Any = None
    fit_params: Mapping[str, Any] | None = None
    threat: str = "flip"
    subject: Subject = field(default_factory=Subject)
    freeze: bool = False
    up_to: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.threat, str) or self.threat not in THREATS:
            raise InputError(f"The threat {quoted(self.threat)} is unknown. Choose one of {', '.join(THREATS)}.")
        if not isinstance(self.fit_params, Mapping | None):
            raise InputError("fit_params is not a dict. Give the keywords of fit, as in {'groups': groups}.")
        if self.up_to is not None and (not isinstance(self.up_to, Integral) or self.up_to < 1):
            raise InputError(f"up_to is {quoted(self.up_to)}. Give a whole number of changes, 1 or more.")
        if not isinstance(self.freeze, bool | np.bool_):
            raise InputError(f"freeze is {quoted(self.freeze)}. Give True or False.")
        for name, value in (self.fit_params or {}).items():
            if str(name).endswith("sample_weight") and value is not None:
                ROLES["weight"].column(np.ravel(value).tolist(), partial("fit_params[{!r}], row {}".format, name))


def examples_for(
    estimator: Any, X: Any, y: Any, targets: Any, desired: Any, target_labels: Any, roles: dict[str, Any]
) -> ModelInput:
    """Read the rows that the model was trained on. One from statsmodels may have left out those with gaps."""
    if not isinstance(estimator, str | list | tuple):
        require_classifier(estimator, y)
    n_rows = count(X, "X")
    if not is_statsmodels(estimator) or (used := rows_used(estimator, X, n_rows)) is None:
        return in_memory(X, y, targets, desired, target_labels, **roles)
    y, *columns = (take(column, used) if has_rows(column, n_rows) else column for column in (y, *roles.values()))
    examples = in_memory(take(X, used), y, targets, desired, target_labels, **dict(zip(roles, columns, strict=True)))
    note = f"The audit is of the {counted(len(used), 'row')} that statsmodels used, of {n_rows:,}."
    ids = examples.row_ids if hasattr(X, "iloc") else tuple(used.tolist())
    return replace(examples, row_ids=ids, positions=used, notes=(*examples.notes, note))


def prepare(estimator: Any, examples: ModelInput, options: AuditOptions, seed: int) -> tuple[AuditedModel, FittedModel]:
    subject = options.subject
    examples = replace(examples, targets=subject.rows(examples.X, examples.targets))
    question, threat = subject.question(examples), THREATS[options.threat](examples.flippable, examples.sources[0])
    model = unwrap(estimator, seed, options.threshold, options.pos_label, examples, options.freeze)
    positive, fit_params = model.positive(examples.labels, options.pos_label), dict(options.fit_params or {})
    refitter, seeded = Refitter(model.template, examples, model.cut_off, positive, fit_params, seed=seed), model.seeded
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fitted = _as_given(model, refitter)
            if options.freeze:
                fitted = fitted or refitter.fit(examples.y)
                refitter, seeded = frozen(fitted, seeded)
                caught.clear()  # those of the steps, which are not fitted again
            clean = clean_fit(refitter, seeded, threat, question.targets_are_rows, options.freeze)
            fit, features, target_ids = subject.posed(clean.fit, clean.features)
            clean, refitted = replace(clean, fit=fit), fit.predict_targets()
            if reason := subject.beyond_proof(fit):
                clean = CleanFit(fit, features, reason=reason)
            fit.predict_target(0)  # the searches ask about one target at a time
            if clean.form is None and clean.vote is None and question.targets_are_rows:
                _require_repeatable(fit, refitted if subject.one_by_one else None)
            given = refitted if fitted is None else _given_predictions(fitted, fit, options.freeze)
            on_training = _training_decisions(clean.fit)
            converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
            fit = _with_unset_seeds(clean, seeded, refitted)
        except RefitError as error:
            raise InputError(
                "Fitting the model on the training rows or applying it to the targets failed, so correct the model "
                f"or the data. {error}: {words_of_cause(error)}"
            ) from error.__cause__
    seeds, cut_off = parameters(model.template).items(), refitter.cut_off
    record = ModelRecord(
        name=model.name,
        description=model.description,
        details=[f"Trained again: {one_line(refitter.template)}"] if options.freeze else [],
        warnings=_warnings(converged, given, refitted),
        form=clean.form,
        reason=clean.reason,
        threshold=float(cut_off.threshold) if cut_off else None,
        response=cut_off.method if cut_off else None,
        positive=refitter.positive,
        random_states={k: int(v) for k, v in seeds if k.endswith("random_state") and isinstance(v, Integral)},
        rule=clean.rule,
        training_accuracy=None if on_training is None else float((on_training == examples.y).mean()),
        decided=None if on_training is None else np.bincount(on_training, minlength=len(examples.labels)).tolist(),
        solver_reason=clean.solver_reason,
        vote=clean.vote,
        fit_params={name: joblib.hash(value) for name, value in fit_params.items()},
        question=question.name,
        significance=subject.level,
        threat=options.threat,
        frozen=bool(options.freeze),
        ceiling=clean.ceiling,
        up_to=options.up_to and int(options.up_to),
    )
    given = given if subject.one_by_one else refitted
    roles = {
        name: column for name, column in examples.roles.items() if question.targets_are_rows or name != TARGET_LABELS
    }
    examples = replace(examples, target_ids=target_ids, desired=subject.desired(examples, given), roles=roles)
    notes = []
    if fit.refitter.unset_seeds and subject.one_by_one:
        notes.append(
            f"The model is random, as {', '.join(seeded)} is not set. Each set must work with the seed {seed % 2**32} "
            f"and {len(SEARCH_SEEDS)} others, and is then tried on {len(FRESH_SEEDS)} fresh ones."
        )
    elif seeded:
        notes.append(f"Every refit has the seed {seed % 2**32} as {', '.join(seeded)}.")
    return _audited(examples, features, record, given, refitted, notes), fit


def _as_given(model: Unwrapped, refitter: Refitter) -> FittedModel | None:
    """Return the model as the user gave it, if it is fitted."""
    if model.fitted is None:
        return None
    fitted = FittedModel(model.fitted, refitter)
    try:
        fitted.predict(take(refitter.examples.targets, [0]))
    except RefitError:
        if getattr(model.fitted, "classes_", None) is not None:
            raise
        return None  # it only seemed to be fitted
    return fitted


def _given_predictions(fitted: FittedModel, clean: FittedModel, freeze: bool) -> Predictions:
    """Read the user's own fitted model in the clean fit's terms."""
    fitted = FittedModel(fitted.model, replace(fitted.refitter, read=clean.refitter.read))
    if not freeze:
        return fitted.predict_targets()
    core = FittedModel(Peeled.of(fitted.model).core, fitted.refitter).predict_targets()
    if clean.refitter.read is not decisions:
        return core
    return replace(fitted.predict_targets(), scores=core.scores)  # a calibrator hides the last model's


def _require_repeatable(fit: FittedModel, together: Predictions | None) -> None:
    """Refuse a model whose decisions depend on chance, or on the targets that are predicted ``together``."""
    examples = fit.refitter.examples
    rows = take(examples.X, range(min(len(examples.y), DRAWN_ROWS)))
    if not np.array_equal(fit.predict(rows).classes, fit.predict(rows).classes):
        raise InputError(
            "The model draws its decisions at random: predict gave two answers for the same rows. Give a threshold "
            "to audit its probability, or a model that always decides alike."
        )
    if together is None:
        return
    alone = [fit.predict_target(target).classes[0] for target in range(len(together.classes))]
    if not np.array_equal(alone, together.classes):
        raise InputError(
            "The model's decision on a target depends on the rows that are predicted beside it, or on chance. Give "
            "one target at a time, or a threshold to audit its probability."
        )


def _with_unset_seeds(clean: CleanFit, seeded: tuple[str, ...], refitted: Predictions) -> FittedModel:
    """Mark the seeds that the user left to chance, unless the scores hardly depend on them."""
    if not seeded or clean.rule is not None or clean.vote is not None:
        return clean.fit
    refitter = replace(clean.fit.refitter, unset_seeds=seeded)
    if any(name.endswith(".random_state") for name in seeded):  # two shuffles may well lead a search to one choice
        return FittedModel(clean.fit.model, refitter)
    with suppress(RefitError):
        other = refitter.reseeded(0).fit(refitter.examples.y)
        pairs = (
            (other.predict_targets().scores, refitted.scores),
            (other.training_scores(), clean.fit.training_scores()),
        )
        if all(np.abs(ours - theirs).max() <= SEED_NOISE * np.abs(theirs).mean() for ours, theirs in pairs):
            return clean.fit
    return FittedModel(clean.fit.model, refitter)


def _training_decisions(fit: FittedModel) -> np.ndarray | None:
    if is_slow_on_its_rows(fit):
        return None
    try:
        return fit.predict(fit.refitter.examples.X).classes
    except RefitError:  # the audit needs only its decisions on the targets
        return None


def _warnings(converged: bool, given: Predictions, refitted: Predictions) -> list[str]:
    found = []
    if not converged:
        found.append("The model's solver does not converge. Scale the features or raise max_iter.")
    gap = np.abs(given.scores - refitted.scores).max()
    if gap > STRAY * np.abs(refitted.scores).mean() or (given.classes != refitted.classes).any():
        found.append(
            f"The fitted model's scores differ from a clean refit's by up to {2 * gap:.3g}, and the bounds are about "
            "the refit. Check that the rows, weights and random_state are those that it was trained with."
        )
    return found


def _audited(
    examples: ModelInput,
    features: ClassifierInput,
    record: ModelRecord,
    given: Predictions,
    refitted: Predictions,
    notes: list[str],
) -> AuditedModel:
    desired = examples.desired.astype(np.int64)
    own = way_back(examples, features.X, features.names)
    return AuditedModel(
        X=features.X,
        targets=features.targets,
        y=examples.y.astype(np.int64),
        weights=features.weights,
        flippable=examples.flippable,
        positions=examples.positions,
        desired=desired,
        prediction=given.classes.astype(np.int64),
        refit_prediction=refitted.classes.astype(np.int64),
        score=np.array([given.score(i, label) for i, label in enumerate(desired)]),
        probability=np.array([given.probability(i, label, record.positive) for i, label in enumerate(desired)], float),
        units=own.units,
        classes=examples.classes,
        row_ids=examples.row_ids,
        target_ids=examples.target_ids,
        feature_names=features.names,
        model=replace(record, origins=own.origins).to_json(),
        notes=(*examples.notes, *notes),
        encoding=examples.encoding,
        source=examples.source,
        sources=examples.sources[0],
        source_ids=examples.sources[1],
        target_labels=examples.roles.get(TARGET_LABELS),
        given=own.given,
    )
