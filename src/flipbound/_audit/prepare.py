"""Fit the user's model on the clean labels, and write down what is being audited."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from flipbound._audit.case import Case, ModelRecord
from flipbound._audit.estimator.allowed import NotAllowed, provable_form
from flipbound._audit.estimator.coefficients import Coefficients, Features
from flipbound._audit.estimator.examples import Examples
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.refit import FittedModel, Predictions, RefitError, Refitter, words_of_cause
from flipbound._audit.estimator.removal import under_removal
from flipbound._audit.estimator.samples import take
from flipbound._audit.estimator.solver import cure, stopping_rule
from flipbound._audit.estimator.statsmodels import is_statsmodels, require_fixed_formula
from flipbound._audit.estimator.units import way_back
from flipbound._audit.estimator.unwrap import Unwrapped, parameters, unwrap
from flipbound._audit.votes.record import ends_in_vote, is_slow_on_its_rows, recorded_vote, require_plain_vote
from flipbound.data.roles import TARGET_LABELS
from flipbound.errors import InputError, VerificationError, quoted
from flipbound.evidence.audit.objective import Form
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import THREATS, Removal, Threat
from flipbound.utils.matrices import dense

STRAY = 0.05  # of a typical score: more than a solver's tolerance accounts for
UNSTABLE = (
    "a row's features change with the rows that are transformed beside it, as when PCA whitens a direction without "
    "variance; fewer components, or a transformer that takes each row alone, would get a proof"
)


@dataclass(frozen=True)
class AuditOptions:
    """What is asked about the model, beside its rows. The fields are `flipbound.audit`'s parameters."""

    threshold: float | None = None
    pos_label: Any = None
    fit_params: Mapping[str, Any] | None = None
    threat: str = "flip"
    features: Features | None = None  # if their coefficients are audited in place of the targets

    def __post_init__(self) -> None:
        if not isinstance(self.threat, str) or self.threat not in THREATS:
            raise InputError(f"The threat {quoted(self.threat)} is unknown. Choose one of {', '.join(THREATS)}.")
        if not isinstance(self.fit_params, Mapping | None):
            raise InputError("fit_params is not a dict. Give the keywords of fit, as in {'groups': groups}.")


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


def prepare(estimator: Any, examples: Examples, options: AuditOptions, seed: int) -> tuple[Case, FittedModel]:
    if options.features is not None:  # the steps before the model are tried on some row
        examples = replace(examples, targets=take(examples.X, [0]))
    threat = THREATS[options.threat](examples.flippable, examples.sources[0])
    if isinstance(threat, Removal) and is_statsmodels(estimator):
        require_fixed_formula(estimator)
    model = unwrap(estimator, seed, options.threshold, options.pos_label, examples)
    fit_params = dict(options.fit_params or {})
    if model.searches:
        fit_params.pop("groups", None)  # they were for the search's splits
    positive = model.positive(examples.labels, options.pos_label)
    refitter = Refitter(model.template, examples, model.cut_off, positive, fit_params)
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            votes = ends_in_vote(model.template) and options.features is None
            clean = (_clean_vote if votes else _clean_fit)(model, refitter, threat)
            clean = clean if options.features is None else _of_coefficients(clean, options.features)
            refitted = clean.fit.predict_targets()
            clean.fit.predict_target(0)  # the searches ask about one target at a time
            given = _given_predictions(model, clean.fit.refitter) or refitted
            accuracy = _training_accuracy(clean.fit)
        except RefitError as error:
            raise InputError(
                "Fitting the model on the training rows or applying it to the targets failed, so correct the model "
                f"or the data. {error}: {words_of_cause(error)}"
            ) from error.__cause__
    converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    seeds = {k: v for k, v in parameters(model.template).items() if k.endswith("random_state")}
    record = ModelRecord(
        name=model.name,
        description=model.description,
        warnings=_warnings(converged, given, refitted),
        form=clean.form,
        reason=clean.reason,
        threshold=float(model.cut_off.threshold) if model.cut_off else None,
        response=model.cut_off.method if model.cut_off else None,
        positive=positive,
        random_states={k: int(v) for k, v in seeds.items() if isinstance(v, Integral)},
        rule=clean.rule,
        training_accuracy=accuracy,
        solver_reason=clean.solver_reason,
        vote=clean.vote,
        fit_params={name: joblib.hash(value) for name, value in fit_params.items()},
        any_class=len(examples.labels) > 2 and bool((examples.desired < 0).all()),
        threat=threat.name,
        coefficients=options.features is not None,
    )
    if (coefficients := clean.fit.refitter.coefficients) is not None:
        # A coefficient of 0 has no sign to reverse, so it counts as settled.
        desired = np.where(given.scores[:, 1] == 0, given.classes, 1 - given.classes)
        examples = replace(examples, target_ids=coefficients.names, desired=desired)
    notes = [f"Auditing the best estimator of the {name}; the search is not repeated." for name in model.searches]
    if model.seeded:
        notes.append(f"Every refit has the seed {seed % 2**32} as {', '.join(model.seeded)}.")
    return _case(examples, clean.features, record, given, refitted, notes), clean.fit


def _clean_fit(model: Unwrapped, refitter: Refitter, threat: Threat) -> CleanFit:
    try:
        form = provable_form(model.template, refitter.examples.labels.tolist(), model.cut_off, refitter.positive)
    except NotAllowed as refusal:
        fit = refitter.fit(refitter.examples.y)
        return CleanFit(fit, ClassifierInput.approximated(fit), reason=str(refusal))
    except (
        TypeError,
        ValueError,
        ArithmeticError,
        VerificationError,
    ):  # a setting is invalid, and the model's own fit says which
        refitter.fit(refitter.examples.y)
        raise
    fit, features = ClassifierInput.recorded(refitter, model.template)
    if features.depends_on_batch(fit):
        return CleanFit(fit, features, reason=UNSTABLE)
    if isinstance(threat, Removal):
        try:
            form = under_removal(form, fit, features.X, threat)
        except NotAllowed as refusal:
            return CleanFit(fit, features, reason=str(refusal))
    try:
        rule = stopping_rule(fit, form, features, threat)
        _require_fixed_features(model, refitter, features)
    except NotAllowed as refusal:
        return CleanFit(fit, features, form, solver_reason=str(refusal))
    return CleanFit(fit, features, form, rule=rule, solver_reason=cure(rule, form))


def _of_coefficients(clean: CleanFit, asked: Features) -> CleanFit:
    """With a unit vector as each coefficient's target."""
    fit, features, n_classes = clean.fit, clean.features, len(clean.fit.refitter.examples.labels)
    if n_classes > 2:
        raise InputError(
            f"With {n_classes} classes a feature has a coefficient for each. Audit one class against the rest."
        )
    if not fit.is_linear or fit.head.coef_.size != len(features.names):
        raise InputError(f"{type(fit.head).__name__} has no coefficient for each feature. Give a linear model.")
    positions = asked.positions(features.names)
    coefficients = Coefficients(features.names, positions, (fit.hyperplanes()[0, positions] > 0).astype(np.int64))
    units = sparse.eye_array(len(features.names), format="csr")[positions]
    return replace(
        clean,
        fit=FittedModel(fit.model, replace(fit.refitter, coefficients=coefficients)),
        features=replace(features, targets=units if sparse.issparse(features.X) else dense(units)),
    )


def _clean_vote(model: Unwrapped, refitter: Refitter, threat: Threat) -> CleanFit:
    fit = refitter.fit(refitter.examples.y)
    try:
        require_plain_vote(model, fit, threat)
        if fit.transformers:
            given = ClassifierInput.recorded(refitter, model.template)[1]
            if given.depends_on_batch(fit):
                raise NotAllowed(UNSTABLE)
            _require_fixed_features(model, refitter, given)
        features, vote = recorded_vote(fit)
    except NotAllowed as refusal:
        return CleanFit(fit, ClassifierInput.approximated(fit), reason=str(refusal))
    return CleanFit(fit, features, vote=vote)


def _require_fixed_features(model: Unwrapped, refitter: Refitter, features: ClassifierInput) -> None:
    """The user's own refit will not have our seed, so a transformer must not depend on it."""
    seeds = parameters(model.template)
    unset = [name for name in model.seeded if name != model.head_prefix + "random_state"]
    if unset:
        reseeded = clone(model.template).set_params(**{name: (seeds[name] + 1) % 2**32 for name in unset})
        if features.differs_from(ClassifierInput.recorded(refitter, reseeded)[1]):
            raise NotAllowed(f"the features are drawn anew in every fit; setting {', '.join(unset)} would fix them")


def _given_predictions(model: Unwrapped, refitter: Refitter) -> Predictions | None:
    """Those of the model as the user gave it, if it is fitted."""
    try:
        return None if model.fitted is None else FittedModel(model.fitted, refitter).predict_targets()
    except RefitError:
        if getattr(model.fitted, "classes_", None) is not None:
            raise
        return None  # it only seemed to be fitted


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
