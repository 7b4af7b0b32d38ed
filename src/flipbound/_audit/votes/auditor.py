"""One target's finding under a vote: count it, overturn it, confirm that by a fresh fit, and check both."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from flipbound._audit.effort import AuditEffort
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.provers.base import Lemmas
from flipbound._audit.trials import SolverRecord, Trials
from flipbound._audit.votes.attack import PartAttack, overturning
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Finding
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.evidence.audit.vote import VoteCertificate, counted_vote
from flipbound.utils.deadline import Deadline

CLOSE_VOTE = "one changed vote would change the decision; only a model that decides this target more firmly gets more"


@dataclass(frozen=True, eq=False)
class VoteAuditor:
    """Stands in for `Auditor`."""

    problem: AuditProblem
    clean: FittedModel
    deadline: Deadline
    part_attack: PartAttack | None

    @classmethod
    def of(
        cls, problem: AuditProblem, clean: FittedModel, effort: AuditEffort, seed: int, deadline: Deadline
    ) -> VoteAuditor:
        by_parts = problem.vote is not None and problem.vote.by_parts
        return cls(problem, clean, deadline, PartAttack(problem, clean, deadline) if by_parts else None)

    def lemmas(self, targets: Sequence[int], deadline: Deadline) -> Lemmas:
        return iter(())

    def find(self, target: int, lemmas: Established) -> Finding:
        problem, contest = self.problem, self.problem.contest(target)
        tally, trials = counted_vote(problem, contest), Trials(problem, self.clean, SolverRecord(0), target)
        bound, flips = int(min(tally.lower_bound(contest.challengers), problem.threat.size + 1)), None
        if 0 < bound <= problem.threat.size:
            with suppress(RefitError):
                flips = (
                    self.part_attack.flips(tally, contest.challengers, target)
                    if self.part_attack
                    else overturning(tally, contest.challengers)
                )
        attack = flips and trials.confirmed(*flips)
        attack = attack and replace(attack, proved=self.part_attack is None)
        certificates = (VoteCertificate(bound, 1.0),) if bound > 1 else ()
        finding = Finding(target, None, certificates, attack, "" if certificates else CLOSE_VOTE, trials.log)
        check_finding(problem, finding, lemmas)
        return finding
