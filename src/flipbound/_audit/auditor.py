"""One target's finding: attack the model, certify what the attack leaves, and pass both through the checker."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.attack.exact import exact_attack
from flipbound._audit.attack.rankings import Ranker, RestRanker, SoftmaxRanker
from flipbound._audit.attack.refitting import RefittingAttack
from flipbound._audit.attack.surrogate import Surrogate
from flipbound._audit.effort import AuditEffort
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.provers.base import Lemmas, Prover, in_turns
from flipbound._audit.provers.boxes import BoxProver
from flipbound._audit.provers.table import PROVERS
from flipbound._audit.study import Study
from flipbound._audit.trials import SolverRecord, Trials
from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.findings import Attack, Finding
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Halfspace
from flipbound.evidence.audit.problem import BINARY, SOFTMAX, AuditProblem, Contest
from flipbound.utils.deadline import Deadline

NEGLIGIBLE = 1e-3  # of a typical change: a tolerance that moves the fit less needs no proof of its own


@dataclass(frozen=True, eq=False)
class Auditor:
    problem: AuditProblem
    clean: FittedModel
    effort: AuditEffort
    deadline: Deadline
    study: Study | None = None  # None if the objective is unknown, or cannot be minimised
    solver: SolverRecord = field(default=SolverRecord(0))
    coverages: tuple[float, ...] = ()  # that are proved for, the exact minimiser's first
    provers: Sequence[Prover] = ()

    @classmethod
    def of(
        cls, problem: AuditProblem, clean: FittedModel, effort: AuditEffort, seed: int, deadline: Deadline
    ) -> Auditor:
        if kinds := [kind for kind in PROVERS if kind.accepts(problem)]:
            with suppress(ValueError), np.errstate(all="ignore"):  # a Hessian that is not finite or not definite
                study = Study(problem, effort, deadline, clean.hyperplanes(len(problem.objective.penalty)))
                study.fit()
                solver, provers = SolverRecord.probed(problem, clean, seed, deadline), [kind(study) for kind in kinds]
                return cls(problem, clean, effort, deadline, study, solver, _coverages(study, solver.coverage), provers)
        return cls(problem, clean, effort, deadline)

    def lemmas(self, targets: Sequence[int], deadline: Deadline) -> Lemmas:
        """The provers' shared work."""
        goals = [self.problem.goal(target) for target in targets] if self.provers else []
        with np.errstate(all="ignore"):
            yield from in_turns(prover.lemmas(goals, self.coverages, deadline) for prover in self.provers)

    @property
    def needs_lemmas(self) -> bool:
        return bool(self.provers) and not self.problem.is_linear_in_labels

    def set_only(self, target: int) -> Finding:
        return replace(self, provers=()).find(target, {})

    def find(self, target: int, lemmas: Established) -> Finding:
        return self.attempt(Trials(self.problem, self.clean, self.solver, target), lemmas)

    def attempt(self, trials: Trials, lemmas: Established, offers: Sequence[np.ndarray] = ()) -> Finding:
        finding = Finding(trials.target, reason=reasons.without_study(self.problem))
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
                finding = replace(finding, attack=self._refitting.confirmed(trials, offers))
            finding = replace(finding, attack=trials.on_fresh_seeds(self._or_emptying(trials, finding.attack)))
            if finding.attack and not finding.attack.proved:
                check_finding(self.problem, replace(finding, certificates=()), lemmas)
        return replace(finding, refits=trials.log)

    def _or_emptying(self, trials: Trials, attack: Attack | None) -> Attack | None:
        """Among many classes, a model that has no row of its decision's class must make another."""
        problem = self.problem
        if problem.n_classes == 2 or self.deadline.passed:
            return attack
        decision = int(self.clean.predict_target(trials.target).classes[0])
        if (changes := problem.emptying(decision)) is None or (attack and problem.threat.count(attack.rows) <= changes):
            return attack
        rows = np.flatnonzero(problem.y == decision)
        return trials.confirmed(rows, np.full(len(rows), problem.desired[trials.target])) or attack

    @cached_property
    def _refitting(self) -> RefittingAttack:
        problem, clean, scores = self.problem, self.clean, self.clean.training_scores()
        ranker: Ranker
        if self.study is None or problem.strategy == BINARY:
            ranker = Surrogate.of(problem, clean.nearest_loss(), clean.nearest_penalty(), scores)
        else:
            ranker = SoftmaxRanker(self.study) if problem.strategy == SOFTMAX else RestRanker(self.study)
        return RefittingAttack(problem, clean, scores, ranker, self.effort, self.deadline)

    def _by_objective(self, study: Study, trials: Trials, lemmas: Established) -> Finding:
        problem, goal = self.problem, self.problem.goal(trials.target)
        direction = study.direction(goal.normal) if problem.strategy == BINARY or problem.is_linear_in_labels else None
        exact = None if direction is None else exact_attack(study, goal, direction)
        attack = None if exact else self._refitting.confirmed(trials)
        size = exact.size if exact else problem.threat.count(attack.rows) if attack else None
        most = problem.threat.size + 1 if size is None else size
        if problem.strategy == BINARY and not problem.of_coefficients:
            most = min(most, problem.most_while_kept([1 - int(problem.desired[trials.target])]) + 1)
        certificates, tipping_sets = self._certified(goal, direction, most, lemmas)
        near = most <= 1 or problem.is_linear_in_labels or any(len(rows) == 1 for rows in tipping_sets)
        limit = reasons.too_free(problem) if problem.rescaling.most_changes else reasons.RARE_VALUES
        reason = "" if certificates else reasons.NEAR_THRESHOLD if near else limit
        attack = exact.confirmed(trials, tipping_sets) if exact else attack
        return Finding(trials.target, direction, certificates, attack, reason)

    def _certified(
        self, goal: Halfspace | Contest, direction: np.ndarray | None, most: int, lemmas: Established
    ) -> tuple[tuple[Certificate, ...], list[np.ndarray]]:
        """The best certificate of each coverage, for a bound up to ``most``; and tipping sets met on the way."""
        searches = [prover.search(goal, direction, lemmas) for prover in self.provers]
        certificates: dict[int, Certificate] = {}  # by bound, so that one for the solver replaces its equal
        tipping_sets: list[np.ndarray] = []
        for coverage in self.coverages:
            best, most = None, min(most, self.problem.tolerance(coverage).most_changes + 1)
            for search in searches:
                if bounds := range(best.bound + 1 if best else 2, most + 1):
                    proof = search.prove(coverage, bounds)
                    best, tipping_sets = proof.certificate or best, tipping_sets or proof.tipping_sets
                    most = min([most, *map(len, tipping_sets)])
            if best is None:
                break  # what fails for the exact minimiser fails for the solver
            certificates[best.bound], most = best, best.bound
        return tuple(certificates.values()), tipping_sets


def _coverages(study: Study, solver_coverage: float) -> tuple[float, ...]:
    """Boxes are found for each coverage, so a tolerance that changes nothing gets no proof of its own."""
    problem = study.problem
    if not solver_coverage:
        return (0.0,)
    metric = Metric.best(study.objective, study.exact.curvature) if BoxProver.accepts(problem) else None
    if metric is None:
        return 0.0, solver_coverage
    objective, tolerance = study.objective, problem.tolerance(solver_coverage)
    typical_change = np.median(metric.norms(objective.X) * np.abs(study.threat.slope_drops(objective)))
    size = tolerance.norm(metric, study.threat.size) + tolerance.threshold_error
    covers_as_many = tolerance.most_changes >= min(problem.tolerance(0).most_changes, study.threat.size // 2)
    negligible = size < NEGLIGIBLE * typical_change and covers_as_many
    return (solver_coverage,) if negligible else (0.0, solver_coverage)
