"""Linear models with a known objective: attack the exact minimiser, and certify what the attack leaves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, cast

import numpy as np

from flipbound._audit import reasons
from flipbound._audit.attack.exact import ExactAttack, ExchangeAttack, SortedAttack, SourceAttack
from flipbound._audit.attack.exchange import Exchange, SourceExchange
from flipbound._audit.attack.rankings import Ranker, RestRanker, SoftmaxRanker
from flipbound._audit.families.base import Family
from flipbound._audit.optimum import Optimum
from flipbound._audit.provers.base import Lemmas, ProofSearch, Prover
from flipbound._audit.provers.boxes import BoxProver
from flipbound._audit.provers.centred import CentredProver
from flipbound._audit.provers.classes import RestProver, SoftmaxProver
from flipbound._audit.provers.energy import EnergyProver
from flipbound._audit.provers.influence import InfluenceProver, LeadProver, ProductProver
from flipbound._audit.trials import SolverWatch, Trials
from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Certificate, Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.findings import Finding
from flipbound.evidence.audit.influence import Influences, Leads
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.questions import Contest, Halfspace
from flipbound.utils.deadline import Deadline

NEGLIGIBLE = 1e-3  # of a typical change: a tolerance that moves the fit less needs no proof of its own
SOFTMAX_SHARED, SOFTMAX_EACH = 800, 200  # bytes for each row and class, as measured


class ConvexFamily(Family):
    """A model with a known objective. The provers that accept it are tried in turn while an interval is open."""

    prover_types: ClassVar[tuple[type[Prover], ...]]

    @property
    def problem(self) -> ConvexProblem:
        return cast(ConvexProblem, self.audited.problem)

    @property
    def has_lemmas(self) -> bool:
        return not self.problem.is_linear_in_labels

    @cached_property
    def optimum(self) -> Optimum | None:
        """The exact minimiser; None if no prover accepts the model, or its objective cannot be minimised."""
        if any(kind.accepts(self.problem) for kind in self.prover_types):
            with suppress(ValueError), np.errstate(all="ignore"):  # a Hessian that is not finite or not definite
                hyperplanes = self.clean.hyperplanes(len(self.problem.objective.penalty))
                optimum = Optimum(self.problem, self.effort, self.deadline, hyperplanes, self.up_to)
                self._minimise(optimum)
                return optimum
        return None

    @cached_property
    def provers(self) -> list[Prover]:
        optimum = self.optimum
        return [kind(optimum) for kind in self.prover_types if kind.accepts(self.problem)] if optimum else []

    @cached_property
    def watch(self) -> SolverWatch:
        with np.errstate(all="ignore"):
            return (
                SolverWatch.probed(self.problem, self.clean, self.seed, self.deadline)
                if self.optimum
                else SolverWatch()
            )

    @cached_property
    def tol_multiples(self) -> tuple[float, ...]:
        """The multiples of the solver's tolerance that are proved for, rising.

        Boxes are found for each, so a tolerance that changes nothing stands for the exact minimiser too.
        """
        problem, optimum = self.problem, self.optimum
        if self.watch.problem is None or optimum is None:
            return (0.0,)
        metric = Metric.best(optimum.objective, optimum.exact.curvature) if BoxProver.accepts(problem) else None
        if metric is None:
            return 0.0, 1.0
        objective, threat, tolerance = problem.objective, problem.threat, problem.tolerance(1)
        typical_change = np.median(metric.norms(objective.X) * np.abs(threat.slope_drops(objective)))
        size = tolerance.norm(metric, threat.size) + tolerance.threshold_error
        covers_as_many = tolerance.most_changes >= min(problem.most_covered(0), threat.size // 2)
        return (1.0,) if size < NEGLIGIBLE * typical_change and covers_as_many else (0.0, 1.0)

    def warm_up(self) -> None:
        with np.errstate(all="ignore"):
            self.provers, self.tol_multiples  # noqa: B018

    def lemmas(self, targets: Sequence[int], deadline: Deadline) -> Lemmas:
        return self.lemmas_for([self.problem.goal(target) for target in targets] if self.provers else [], deadline)

    def lemmas_for(self, goals: Sequence[Any], deadline: Deadline) -> Lemmas:
        established: dict[tuple[str, float], object] = {}
        for index, prover in enumerate(self.provers):
            proved = partial(self._proved, self.provers[:index], established)
            with np.errstate(all="ignore"), suppress(VerificationError):  # a lemma that fails its check just ends
                for lemma, shown in prover.lemmas(goals, self.tol_multiples, proved, deadline):
                    established[lemma.kind, lemma.tol_multiple] = shown
                    yield lemma, shown

    def _proved(self, provers: Sequence[Prover], lemmas: Established, goal: Any, most: int) -> dict[float, int]:
        certificates = self._certified([prover.search(goal, None, lemmas) for prover in provers], most)[0]
        return {
            multiple: max((claim.bound for claim in certificates if claim.tol_multiple >= multiple), default=1)
            for multiple in self.tol_multiples
        }

    def set_only(self, target: int) -> Finding:
        return self._found(target, (), {})

    def find(self, target: int, lemmas: Established) -> Finding:
        return self._found(target, self.provers, lemmas)

    def proof_only(self, target: int, lemmas: Established, most: int) -> Finding:
        """Prove what can be proved of up to so many changes, without a search for a set."""
        with np.errstate(all="ignore"), suppress(VerificationError):
            if self.optimum is not None:
                goal = self.problem.goal(target)
                direction = self.direction(self.optimum, goal)
                searches = [prover.search(goal, direction, lemmas) for prover in self.provers]
                certificates = self._certified(searches, min(most, self._most_provable(target)) + 1)[0]
                check_finding(self.problem, finding := Finding(target, direction, certificates[-1:]), lemmas)
                return finding
        return Finding(target)

    def direction(self, optimum: Optimum, goal: Any) -> np.ndarray | None:
        """Return H⁻¹ times the goal's normal, if the family's certificates use it."""
        return None

    def _minimise(self, optimum: Optimum) -> None:
        raise NotImplementedError

    def _exact_attack(self, optimum: Optimum, goal: Any, direction: np.ndarray) -> ExactAttack | None:
        """Return a set that tips the exact minimiser, if the family has a way to search for one."""
        return None

    def _most_provable(self, target: int) -> int:
        return self.problem.threat.size

    def _may_withstand(self, optimum: Optimum, goal: Any) -> bool:
        """Forecast whether the target withstands `up_to` changes."""
        return True

    def _found(self, target: int, provers: Sequence[Prover], lemmas: Established) -> Finding:
        trials, finding = self.trials(target), Finding(target, reason=self.without_optimum)
        with np.errstate(all="ignore"):
            if self.optimum is not None:
                with suppress(VerificationError):
                    found = self._by_objective(self.optimum, provers, trials, lemmas)
                    check_finding(self.problem, found, lemmas)
                    finding = found
            # Under a limit, a search of the exact minimiser that went past it has left nothing to find.
            is_searched = self.up_to < math.inf and finding.direction is not None
            if not (finding.attack or is_searched or self._is_settled(finding.certificates) or self.deadline.passed):
                finding = replace(finding, attack=self._refitting.confirmed(trials))
            return self._concluded(finding, trials)

    @property
    def without_optimum(self) -> str:
        return reasons.ILL_CONDITIONED

    def _by_objective(
        self, optimum: Optimum, provers: Sequence[Prover], trials: Trials, lemmas: Established
    ) -> Finding:
        problem, goal = self.problem, self.problem.goal(trials.target)
        direction = self.direction(optimum, goal)
        searches, most = (
            [prover.search(goal, direction, lemmas) for prover in provers],
            self._most_provable(trials.target) + 1,
        )
        if self.up_to < most and self._may_withstand(optimum, goal):  # a proof would save the search and its refits
            certificates = self._certified(searches, int(self.up_to) + 1)[0]
            if self._is_settled(certificates):
                return Finding(trials.target, direction, certificates)
        exact = None if direction is None else self._exact_attack(optimum, goal, direction)
        attack = None if exact else self._refitting.confirmed(trials)
        size = exact.size if exact else problem.threat.count(attack.rows) if attack else None
        most = int(min(most, size or most, self.up_to + 1))
        certificates, tipping_sets, supplies = self._certified(searches, most)
        near = most <= 1 or problem.is_linear_in_labels or any(len(rows) == 1 for rows in tipping_sets)
        limit = reasons.too_free(problem) if problem.rescaling.most_changes else reasons.RARE_VALUES
        reason = "" if certificates else reasons.NEAR_THRESHOLD if near else limit
        if exact and (tipping_sets or (size or 0) <= self.up_to):
            attack = exact.confirmed(trials, tipping_sets)
        bound = max((claim.bound for claim in certificates if claim.tol_multiple), default=1)
        if supplies is not None and attack and reasons.is_wide(bound, problem.threat.count(attack.rows)):
            reason = reasons.together(reason, self._oddities.explain(supplies) or reasons.LOOSE_ROWS * (not reason))
        return Finding(trials.target, direction, certificates, attack, reason)

    @cached_property
    def _oddities(self) -> reasons.Oddities:
        audited = self.audited
        return reasons.Oddities.of(audited.X, audited.own_columns.positions)

    def _certified(
        self, searches: Sequence[ProofSearch], most: int
    ) -> tuple[tuple[Certificate, ...], list[np.ndarray], np.ndarray | None]:
        """Return each tolerance's best certificate, for a bound up to ``most``; and the first proofs' by-products."""
        certificates: dict[int, Certificate] = {}  # by bound, so that one for the solver replaces its equal
        tipping_sets: list[np.ndarray] = []
        supplies = None
        for tol_multiple in self.tol_multiples:
            best, most = None, min(most, self.problem.most_covered(tol_multiple) + 1)
            for search in searches:
                if bounds := range(best.bound + 1 if best else 2, most + 1):
                    proof = search.prove(tol_multiple, bounds)
                    best, tipping_sets = proof.certificate or best, tipping_sets or proof.tipping_sets
                    supplies = proof.supplies if supplies is None else supplies
                    most = min([most, *map(len, tipping_sets)])
            if best is None:
                break  # what fails for the exact minimiser fails for the solver
            certificates[best.bound], most = best, best.bound
        return tuple(certificates.values()), tipping_sets, supplies


class TwoClassFamily(ConvexFamily):
    prover_types = (InfluenceProver, ProductProver, EnergyProver, CentredProver, BoxProver)

    def direction(self, optimum: Optimum, goal: Halfspace) -> np.ndarray:
        return optimum.direction(goal.normal)

    def _minimise(self, optimum: Optimum) -> None:
        optimum.exact  # noqa: B018

    def _exact_attack(self, optimum: Optimum, goal: Halfspace, direction: np.ndarray) -> ExactAttack:
        problem = self.problem
        if problem.is_linear_in_labels:
            return SortedAttack.of(optimum, Influences.of(problem, goal, direction), 1 - problem.y)
        if problem.threat.sources is not None:
            return SourceAttack(optimum, goal, SourceExchange(optimum, goal).search(), 0.0)
        solver_gap = abs(goal.normal @ (optimum.solver_hyperplanes[0] - optimum.exact.hyperplane))
        return ExchangeAttack(optimum, goal, Exchange(optimum, goal).search(), solver_gap)

    def _may_withstand(self, optimum: Optimum, goal: Halfspace) -> bool:
        return optimum.first_order(goal)[0] >= self.up_to

    def _most_provable(self, target: int) -> int:
        return min(self.problem.threat.size, self.problem.most_while_kept(self.problem.question.kept_classes(target)))


class AgainstRestFamily(ConvexFamily):
    prover_types = (LeadProver, RestProver)

    def direction(self, optimum: Optimum, goal: Contest) -> np.ndarray | None:
        return optimum.direction(goal.normal) if self.problem.is_linear_in_labels else None

    def _minimise(self, optimum: Optimum) -> None:
        for part in optimum.parts:
            part.exact  # noqa: B018

    def _exact_attack(self, optimum: Optimum, goal: Contest, direction: np.ndarray) -> ExactAttack | None:
        """Choose the attack on the exact minimiser. Sorting ridge's influences is exact where any class will do."""
        keepers = set(range(self.problem.n_classes)) - set(goal.challengers)
        if len(keepers) > 1:
            return None
        leads, (keeper,) = Leads.of(self.problem, goal, direction), keepers
        attacks = (SortedAttack.of(optimum, *leads.between(challenger, keeper)) for challenger in goal.challengers)
        return min(attacks, key=lambda attack: attack.size or np.inf)

    @property
    def ranker(self) -> Ranker:
        return RestRanker(self.optimum) if self.optimum else self.surrogate


class SoftmaxFamily(ConvexFamily):
    prover_types = (SoftmaxProver,)

    def _minimise(self, optimum: Optimum) -> None:
        optimum.softmax  # noqa: B018

    def _memory(self, keeps_rows: bool = False) -> tuple[int, int]:
        shared, each = super()._memory(keeps_rows)
        terms = len(self.problem.y) * self.problem.n_classes * SoftmaxProver.accepts(self.problem)
        return shared + SOFTMAX_SHARED * terms, each + SOFTMAX_EACH * terms

    @property
    def ranker(self) -> Ranker:
        return SoftmaxRanker(self.optimum) if self.optimum else self.surrogate

    @property
    def without_optimum(self) -> str:
        return reasons.ILL_CONDITIONED if SoftmaxProver.accepts(self.problem) else reasons.LARGE_SOFTMAX
