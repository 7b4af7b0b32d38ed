"""Check an audit's lemmas and findings against the rows. A failure names the target and the step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Bound, Certificate, Established, Lemma
from flipbound.evidence.audit.findings import CERTIFICATES, Attack, Finding
from flipbound.evidence.audit.influence import InfluenceCertificate, Influences
from flipbound.evidence.audit.minimiser import TIPS, verdicts
from flipbound.evidence.audit.problem import AuditProblem


@contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # an overflow gives a NaN or an infinity, which passes no comparison
            yield
    except VerificationError as error:
        raise VerificationError(f"{name}: {error}") from None


def check_lemmas(problem: AuditProblem, lemmas: Iterable[Lemma]) -> Established:
    established = {}
    for lemma in lemmas:
        with _step(f"{lemma.kind} lemma"):
            _require_accepted(problem, CERTIFICATES[lemma.kind])
            established[lemma.kind, lemma.coverage] = lemma.check(problem)
    return established


def check_finding(problem: AuditProblem, finding: Finding, lemmas: Established) -> None:
    if not 0 <= finding.target < len(problem.desired):
        raise VerificationError(f"there is no target {finding.target}")
    if finding.attack is not None:
        with _step(f"target {finding.target}, attack"):
            _check_attack(problem, finding, finding.attack)
    for certificate in finding.certificates:
        with _step(f"target {finding.target}, certificate"):
            _check_certificate(problem, finding, certificate, lemmas)


def _require_accepted(problem: AuditProblem, kind: type[Certificate]) -> None:
    if not kind.accepts(problem.objective, problem.threat):
        raise VerificationError(f"the kind {kind.kind!r} proves nothing about this model and threat")


def _check_attack(problem: AuditProblem, finding: Finding, attack: Attack) -> None:
    problem.threat.require_allowed(attack.rows)
    if attack.labels.shape != attack.rows.shape or not np.isin(attack.labels, problem.y).all():
        raise VerificationError("each row needs a new label that is a class")
    if not len(attack.rows) or (attack.labels == problem.y[attack.rows]).any():
        raise VerificationError("it has no rows, or a row keeps its label")
    if not attack.proved:
        return
    objective, halfspace = problem.objective, problem.halfspace(finding.target)
    if attack.hyperplane is None and InfluenceCertificate.accepts(objective, problem.threat):
        tips = Influences.of(problem, halfspace, objective.require_hyperplane(finding.direction)).tips(attack.rows)
    else:
        hyperplanes = objective.require_hyperplane(attack.hyperplane)[None]
        tips = verdicts(problem, halfspace, [attack.rows], hyperplanes, coverage=0)[0] == TIPS
    if not tips:
        raise VerificationError("it is not shown to tip the exact minimiser")


def _check_certificate(problem: AuditProblem, finding: Finding, certificate: Bound, lemmas: Established) -> None:
    if not isinstance(certificate, Certificate):
        raise VerificationError("a bound has no proof")
    _require_accepted(problem, type(certificate))
    most = min(problem.threat.size, problem.tolerance(certificate.coverage).most_changes)
    if not 1 <= certificate.bound - 1 <= most:
        raise VerificationError(f"{certificate.bound} is under 2, or over the changes that a proof can cover")
    direction = problem.objective.require_hyperplane(finding.direction)
    certificate.check(problem, problem.halfspace(finding.target), direction, lemmas)
