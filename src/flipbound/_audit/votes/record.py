"""Write down a certified classifier's vote, so that the checker can count it again."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from flipbound._audit.estimator.allowed import NotAllowed, provable_head
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.refit import FittedModel, Refitter, last_step
from flipbound._audit.estimator.steps import steps_before_head
from flipbound.certified.classifier import CertifiedClassifier
from flipbound.certified.partition import PartitionClassifier
from flipbound.evidence.audit.tally import VoteRule
from flipbound.evidence.audit.threats import Flip, Threat
from flipbound.utils.matrices import Matrix

MANY_ROWS = 10_000


def ends_in_vote(template: Any) -> bool:
    """Types are compared exactly, since a subclass may vote in another way."""
    return type(last_step(template)) in (CertifiedClassifier, PartitionClassifier)


def is_slow_on_its_rows(fit: FittedModel) -> bool:
    """Unless it is linear, a vote passes over all rows for each prediction, so predicting them all takes minutes."""
    return isinstance(fit.head, CertifiedClassifier) and not fit.is_linear and len(fit.head.votes_) > MANY_ROWS


def require_plain_vote(refitter: Refitter, threat: Threat) -> None:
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


def recorded_vote(fit: FittedModel) -> tuple[ClassifierInput, VoteRule]:
    """The features that the vote uses. For parts, a row's say which part it is in, and a target's how each votes."""
    head, examples, m = fit.head, fit.refitter.examples, len(fit.refitter.examples.y)
    if len(head.classes_) > len(examples.labels):
        raise NotAllowed("its prior has a class that y lacks; a prior for y's classes alone would get a proof")
    if head.classes_.tolist() != examples.labels.tolist():
        raise NotAllowed("its classes are not those of y in sorted order; whole numbers as labels would get a proof")
    X: Matrix
    with fit.refitter.running():
        given = fit.transformed(examples.targets)
        if isinstance(head, CertifiedClassifier):
            X, targets, rule, noun = head.features_.rows, head._targets(given), head.rule_, "vote feature"
        else:
            X = sparse.csr_array((np.ones(m), (np.arange(m), head.partitions_)), (m, head.n_partitions))
            targets, rule, noun = sparse.csr_array(head._votes(given), dtype=float), VoteRule(by_parts=True), "part"
    return ClassifierInput(X, targets, tuple(f"{noun} {j}" for j in range(X.shape[1])), np.ones(m), X.dtype), rule
