"""Fit the user's model on the clean labels, and find how much can be proved of it: an objective, a vote, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from flipbound._audit import reasons
from flipbound._audit.estimator.allowed import NotAllowed, provable_head
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.freeze import form_of, frozen_head
from flipbound._audit.estimator.refit import FittedModel, Refitter, last_step
from flipbound._audit.estimator.removal import UnderRemoval, under_removal
from flipbound._audit.estimator.solver import cure, stopping_rule
from flipbound._audit.estimator.steps import (
    require_label_blind,
    require_seeds,
    require_steady,
    steps_before_head,
    takes_each_row_alone,
)
from flipbound._audit.reasons import Ceiling
from flipbound.certified.classifier import CertifiedClassifier
from flipbound.certified.partition import PartitionClassifier
from flipbound.errors import InputError, VerificationError
from flipbound.evidence.audit.families import most_with_same_weights
from flipbound.evidence.audit.objective import Formulation
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import Flip, Removal, Threat
from flipbound.utils.matrices import Matrix

UNSTABLE = "a target's features change with the rows that are transformed beside it"
FEWER_CLASSES = (
    "so many changes can empty a small class, and the vote is tuned to the number of classes; a prior with an equal "
    "share for each class would fix that number"
)
MANY_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class CleanFit:
    """The model on the clean labels, and how much can be proved of it."""

    fit: FittedModel
    features: ClassifierInput
    form: Formulation | None = None
    reason: str = ""
    rule: StoppingRule | None = None
    solver_reason: str = ""
    vote: VoteRule | None = None
    ceiling: Ceiling | None = None


def clean_fit(refitter: Refitter, seeded: Sequence[str], threat: Threat, may_vote: bool, is_frozen: bool) -> CleanFit:
    """Fit the clean labels and see what can be proved. ``seeded`` names the parameters that were left unseeded."""
    votes = may_vote and _ends_in_vote(refitter.template)
    clean = _clean_vote(refitter, seeded, threat) if votes else _clean_objective(refitter, seeded, threat)
    if clean.reason and not is_frozen and _freezing_would_prove(clean.fit, threat):
        return replace(clean, reason=f"{clean.reason}; {reasons.FREEZE}")
    return clean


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
        _require_plain_vote(refitter, threat)
        require_label_blind(refitter.template)
        if fit.transformers:
            _require_steady_features(fit, ClassifierInput.recorded(refitter)[1])
            require_seeds(fit.model, seeded, len(refitter.examples.y))
        features, vote = _recorded_vote(fit)
    except NotAllowed as refusal:
        return CleanFit(fit, ClassifierInput.approximated(fit), reason=str(refusal))
    most = most_with_same_weights(vote, threat, refitter.examples.y)
    ceiling = Ceiling(most + 1, FEWER_CLASSES) if most < threat.size else None
    return CleanFit(fit, features, vote=vote, ceiling=ceiling)


def _freezing_would_prove(fit: FittedModel, threat: Threat) -> bool:
    try:
        head = frozen_head(fit)
        if _ends_in_vote(head.template):
            _require_plain_vote(head, threat)
        else:
            form_of(head)
    except (NotAllowed, InputError):
        return False
    return True


def _require_steady_features(fit: FittedModel, features: ClassifierInput) -> None:
    """Refuse features that depend on the batch. Unless the steps are known not to, each target is tried alone."""
    require_steady(fit.model)
    if not all(map(takes_each_row_alone, fit.transformers)) and features.depends_on_batch(fit):
        raise NotAllowed(UNSTABLE)


def _ends_in_vote(template: Any) -> bool:
    """Say whether the last step is a certified classifier. A subclass does not count: it may vote in another way."""
    return type(last_step(template)) in (CertifiedClassifier, PartitionClassifier)


def is_slow_on_its_rows(fit: FittedModel) -> bool:
    """Say whether predicting all training rows takes minutes, as a vote that is not linear reads all rows for each."""
    return isinstance(fit.head, CertifiedClassifier) and not fit.is_linear and len(fit.head.ballot_.votes) > MANY_ROWS


def _require_plain_vote(refitter: Refitter, threat: Threat) -> None:
    head = provable_head(refitter.template)
    if isinstance(head, Pipeline):
        raise NotAllowed("its pipeline is of an unknown type; scikit-learn's Pipeline would get a proof")
    if isinstance(head, PartitionClassifier) and steps_before_head(refitter.template):
        # A row's part is a hash, so a refit that rounded one digit otherwise would have other parts altogether.
        raise NotAllowed("steps before the partitions are fitted to all rows; inside them, they would get a proof")
    if isinstance(head, CertifiedClassifier) and type(threat) is not Flip:
        raise NotAllowed("its weights depend on which rows there are; PartitionClassifier would get a proof")
    if refitter.cut_off is not None or refitter.calibration is not None:
        raise NotAllowed("a cut-off is not part of the vote; CertifiedClassifier's prior would get a proof")


def _recorded_vote(fit: FittedModel) -> tuple[ClassifierInput, VoteRule]:
    """Return the vote's features and rule. For parts, a row's mark its part, and a target's are the parts' votes."""
    head, examples, m = fit.head, fit.refitter.examples, len(fit.refitter.examples.y)
    if len(head.classes_) > len(examples.labels):
        raise NotAllowed("its prior has a class that y lacks; a prior for y's classes alone would get a proof")
    if head.classes_.tolist() != examples.labels.tolist():
        raise NotAllowed("its classes are not those of y in sorted order; whole numbers as labels would get a proof")
    X: Matrix
    with fit.refitter.running():
        given = fit.transformed(examples.targets)
        if isinstance(head, CertifiedClassifier):
            X, targets, rule, noun = head.ballot_.features.rows, head._targets(given), head.ballot_.rule, "vote feature"
        else:
            X = sparse.csr_array((np.ones(m), (np.arange(m), head.partitions_)), (m, head.n_partitions))
            targets, rule, noun = sparse.csr_array(head._votes(given), dtype=float), VoteRule(by_parts=True), "part"
    return ClassifierInput(X, targets, tuple(f"{noun} {j}" for j in range(X.shape[1])), np.ones(m), X.dtype), rule
