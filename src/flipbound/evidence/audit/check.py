"""Check an audit's findings against the rows. A failure names the target and the step."""

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, require_accepted, step
from flipbound.evidence.audit.findings import Attack, Finding
from flipbound.evidence.audit.influence import InfluenceCertificate, Influences
from flipbound.evidence.audit.minimiser import TIPS, verdicts
from flipbound.evidence.audit.problem import BINARY, AuditProblem
from flipbound.evidence.audit.vote import require_overturned


def check_finding(problem: AuditProblem, finding: Finding, lemmas: Established) -> None:
    if not 0 <= finding.target < len(problem.desired):
        raise VerificationError(f"there is no target {finding.target}")
    if finding.attack is not None:
        with step(f"target {finding.target}, attack"):
            _check_attack(problem, finding, finding.attack)
    for certificate in finding.certificates:
        with step(f"target {finding.target}, certificate"):
            if not isinstance(certificate, Certificate):
                raise VerificationError("a bound has no proof")
            require_accepted(type(certificate), problem)
            certificate.check(problem, problem.goal(finding.target), finding.direction, lemmas)
            if certificate.bound - 1 > problem.most_while_kept(certificate.kept_classes(problem, finding.target)):
                raise VerificationError("fewer changes can leave no row in a class that must stay ahead")


def _check_attack(problem: AuditProblem, finding: Finding, attack: Attack) -> None:
    problem.threat.require_allowed(attack.rows)
    possible = problem.threat.new_classes(np.unique(problem.y))
    if attack.labels.shape != attack.rows.shape or not np.isin(attack.labels, possible).all():
        raise VerificationError("each row needs a new label that is a class, or under removal none")
    if not len(attack.rows) or (attack.labels == problem.y[attack.rows]).any():
        raise VerificationError("it has no rows, or a row keeps its label")
    if not 0 <= attack.fresh_seeds_worked <= attack.fresh_seeds:
        raise VerificationError("it worked on more seeds than it was tried on")
    if attack.reached is not None:
        other = problem.predictions is not None and attack.reached.label != problem.predictions[finding.target]
        if not other or not 0 <= attack.reached.label < problem.n_classes:
            raise VerificationError("the class that it reaches is not one that was asked for")
    if not attack.proved:
        return
    if problem.vote is not None:
        require_overturned(problem, problem.contest(finding.target), attack.rows, attack.labels)
        return
    if problem.strategy != BINARY:
        raise VerificationError("it claims a proof, but only those of two classes and a known objective have one")
    objective, halfspace = problem.objective, problem.halfspace(finding.target)
    if attack.hyperplane is None and InfluenceCertificate.accepts(problem):
        tips = Influences.of(problem, halfspace, objective.require_hyperplane(finding.direction)).tips(attack.rows)
    else:
        hyperplanes = objective.require_hyperplane(attack.hyperplane)[None]
        tips = verdicts(problem, halfspace, [attack.rows], hyperplanes, coverage=0)[0] == TIPS
    if not tips:
        raise VerificationError("it is not shown to tip the exact minimiser")
