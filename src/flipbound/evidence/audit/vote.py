"""The vote certificate, for the classifiers whose decision is a weighted vote of the rows, or of parts of them.

The checker counts the vote again, in whole numbers. See "Votes" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, require_accepted
from flipbound.evidence.audit.families import Vote
from flipbound.evidence.audit.questions import Contest
from flipbound.evidence.audit.tally import ABSTAINS, Tally, require_exact
from flipbound.evidence.audit.threats import Flip, Removal
from flipbound.utils.matrices import dense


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
    """Count the vote. The attacker turns editable rows, or parts that have one. ``y`` replaces the clean labels."""
    rule, X, editable, sources = problem.rule, problem.X, problem.threat.editable, problem.threat.sources
    if rule.by_parts:
        if ((X != 0).sum(axis=1) != 1).any() or not np.isin(contest.normal, range(ABSTAINS, problem.n_classes)).all():
            raise VerificationError("each row must be in one part, and each part must vote for a class or abstain")
        tally, parts = Tally.of_parts(contest.normal.astype(np.int64), problem.n_classes), X.nonzero()[1][editable]
        if sources is None:
            return tally.among(np.unique(parts))
        # Each source is credited with every part that it has a row in, which overrates sources that share a part.
        sources, parts = np.unique([sources[editable], parts], axis=1)
        return replace(tally.among(parts), sources=sources)
    if rule.prior is not None and len(rule.prior) != problem.n_classes:
        raise VerificationError("the prior needs a share for each class")
    X = dense(X)
    require_exact(X, X.shape)
    require_exact(contest.normal, X.shape)
    tally = rule.tally(X @ contest.normal, problem.y if y is None else y, problem.n_classes, editable)
    return tally if sources is None else replace(tally, sources=sources[tally.voters])
