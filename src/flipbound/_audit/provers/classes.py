"""The energy provers for many classes. See "Many classes" in docs/reference/audit-evidence.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flipbound._audit.optimum import rounded
from flipbound._audit.provers.base import Lemmas, NoSearch, Proof, ProofSearch, Proved, Prover, in_turns
from flipbound._audit.provers.energy import (
    EnergyProver,
    EnergySearch,
    Ladder,
)
from flipbound._audit.provers.relaxation import SoftmaxRelaxation
from flipbound._audit.provers.shells import Needs, growing_lemmas
from flipbound.evidence.audit.certificate import Established, Lemma
from flipbound.evidence.audit.energy.certificate import EnergyBounds, EnergyLemma, Tilt
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.questions import Contest
from flipbound.evidence.audit.rest import PartProof, RestCertificate, RestLemma, barrier_halfspace
from flipbound.evidence.audit.softmax import SoftmaxCertificate, SoftmaxLemma, duel_halfspace, pair_squares
from flipbound.utils.deadline import Deadline

MOST_TILT_GAIN = 3.0


def _keeper(contest: Contest, scores: np.ndarray) -> int:
    """Return the strongest class that is no challenger."""
    return int(np.argmax(np.where(np.isin(np.arange(len(scores)), contest.challengers), -np.inf, scores)))


class RestProver(Prover[Contest]):
    certificate = RestCertificate

    @classmethod
    def accepts(cls, problem: ConvexProblem) -> bool:
        return super().accepts(problem) and not problem.is_linear_in_labels  # for that, `LeadProver` is exact

    @cached_property
    def _provers(self) -> list[EnergyProver]:
        return [EnergyProver(part) for part in self.optimum.parts]

    def _barrier(self, contest: Contest) -> tuple[float, list[int]]:
        """Return a score that the keeper and its nearest challenger reach with equal energy, and the classes to show.

        Those are the keeper and then the challengers, the nearest first.
        """
        fits = [part.exact for part in self.optimum.parts]
        scores = np.array([fit.hyperplane @ contest.normal for fit in fits])
        norms = np.sqrt([contest.normal @ fit.newton.precondition(contest.normal) for fit in fits])
        keeper = _keeper(contest, scores)
        roots = (scores[keeper] - scores) / (norms[keeper] + norms)
        challengers = sorted(contest.challengers, key=lambda c: roots[c])
        return float(scores[keeper] - roots[challengers[0]] * norms[keeper]), [keeper, *challengers]

    def lemmas(
        self, goals: Sequence[Contest], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        needs: list[list[tuple[int, float]]] = [[] for _ in self._provers]
        for contest in goals:
            barrier, classes = self._barrier(contest)
            need = self.optimum.parts[classes[0]].first_order(barrier_halfspace(contest, barrier, is_keeper=True))
            for label in classes:  # no class has to hold out longer than the keeper
                needs[label].append(need)
            if deadline.passed:
                return

        def of_class(label: int) -> Iterator[tuple[int, Lemma, object]]:
            part = self.optimum.parts[label]
            empty, need = EnergyLemma(0, part.exact.hyperplane, ()), Needs.of(part, needs[label])
            for lemma, bounds in growing_lemmas(part, empty, need, max(tol_multiples), deadline, 2 / len(needs)):
                yield label, lemma, bounds

        parts: list[tuple[Lemma, ...]] = [()] * len(needs)
        established: list[Established] = [{}] * len(needs)
        for label, lemma, bounds in in_turns(map(of_class, range(len(needs)))):
            parts[label], established[label] = (lemma,), {(lemma.kind, lemma.tol_multiple): bounds}
            yield RestLemma(0, tuple(parts)), list(established)

    def search(self, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        barrier, classes = self._barrier(goal)
        searches = {
            label: self._provers[label].search(
                barrier_halfspace(goal, barrier, is_keeper=label == classes[0]), None, RestLemma.of_class(lemmas, label)
            )
            for label in classes
        }
        return RestSearch(goal, classes[0], barrier, searches, self.optimum.problem.most_while_kept(classes[:1]))


@dataclass(frozen=True, eq=False)
class RestSearch:
    contest: Contest
    keeper: int
    barrier: float
    searches: dict[int, ProofSearch]  # by class, the likeliest to limit the bound first
    most_changes: int  # that leave the keeper a row

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        parts, bounds = {}, range(bounds.start, min(bounds.stop, self.most_changes + 2))
        if not bounds:
            return Proof(None)
        supplies = None
        for label, search in self.searches.items():
            if (certificate := (proof := search.prove(tol_multiple, bounds)).certificate) is None:
                return proof
            supplies = proof.supplies if certificate.bound < bounds[-1] else supplies
            parts[label], bounds = PartProof(None, certificate), range(bounds.start, certificate.bound + 1)
        ordered = tuple(parts[label] for label in (self.keeper, *self.contest.challengers))
        return Proof(RestCertificate(bounds[-1], tol_multiple, self.keeper, self.barrier, ordered), supplies=supplies)


@dataclass(frozen=True, eq=False)
class SoftmaxProver(Prover[Contest]):
    certificate = SoftmaxCertificate

    _ladders: dict[EnergyBounds, Ladder] = field(default_factory=dict)

    def _duels(self, contest: Contest) -> tuple[int, dict[int, float]]:
        """Return the keeper; and for each challenger about the energy that takes it ahead, the least first."""
        fit, problem = self.optimum.softmax, self.optimum.problem
        keeper, energies = _keeper(contest, fit.hyperplane.reshape(problem.n_classes, -1) @ contest.normal), {}
        for challenger in contest.challengers:
            normal = duel_halfspace(problem, contest, challenger, keeper).normal
            energies[challenger] = float((normal @ fit.hyperplane) ** 2 / (normal @ fit.inverse @ normal))
        return keeper, dict(sorted(energies.items(), key=lambda pair: pair[1]))

    def lemmas(
        self, goals: Sequence[Contest], tol_multiples: Sequence[float], proved: Proved, deadline: Deadline
    ) -> Lemmas:
        fit = self.optimum.softmax
        problem = self.optimum.problem
        strongest = (problem.weights * self.optimum.threat.editable) ** 2 * pair_squares(
            problem.objective.X, problem.y, fit.inverse
        ).max(axis=0)
        energies = [min(self._duels(goal)[1].values()) for goal in goals]
        needs = Needs(int(min(self.optimum.threat.size, self.optimum.up_to)), energies, float(strongest.max()))
        # A tilt lets a target withstand a change that brings a few times its own energy, and far more only while the
        # fit is nearly linear in the change. Beyond that, every bound is forecast to be 1.
        if max(energies, default=0) < needs.one_change * min(needs.one_change, 1) / MOST_TILT_GAIN:
            return
        lemma = SoftmaxLemma(0, fit.hyperplane, (), true_energy=self.optimum.effort.true_energy)
        # Each class gives a row another box end that needs a point, but also makes each point dearer.
        effort = min(problem.n_classes / 4, 25 / problem.n_classes)
        yield from growing_lemmas(self.optimum, lemma, needs, max(tol_multiples), deadline, effort)

    def search(self, goal: Contest, direction: np.ndarray | None, lemmas: Established) -> ProofSearch:
        if (bounds := SoftmaxLemma.bounds(lemmas)) is None:
            return NoSearch()
        ladder, (keeper, energies) = self._ladders.setdefault(bounds, Ladder(bounds)), self._duels(goal)
        duels = {
            c: DuelSearch(self.optimum, ladder, duel_halfspace(self.optimum.problem, goal, c, keeper)) for c in energies
        }
        return SoftmaxSearch(goal, keeper, duels)


class DuelSearch(EnergySearch):
    """A search for one challenger's cuts against its keeper."""

    relaxation_type = SoftmaxRelaxation
    first_band = 2 * EnergySearch.first_band  # as the divergence is about half the energy
    near = 0.03

    def _shortcuts(self) -> Iterator[tuple[Tilt, ...]]:
        """Most challengers are so far behind that they need no tilt."""
        yield ()
        yield (self._untilted,)

    @cached_property
    def _untilted(self) -> Tilt:
        return Tilt(self.ladder.energies[-1], np.zeros_like(self.halfspace.normal), rounded(self._nearest[0], 5))


@dataclass(frozen=True, eq=False)
class SoftmaxSearch:
    contest: Contest
    keeper: int
    duels: dict[int, DuelSearch]  # by challenger, the likeliest to limit the bound first

    def prove(self, tol_multiple: float, bounds: range) -> Proof:
        tilts, supplies = {}, None
        for challenger, duel in self.duels.items():
            changes, tilts[challenger] = duel.withstood(tol_multiple, bounds)
            supplies = duel.supplies(changes + 1) if changes + 1 < bounds[-1] else supplies
            if not (bounds := range(bounds.start, changes + 2)):
                return Proof(None, supplies=supplies)
        keepers, ordered = np.full(len(tilts), self.keeper), tuple(tilts[c] for c in self.contest.challengers)
        return Proof(SoftmaxCertificate(bounds[-1], tol_multiple, keepers, ordered), supplies=supplies)
