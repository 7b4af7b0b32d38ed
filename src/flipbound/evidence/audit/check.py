"""Check an audit's findings against the rows, and draw each target's interval from them.

A failure names the target and the step. See "What `verify` does" in docs/reference/audit-evidence.md.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Established, as_certificate, require_accepted, step
from flipbound.evidence.audit.families import AuditProblem, TwoClasses, Vote
from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED, Attack, Finding
from flipbound.evidence.audit.influence import InfluenceCertificate, Influences
from flipbound.evidence.audit.minimiser import TIPS, verdicts
from flipbound.evidence.audit.threats import Threat
from flipbound.evidence.audit.vote import require_overturned


def check_finding(problem: AuditProblem, finding: Finding, lemmas: Established) -> None:
    if not 0 <= finding.target < len(problem.question.desired):
        raise VerificationError(f"there is no target {finding.target}")
    if finding.attack is not None:
        with step(f"target {finding.target}, attack"):
            _check_attack(problem, finding, finding.attack)
    for claim in finding.certificates:
        with step(f"target {finding.target}, certificate"):
            certificate = as_certificate(claim)
            require_accepted(type(certificate), problem)
            certificate.check(problem, problem.goal(finding.target), finding.direction, lemmas)
            if certificate.bound - 1 > problem.most_while_kept(certificate.kept_classes(problem, finding.target)):
                raise VerificationError("fewer changes can leave no row in a class that must stay ahead")


def require_possible(problem: AuditProblem, rows: np.ndarray, labels: np.ndarray) -> None:
    """Require these to be changes that the threat allows."""
    problem.threat.require_allowed(rows)
    if labels.shape != rows.shape or not np.isin(labels, problem.threat.new_classes(np.unique(problem.y))).all():
        raise VerificationError("each row needs a new label that is a class, or under removal none")
    if (labels == problem.y[rows]).any():
        raise VerificationError("a row keeps its label")


def _check_attack(problem: AuditProblem, finding: Finding, attack: Attack) -> None:
    require_possible(problem, attack.rows, attack.labels)
    if not len(attack.rows):
        raise VerificationError("it has no rows")
    if not 0 <= attack.fresh_seeds_worked <= attack.fresh_seeds:
        raise VerificationError("it worked on more seeds than it was tried on")
    aims = problem.aims(finding.target)
    if attack.reached is not None and (len(aims) == 1 or attack.reached.label not in aims):
        raise VerificationError("the class that it reaches is not one that was asked for")
    if not attack.proved:
        return
    if isinstance(problem, Vote):
        require_overturned(problem, problem.contest(finding.target), attack.rows, attack.labels)
        return
    if not isinstance(problem, TwoClasses):
        raise VerificationError("it claims a proof, but only those of two classes and a known objective have one")
    objective, halfspace = problem.objective, problem.goal(finding.target)
    if attack.hyperplane is None and InfluenceCertificate.accepts(problem):
        tips = Influences.of(problem, halfspace, objective.require_hyperplane(finding.direction)).tips(attack.rows)
    else:
        hyperplanes = objective.require_hyperplane(attack.hyperplane)[None]
        tips = verdicts(problem, halfspace, [attack.rows], hyperplanes, tol_multiple=0)[0] == TIPS
    if not tips:
        raise VerificationError("it is not shown to tip the exact minimiser")


@dataclass(frozen=True, eq=False)
class Conclusion:
    lower: int  # for the user's solver
    lower_converged: int  # for the exact minimiser
    upper: int | None
    attack: Attack | None

    @classmethod
    def of(cls, findings: Sequence[Finding], threat: Threat, solver_kept_its_rule: bool) -> Conclusion:
        """Return the best of the findings for one target whose decision is not the desired one yet."""
        claims = [claim for finding in findings for claim in finding.certificates]
        of_solver = [claim for claim in claims if claim.tol_multiple >= 1 and solver_kept_its_rule]
        attacks = [finding.attack for finding in findings if finding.attack]
        attack = min(attacks, key=lambda attack: threat.count(attack.rows), default=None)
        return cls(
            lower=max((claim.bound for claim in of_solver), default=1),
            lower_converged=max((claim.bound for claim in claims), default=1),
            upper=threat.count(attack.rows) if attack else None,
            attack=attack,
        )

    def status(self, most_changes: int, up_to: int | None, complete: bool) -> str:
        if self.lower == self.upper:
            return "exact"
        if self.lower > most_changes:
            return "impossible"
        if up_to is not None and self.lower > up_to:
            return "withstands"
        if not complete:
            return "cut short"
        return "not found" if self.upper is None else "bounded"


def solver_miss(by_target: Iterable[Sequence[Finding]], threat: Threat) -> str:
    """Say how the solver missed its stopping rule in any fit of a run, or "". One miss voids all claims about it."""
    misses = set()
    for findings in by_target:
        misses |= {finding.refits.miss for finding in findings}
        conclusion = Conclusion.of(findings, threat, solver_kept_its_rule=True)
        if conclusion.upper is not None and conclusion.upper < conclusion.lower:
            misses.add(STOPPED_SHORT)
    return next((miss for miss in (UNCONVERGED, STOPPED_SHORT) if miss in misses), "")
