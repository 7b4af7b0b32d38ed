"""One target's finding: attack the model, certify what the attack leaves, and pass both through the checker."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.attack.exact import exact_attack
from flipbound._audit.attack.refitting import RefittingAttack
from flipbound._audit.effort import AuditEffort
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.newton import ExactFit
from flipbound._audit.provers import PROVERS, Prover
from flipbound._audit.study import Study
from flipbound._audit.trials import SolverRecord, Trials
from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established, Lemma
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Finding
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import AuditProblem
from flipbound.utils.deadline import Deadline

NEGLIGIBLE = 1e-3  # of a typical flip: a tolerance that moves the fit less needs no proof of its own


@dataclass(frozen=True, eq=False)
class Auditor:
    problem: AuditProblem
    clean: FittedModel
    effort: AuditEffort
    deadline: Deadline
    study: Study | None  # None if the objective is unknown, or cannot be minimised
    solver: SolverRecord
    coverages: tuple[float, ...]  # that are proved for, the exact minimiser's first

    @classmethod
    def of(
        cls, problem: AuditProblem, clean: FittedModel, effort: AuditEffort, seed: int, deadline: Deadline
    ) -> Auditor:
        if problem.form is not None:
            with suppress(ValueError), np.errstate(all="ignore"):  # a Hessian that is not finite or not definite
                study = Study(problem, ExactFit.of(problem.objective), effort, deadline)
                solver = SolverRecord.probed(problem, clean, seed, deadline)
                return cls(problem, clean, effort, deadline, study, solver, _coverages(study, solver.coverage))
        return cls(problem, clean, effort, deadline, None, SolverRecord(0), ())

    @cached_property
    def provers(self) -> list[Prover]:
        if self.study is None:
            return []
        kinds = [kind for kind in PROVERS if kind.accepts(self.study.objective, self.study.threat)]
        return [kind(self.study, coverage) for coverage in self.coverages for kind in kinds]

    def lemmas(self, targets: Sequence[int], deadline: Deadline) -> Iterator[tuple[Lemma, object]]:
        """The provers' shared work. A lemma replaces the one before it of the same kind and coverage."""
        halfspaces = [self.problem.halfspace(target) for target in targets] if self.provers else []
        streams = deque(prover.lemmas(halfspaces, deadline) for prover in self.provers)
        while streams:  # in turns, so that under a time limit each gets some way
            stream = streams.popleft()
            with suppress(VerificationError, StopIteration), np.errstate(all="ignore"):
                yield next(stream)
                streams.append(stream)

    def find(self, target: int, lemmas: Established) -> Finding:
        trials = Trials(self.problem, self.clean.refitter, self.solver, target)
        finding = Finding(target, reason=reasons.ILL_CONDITIONED if self.problem.form else "")
        with np.errstate(all="ignore"):
            if self.study is not None:
                with suppress(VerificationError):
                    found = self._by_objective(self.study, trials, lemmas)
                    check_finding(self.problem, found, lemmas)
                    finding = found
            impossible = any(
                claim.coverage and claim.bound > self.problem.threat.size for claim in finding.certificates
            )
            if finding.attack is None and not impossible and not self.deadline.passed:
                finding = replace(finding, attack=self._refitting.confirmed(trials))
                check_finding(self.problem, replace(finding, certificates=()), lemmas)
        return replace(finding, refits=trials.log)

    @cached_property
    def _refitting(self) -> RefittingAttack:
        return RefittingAttack.of(self.problem, self.clean, self.effort, self.deadline)

    def _by_objective(self, study: Study, trials: Trials, lemmas: Established) -> Finding:
        halfspace = self.problem.halfspace(trials.target)
        direction = study.direction(halfspace)
        solver_gap = abs(halfspace.normal @ (self.clean.hyperplane()[: len(direction)] - study.exact.hyperplane))
        attack = exact_attack(study, halfspace, direction, solver_gap)
        most = study.threat.size + 1 if attack.size is None else attack.size
        certificates, tipping_sets = self._certified(halfspace, direction, most, lemmas)
        near = most <= 1 or any(len(rows) == 1 for rows in tipping_sets)
        reason = "" if certificates else reasons.NEAR_THRESHOLD if near else reasons.no_certificate(study)
        return Finding(trials.target, direction, certificates, attack.confirmed(trials, tipping_sets), reason)

    def _certified(
        self, halfspace: Halfspace, direction: np.ndarray, most: int, lemmas: Established
    ) -> tuple[tuple[Certificate, ...], list[np.ndarray]]:
        """The best certificate of each coverage, for a bound up to ``most``; and tipping sets met on the way."""
        best: dict[float, Certificate] = {}
        tipping_sets: list[np.ndarray] = []
        for prover in self.provers:
            coverage = prover.coverage
            ceiling = min(most, self.problem.tolerance(coverage).most_changes + 1)
            if coverage and 0 in self.coverages:  # what fails for the exact minimiser fails for the solver
                ceiling = min(ceiling, best[0].bound if 0 in best else 1)
            if bounds := range(best[coverage].bound + 1 if coverage in best else 2, ceiling + 1):
                proof = prover.prove(halfspace, direction, bounds, lemmas)
                tipping_sets = tipping_sets or proof.tipping_sets
                best |= {coverage: proof.certificate} if proof.certificate else {}
        # A certificate for the solver covers the exact minimiser too.
        return tuple({certificate.bound: certificate for certificate in best.values()}.values()), tipping_sets


def _coverages(study: Study, solver_coverage: float) -> tuple[float, ...]:
    if not solver_coverage:
        return (0.0,)
    objective, tolerance = study.objective, study.problem.tolerance(solver_coverage)
    metric = study.problem.constant_metric or Metric.best(objective, study.exact.curvature)
    if metric is None or study.problem.constant_metric is not None:  # ridge's certificates cost nothing
        return 0.0, solver_coverage
    typical_flip = np.median(metric.norms(objective.X) * np.abs(study.threat.slope_drops(objective)))
    size = tolerance.norm(metric, study.threat.size) + tolerance.threshold_error
    negligible = size < NEGLIGIBLE * typical_flip and tolerance.most_changes >= study.threat.size
    return (solver_coverage,) if negligible else (0.0, solver_coverage)
