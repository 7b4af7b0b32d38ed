"""The fragility index: the changes that take a coefficient's Wald test to its level.

Sets come from rankings and fresh fits, with the user's own covariance type. Bounds come from going through every set
where that is possible, and else from the provers for a sign. See "Significance" in docs/reference/methods.md.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
from scipy.special import expit

from flipbound._audit import reasons
from flipbound._audit.attack.refitting import RefittingAttack
from flipbound._audit.estimator.subjects import wald_rows
from flipbound._audit.families.base import Family
from flipbound._audit.families.convex import TwoClassFamily
from flipbound._audit.provers.base import CUSHION, Lemmas
from flipbound._audit.trials import SolverWatch, Trials
from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.certificate import BoxLemma, established_region
from flipbound.evidence.audit.certificate import Certificate, Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.families import AuditProblem, WaldTest
from flipbound.evidence.audit.findings import Attack, Finding
from flipbound.evidence.audit.questions import Halfspace, Sign
from flipbound.evidence.audit.threats import REMOVED, Removal
from flipbound.evidence.audit.wald import EverySetCertificate, Kinds, WaldCertificate, error_in_boxes
from flipbound.utils.deadline import Deadline

BOX_TRIES = 3  # numbers of changes that the standard error is bounded for
FEW_KINDS = 64  # up to here going through the sets comes first, and gets all of its effort
NO_BOXES = (
    "one change can move some rows' scores too far to bound the standard error, and too many rows differ to try every "
    "set; fewer covariates, merged rare levels or more effort would raise the bound"
)
NEARLY_SEPARATED = (
    "one change can take the test to its level, or leave some rows separated, so that the model has no best fit; "
    "merging rare levels would raise the bound in the second case"
)


@dataclass(frozen=True, eq=False)
class WaldRanker:
    """A ranker by the first-order fall in the coefficient less ``errors`` times its standard error."""

    problem: AuditProblem
    X: np.ndarray
    errors: float
    scale: float  # that turns such a fall into the units of the coefficient

    def influences(self, normals: np.ndarray, y: np.ndarray, scores: np.ndarray, afresh: bool) -> np.ndarray:
        problem, X, chances = self.problem, self.X, expit(scores[:, 1] - scores[:, 0])
        normal, curvature = normals[0, : X.shape[1]], problem.weights * chances * (1 - chances)
        inverse = np.linalg.pinv((X.T * (curvature * (y != REMOVED))) @ X, hermitian=True)
        shifts, error = X @ (inverse @ normal), np.sqrt(normal @ inverse @ normal)
        # The variance rises as the scores move to where the curvature is less, and as curvature is removed.
        by_scores = X @ (inverse @ ((curvature * (y != REMOVED) * (2 * chances - 1) * shifts**2) @ X))
        is_removal = isinstance(problem.threat, Removal)
        drops = problem.weights * (chances - problem.y if is_removal else 1 - 2 * problem.y)
        rises = drops * by_scores + is_removal * curvature * shifts**2
        worth = self.scale * (self.errors * rises / (2 * error) - drops * shifts)
        return worth[None] if is_removal else np.array([worth * (problem.y == 1), worth * (problem.y == 0)])


class SignificanceFamily(Family):
    batch = 1

    @cached_property
    def _signs(self) -> TwoClassFamily | None:
        """The same model asked about signs, which lends its provers; None if nothing can be proved."""
        if not WaldCertificate.accepts(self.problem):
            return None
        family = TwoClassFamily(
            self.audited.recording(question=Sign.name), self.clean, self.effort, self.seed, deadline=self.deadline
        )
        return family if family.optimum else None

    @cached_property
    def watch(self) -> SolverWatch:
        return self._signs.watch if self._signs else SolverWatch()

    @cached_property
    def _kinds(self) -> Kinds | None:
        return Kinds.of(self.problem) if self._signs and isinstance(self.problem, WaldTest) else None

    @cached_property
    def _rows(self) -> np.ndarray:
        return wald_rows(self.clean, self.problem.X)

    def warm_up(self) -> None:
        with np.errstate(all="ignore"):
            self._kinds, self._rows  # noqa: B018
            if self._signs:
                self._signs.warm_up()

    def _z(self, target: int) -> float:
        """The clean fit's z, by the user's own covariance."""
        return -NormalDist().inv_cdf(max(self.audited.probability[target] / 2, 1e-300))

    def lemmas(self, targets: Sequence[int], deadline: Deadline) -> Lemmas:
        if self._signs and isinstance(problem := self.problem, WaldTest):
            errors = (abs(self.audited.score[target]) / self._z(target) for target in targets)
            yield from self._signs.lemmas_for(list(map(problem.beyond, map(problem.goal, targets), errors)), deadline)

    def find(self, target: int, lemmas: Established) -> Finding:
        trials, finding = self.trials(target), Finding(target)
        with np.errstate(all="ignore"):
            attack = self._by_rankings(trials)
            if self._signs and isinstance(self.problem, WaldTest):
                search = WaldSearch(self.problem, self._signs, self._kinds, lemmas, trials, attack)
                with suppress(VerificationError):
                    check_finding(self.problem, found := search.finding(), lemmas)
                    finding = found
                attack = search.attack
            elif not self.audited.record.reason:
                finding = replace(finding, reason=reasons.ILL_CONDITIONED)
            return self._concluded(replace(finding, attack=attack), trials)

    def _by_rankings(self, trials: Trials) -> Attack | None:
        """Rank by the distance from the test's limit, by z, and by the coefficient alone; and keep the best set."""
        level, z, best = self.audited.record.significance or 0, self._z(trials.target), None
        critical = -NormalDist().inv_cdf(level / 2)
        for errors in (critical, z, 0.0):
            ranker = WaldRanker(self.problem, self._rows, errors, z / max(z - critical, 1e-9))
            search = RefittingAttack(self.problem, self.clean, self.scores, ranker, self.effort, self.deadline)
            found = search.confirmed(trials, [_labels(self.problem, best)] if best else [])
            best = found and (_not_past(trials, found, level) or best)
        return best


def _labels(problem: AuditProblem, attack: Attack) -> np.ndarray:
    y = problem.y.copy()
    y[attack.rows] = attack.labels
    return y


def _not_past(trials: Trials, attack: Attack, level: float) -> Attack | None:
    """Cut a set short if it goes so far that the test is significant with the other sign, as a whole source may."""
    if (attack.probability or 0) >= level:
        return attack
    size = bisect_left(range(len(attack.rows)), True, 1, key=lambda size: bool(trials.confirmed(attack.rows[:size])))
    shorter = trials.confirmed(attack.rows[:size])
    return shorter if shorter and (shorter.probability or 0) >= level else None


@dataclass(eq=False)
class WaldSearch:
    """The search for one coefficient's bound. Going through the sets may turn up a smaller one than ``attack``."""

    problem: WaldTest
    signs: TwoClassFamily
    kinds: Kinds | None
    lemmas: Established
    trials: Trials
    attack: Attack | None
    reason: str = NO_BOXES

    @cached_property
    def goal(self) -> Halfspace:
        return self.problem.goal(self.trials.target)

    @cached_property
    def direction(self) -> np.ndarray:
        assert self.signs.optimum is not None
        return self.signs.optimum.direction(self.goal.normal)

    def finding(self) -> Finding:
        certificates: dict[int, Certificate] = {}  # by bound, so that one for the solver replaces its equal
        most, is_few = (
            int(min(self.problem.threat.size, self.trials.up_to)),
            self.kinds and len(self.kinds.first) <= FEW_KINDS,
        )
        for tol_multiple in self.signs.tol_multiples:
            best, most = None, min(most, self.problem.most_covered(tol_multiple))
            for prove in (self._every_set, self._by_boxes) if is_few else (self._by_boxes, self._every_set):
                if changes := range(best.bound if best else 1, min(most + 1, self._size)):
                    best = prove(tol_multiple, changes) or best
            if best is None:
                break  # what fails for the exact minimiser fails for the solver
            certificates[best.bound], most = best, best.bound - 1
        direction = self.direction if any(isinstance(each, WaldCertificate) for each in certificates.values()) else None
        return Finding(
            self.trials.target, direction, tuple(certificates.values()), reason=self.reason * (not certificates)
        )

    @property
    def _size(self) -> int:
        return self.problem.threat.count(self.attack.rows) if self.attack else self.problem.threat.size + 1

    def _every_set(self, tol_multiple: float, changes: range) -> Certificate | None:
        """Go down from the greatest number while sets turn up, and then up from the least while the effort lasts."""
        if (kinds := self.kinds) is None:
            return None
        is_few, tolerance = len(kinds.first) <= FEW_KINDS, self.problem.tolerance(tol_multiple)
        proved, k, most, cells = 0, changes[-1] if is_few else changes[0], changes[-1], self.signs.effort.wald_cells
        while max(proved, changes[0] - 1) < k <= most and not self.signs.deadline.passed:
            left = kinds.undecided(self.goal, k, tolerance, cells if is_few else cells / 4)
            if left is not None and not len(left):
                proved, k = k, (k + most + 1) // 2 if is_few else k + 1
            elif left is not None and self._confirms(kinds, left):
                k = most = self._size - 1
            else:
                self.reason = self.reason if left is None else NEARLY_SEPARATED
                most, k = k - 1, (max(proved, changes[0] - 1) + k) // 2 if left is None else k - 1
        return EverySetCertificate(proved + 1, tol_multiple) if proved else None

    def _confirms(self, kinds: Kinds, left: np.ndarray) -> bool:
        """Try the smallest of these sets on the user's model, and keep one that is smaller than the best so far."""
        for counts in left[np.argsort(left.sum(axis=1), kind="stable")][: self.signs.effort.rivals]:
            for rows in self._rows_with(kinds, counts):
                attack = self.trials.confirmed(rows) if len(rows) else None
                if attack and (attack.probability or 0) >= self.problem.level:
                    self.attack = attack
                    return True
        return False

    def _rows_with(self, kinds: Kinds, counts: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the first rows with these counts among those that fewer changes than the best set's can reach."""
        for reachable in kinds.reachable(self._size - 1):
            if (kinds.counts(rows := np.flatnonzero(reachable)) >= counts).all():
                chosen = [rows[kinds.of_rows[rows] == kind][: counts[kind]] for kind in np.flatnonzero(counts)]
                yield np.concatenate([rows[:0], *chosen])
                return

    def _by_boxes(self, tol_multiple: float, changes: range) -> Certificate | None:
        """Bound the error for some number of changes, and prove what that allows. Fewer give a smaller error."""
        best, low, high, k = None, changes[0], changes[-1], changes[-1]
        for _ in range(BOX_TRIES):
            while low <= k and (boxes := self._error(tol_multiple, k))[0] == np.inf:
                high, k = k - 1, (low + k - 1) // 2 if k > low else low - 1
            if k < low or self.signs.deadline.passed:
                break
            goal, inner = self.problem.beyond(self.goal, boxes[0] * (1 + CUSHION)), None
            for search in (prover.search(goal, self.direction, self.lemmas) for prover in self.signs.provers):
                if bounds := range(inner.bound + 1 if inner else low + 1, k + 2):
                    inner = search.prove(tol_multiple, bounds).certificate or inner
            if inner is not None:
                best, low = WaldCertificate(inner.bound, tol_multiple, boxes[1], inner), inner.bound
            high = high if low > k else k - 1
            k = low + (high - low) // 3 if high >= low else low - 1
        return best

    def _error(self, tol_multiple: float, k: int) -> tuple[float, int | None]:
        """Return the least bound on the standard error that any boxes give, and their name."""
        budget = min((size for size in BoxLemma.regions(self.lemmas, tol_multiple) if size >= k), default=None)
        found: list[tuple[float, int | None]] = [(np.inf, None)]
        for named in dict.fromkeys((budget, None)):
            with suppress(VerificationError):
                if region := established_region(self.problem.of_lemmas, self.lemmas, named, k, tol_multiple):
                    found.append((error_in_boxes(self.problem, region, self.goal.normal, k), named))
        return min(found, key=lambda pair: pair[0])
