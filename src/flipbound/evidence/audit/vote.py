"""The vote certificate, for the classifiers whose decision is a weighted vote of the rows, or of parts of them.

The checker counts the vote again, in whole numbers. See "Votes" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, require_accepted
from flipbound.evidence.audit.families import Vote
from flipbound.evidence.audit.questions import Contest
from flipbound.evidence.audit.tally import ABSTAINS, Tally, products, require_exact
from flipbound.evidence.audit.threats import Flip, Removal
from flipbound.utils.matrices import Matrix, dense


@dataclass(frozen=True, eq=False)
class VoteCertificate(Certificate[Contest]):
    kind = "vote"
    family = Vote

    @staticmethod
    def _suits(problem: Vote) -> bool:
        # A removal changes only its own part's vote, but it would change every row's weight.
        threats = (Flip, Removal) if problem.rule.by_parts else (Flip,)
        return problem.question.targets_are_rows and type(problem.threat) in threats

    def _check(self, problem: Vote, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> None:
        if (fewest := counted_vote(problem, goal).lower_bound(goal.challengers)) < self.bound:
            raise VerificationError(f"the vote gives {fewest}, not {self.bound}")


def require_overturned(problem: Vote, contest: Contest, rows: np.ndarray, labels: np.ndarray) -> None:
    """Count the vote on the flipped labels. How a part would then vote is known only to its model."""
    require_accepted(VoteCertificate, problem)
    y = problem.y.copy()
    y[rows] = labels
    if problem.rule.by_parts or counted_vote(problem, contest, y).winner not in contest.challengers:
        raise VerificationError("it is not shown to overturn the vote")


def counted_vote(problem: Vote, contest: Contest, y: np.ndarray | None = None) -> Tally:
    """Count one target's vote. ``y`` replaces the clean labels."""
    return next(counted_votes(problem, contest.normal[None], y))


def counted_votes(problem: Vote, targets: Matrix, y: np.ndarray | None = None) -> Iterator[Tally]:
    """Count each target's vote. The attacker turns editable rows, or parts that have one."""
    rule, X, editable, sources = problem.rule, problem.X, problem.threat.editable, problem.threat.sources
    targets = dense(targets)
    if rule.by_parts:
        if ((X != 0).sum(axis=1) != 1).any() or not np.isin(targets, range(ABSTAINS, problem.n_classes)).all():
            raise VerificationError("each row must be in one part, and each part must vote for a class or abstain")
        parts = X.nonzero()[1][editable]
        # Each source is credited with every part that it has a row in, which overrates sources that share a part.
        sources, parts = (None, np.unique(parts)) if sources is None else np.unique([sources[editable], parts], axis=1)
        for votes in targets.astype(np.int64):
            yield replace(Tally.of_parts(votes, problem.n_classes).among(parts), sources=sources)
        return
    if rule.prior is not None and len(rule.prior) != problem.n_classes:
        raise VerificationError("the prior needs a share for each class")
    X = dense(X)
    require_exact(X, X.shape)
    require_exact(targets, X.shape)
    for each in products(targets, X):
        tally = rule.tally(each, problem.y if y is None else y, problem.n_classes, None if editable.all() else editable)
        yield tally if sources is None else replace(tally, sources=sources[tally.voters])
