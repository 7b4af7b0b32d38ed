"""Fit the user's model on the clean labels, and write down what is being audited."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from flipbound._audit import reasons
from flipbound._audit.case import Case, ModelRecord
from flipbound._audit.estimator.allowed import NotAllowed
from flipbound._audit.estimator.coefficients import Coefficients, Features
from flipbound._audit.estimator.examples import Examples
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.freeze import Peeled, form_of, frozen, frozen_head
from flipbound._audit.estimator.refit import FittedModel, Predictions, RefitError, Refitter, last_step, words_of_cause
from flipbound._audit.estimator.removal import UnderRemoval, under_removal
from flipbound._audit.estimator.samples import take
from flipbound._audit.estimator.solver import cure, stopping_rule
from flipbound._audit.estimator.steps import require_label_blind, require_seeds, require_steady, takes_each_row_alone
from flipbound._audit.estimator.units import way_back
from flipbound._audit.estimator.unwrap import Unwrapped, one_line, parameters, unwrap
from flipbound._audit.reasons import Ceiling
from flipbound._audit.trials import FRESH_SEEDS, SEARCH_SEEDS
from flipbound._audit.votes.record import ends_in_vote, is_slow_on_its_rows, recorded_vote, require_plain_vote
from flipbound.data.roles import ROLES, TARGET_LABELS
from flipbound.errors import InputError, VerificationError, quoted
from flipbound.evidence.audit.objective import Form
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import THREATS, Removal, Threat
from flipbound.utils.matrices import dense

STRAY = 0.05  # of a typical score: more than a solver's tolerance accounts for
SEED_NOISE = 0.01  # of a typical score: a seed that moves none by more is not worth further fits
UNSTABLE = "a target's features change with the rows that are transformed beside it"
DRAWN_ROWS = 2000  # that are predicted twice, to see whether the model draws its decisions


@dataclass(frozen=True)
class AuditOptions:
    """What is asked about the model, beside its rows. The fields are `flipbound.audit`'s parameters."""

    threshold: float | None = None
    pos_label: Any = None
    fit_params: Mapping[str, Any] | None = None
    threat: str = "flip"
    features: Features | None = None  # if their coefficients are audited in place of the targets
    freeze: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.threat, str) or self.threat not in THREATS:
            raise InputError(f"The threat {quoted(self.threat)} is unknown. Choose one of {', '.join(THREATS)}.")
        if not isinstance(self.fit_params, Mapping | None):
            raise InputError("fit_params is not a dict. Give the keywords of fit, as in {'groups': groups}.")
        if not isinstance(self.freeze, bool | np.bool_):
            raise InputError(f"freeze is {quoted(self.freeze)}. Give True or False.")
        for name, value in (self.fit_params or {}).items():
            if str(name).endswith("sample_weight") and value is not None:
                ROLES["weight"].column(np.ravel(value).tolist(), partial("fit_params[{!r}], row {}".format, name))


@dataclass(frozen=True, eq=False)
class CleanFit:
    """The model on the clean labels, and how much can be proved of it."""

    fit: FittedModel
    features: ClassifierInput
    form: Form | None = None
    reason: str = ""
    rule: StoppingRule | None = None
    solver_reason: str = ""
    vote: VoteRule | None = None
    ceiling: Ceiling | None = None


def prepare(estimator: Any, examples: Examples, options: AuditOptions, seed: int) -> tuple[Case, FittedModel]:
    if options.features is not None:  # the steps before the model are tried on some row
        examples = replace(examples, targets=take(examples.X, [0]))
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
            clean = _clean_fit(refitter, seeded, options)
            refitted = _repeatable_predictions(clean)
            given = refitted if fitted is None else _given_predictions(fitted, clean.fit, options.freeze)
            accuracy = _training_accuracy(clean.fit)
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
        training_accuracy=accuracy,
        solver_reason=clean.solver_reason,
        vote=clean.vote,
        fit_params={name: joblib.hash(value) for name, value in fit_params.items()},
        any_class=len(examples.labels) > 2 and bool((examples.desired < 0).all()),
        threat=options.threat,
        coefficients=options.features is not None,
        frozen=bool(options.freeze),
        ceiling=clean.ceiling,
    )
    if (coefficients := fit.refitter.coefficients) is not None:
        # A coefficient of 0 has no sign to reverse, so it counts as settled.
        desired = np.where(given.scores[:, 1] == 0, given.classes, 1 - given.classes)
        examples = replace(examples, target_ids=coefficients.names, desired=desired)
    notes = []
    if fit.refitter.unset_seeds:
        notes.append(
            f"The model is random, as {', '.join(seeded)} is not set. Each set must work with the seed {seed % 2**32} "
            f"and {len(SEARCH_SEEDS)} others, and is then tried on {len(FRESH_SEEDS)} fresh ones."
        )
    elif seeded:
        notes.append(f"Every refit has the seed {seed % 2**32} as {', '.join(seeded)}.")
    return _case(examples, clean.features, record, given, refitted, notes), fit


def _clean_fit(refitter: Refitter, seeded: Sequence[str], options: AuditOptions) -> CleanFit:
    examples = refitter.examples
    threat = THREATS[options.threat](examples.flippable, examples.sources[0])
    votes = ends_in_vote(refitter.template) and options.features is None
    clean = _clean_vote(refitter, seeded, threat) if votes else _clean_objective(refitter, seeded, threat)
    if clean.reason and not options.freeze and freezing_would_prove(clean.fit, threat):
        clean = replace(clean, reason=f"{clean.reason}; {reasons.FREEZE}")
    return clean if options.features is None else _of_coefficients(clean, options.features)


def _clean_objective(refitter: Refitter, seeded: Sequence[str], threat: Threat) -> CleanFit:
    try:
        form = form_of(refitter)
        require_label_blind(refitter.template)
    except NotAllowed as refusal:
        fit = refitter.fit(refitter.examples.y)
        return CleanFit(fit, ClassifierInput.approximated(fit), reason=str(refusal))
    except (TypeError, ValueError, ArithmeticError, VerificationError):
        refitter.fit(refitter.examples.y)  # a setting is invalid, and the model's own fit says which
        raise
    fit, features = ClassifierInput.recorded(refitter)
    steps = UnderRemoval(form, roundoff=0.0, ceiling=None)
    try:
        _require_steady_features(fit, features)
        if isinstance(threat, Removal):
            steps = under_removal(form, fit, features.X, threat)
    except NotAllowed as refusal:
        return CleanFit(fit, features, reason=str(refusal))
    clean = CleanFit(fit, features, steps.form, ceiling=steps.ceiling)
    try:
        rule = stopping_rule(fit, steps.form, features, threat)
        require_seeds(fit.model, seeded, len(refitter.examples.y))
    except NotAllowed as refusal:
        return replace(clean, solver_reason=str(refusal))
    rule = replace(rule, roundoff=max(rule.roundoff, steps.roundoff))
    if refitter.calibration is not None:  # its map is rounded too, and may be nearly flat
        rule = replace(rule, threshold_error=rule.roundoff**0.5 * (1 + abs(form.threshold)))
    return replace(clean, rule=rule, solver_reason=cure(rule, form))


def _clean_vote(refitter: Refitter, seeded: Sequence[str], threat: Threat) -> CleanFit:
    fit = refitter.fit(refitter.examples.y)
    try:
        require_plain_vote(refitter, threat)
        require_label_blind(refitter.template)
        if fit.transformers:
            _require_steady_features(fit, ClassifierInput.recorded(refitter)[1])
            require_seeds(fit.model, seeded, len(refitter.examples.y))
        features, vote = recorded_vote(fit)
    except NotAllowed as refusal:
        return CleanFit(fit, ClassifierInput.approximated(fit), reason=str(refusal))
    return CleanFit(fit, features, vote=vote)


def freezing_would_prove(fit: FittedModel, threat: Threat) -> bool:
    try:
        head = frozen_head(fit)
        if ends_in_vote(head.template):
            require_plain_vote(head, threat)
        else:
            form_of(head)
    except (NotAllowed, InputError):
        return False
    return True


def _require_steady_features(fit: FittedModel, features: ClassifierInput) -> None:
    """Where the list does not say that a target's features are its own, every target is transformed alone."""
    require_steady(fit.model)
    if not all(map(takes_each_row_alone, fit.transformers)) and features.depends_on_batch(fit):
        raise NotAllowed(UNSTABLE)


def _of_coefficients(clean: CleanFit, asked: Features) -> CleanFit:
    """With a unit vector as each coefficient's target."""
    fit, features, n_classes = clean.fit, clean.features, len(clean.fit.refitter.examples.labels)
    if n_classes > 2:
        raise InputError(
            f"With {n_classes} classes a feature has a coefficient for each. Audit one class against the rest."
        )
    if not fit.is_linear or fit.head.coef_.size != len(features.names) or not fit.shows_its_features:
        remedy = "Pass freeze=True (--freeze), or give" if fit.is_linear else "Give"
        raise InputError(
            f"{type(last_step(fit.model)).__name__} has no coefficient for each feature. {remedy} a linear model, "
            "alone or as the last step of a Pipeline."
        )
    positions = asked.positions(features.names)
    coefficients = Coefficients(features.names, positions, (fit.hyperplanes()[0, positions] > 0).astype(np.int64))
    units = sparse.eye_array(len(features.names), format="csr")[positions]
    return replace(
        clean,
        fit=FittedModel(fit.model, replace(fit.refitter, coefficients=coefficients)),
        features=replace(features, targets=units if sparse.issparse(features.X) else dense(units)),
    )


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
    fitted = FittedModel(fitted.model, replace(fitted.refitter, coefficients=clean.refitter.coefficients))
    if not freeze:
        return fitted.predict_targets()
    core = FittedModel(Peeled.of(fitted.model).core, fitted.refitter).predict_targets()
    if clean.refitter.coefficients is not None:
        return core
    return replace(fitted.predict_targets(), scores=core.scores)  # a calibrator hides the last model's


def _repeatable_predictions(clean: CleanFit) -> Predictions:
    """Predict the targets. Of a model without a proof, each is predicted alone too, as the searches will."""
    fit, examples = clean.fit, clean.fit.refitter.examples
    together, is_known = fit.predict_targets(), clean.form is not None or clean.vote is not None
    fit.predict_target(0)
    if is_known or fit.refitter.coefficients is not None:
        return together
    rows = take(examples.X, range(min(len(examples.y), DRAWN_ROWS)))
    if not np.array_equal(fit.predict(rows).classes, fit.predict(rows).classes):
        raise InputError(
            "The model draws its decisions at random: predict gave two answers for the same rows. Give a threshold "
            "to audit its probability, or a model that always decides alike."
        )
    alone = [fit.predict_target(target).classes[0] for target in range(len(together.classes))]
    if not np.array_equal(alone, together.classes):
        raise InputError(
            "The model's decision on a target depends on the rows that are predicted beside it, or on chance. Give "
            "one target at a time, or a threshold to audit its probability."
        )
    return together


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


def _training_accuracy(fit: FittedModel) -> float | None:
    examples = fit.refitter.examples
    if is_slow_on_its_rows(fit):
        return None
    try:
        return float((fit.predict(examples.X).classes == examples.y).mean())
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


def _case(
    examples: Examples,
    features: ClassifierInput,
    record: ModelRecord,
    given: Predictions,
    refitted: Predictions,
    notes: list[str],
) -> Case:
    rivals = np.where(np.arange(len(examples.labels)) == given.classes[:, None], -np.inf, given.scores)
    desired = np.where(examples.desired < 0, rivals.argmax(axis=1), examples.desired).astype(np.int64)
    own = way_back(examples, features.X, features.names)
    return Case(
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
        target_labels=None if record.coefficients else examples.roles.get(TARGET_LABELS),
        given=own.given,
    )
