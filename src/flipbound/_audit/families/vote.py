"""The certified classifiers, whose decisions are votes: count one, overturn it, confirm that, and check both.

A vote is overturned through the voters that gain most, and a part is turned through its rows near the target.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from flipbound._audit.estimator.examples import take
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.refit import FittedModel, RefitError
from flipbound._audit.families.base import Family
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.check import check_finding
from flipbound.evidence.audit.families import AuditProblem, Vote
from flipbound.evidence.audit.findings import Finding
from flipbound.evidence.audit.tally import ABSTAINS, Tally
from flipbound.evidence.audit.threats import REMOVED
from flipbound.evidence.audit.vote import VoteCertificate, counted_vote
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import dense

CLOSE_VOTE = "one changed vote would change the decision; only a model that decides this target more firmly gets more"
Changes = tuple[np.ndarray, np.ndarray]  # voters or rows, and the class that each gets


class VoteFamily(Family):
    @property
    def problem(self) -> Vote:
        return cast(Vote, self.audited.problem)

    @cached_property
    def part_attack(self) -> PartAttack | None:
        return PartAttack(self.problem, self.clean, self.deadline) if self.problem.rule.by_parts else None

    def find(self, target: int, lemmas: Established) -> Finding:
        problem, contest = self.problem, self.problem.contest(target)
        tally, trials = counted_vote(problem, contest), self.trials(target)
        most = min(problem.threat.size, self.up_to)
        bound, flips = int(min(tally.lower_bound(contest.challengers), most + 1)), None
        if 0 < bound <= most:
            with suppress(RefitError):
                flips = (
                    self.part_attack.flips(tally, contest.challengers, target)
                    if self.part_attack
                    else overturning(tally, contest.challengers)
                )
        attack = flips and trials.confirmed(*flips)
        attack = attack and replace(attack, proved=self.part_attack is None)
        bound = min(bound, problem.most_covered(1) + 1)
        certificates = (VoteCertificate(bound, 1.0),) if bound > 1 else ()
        finding = Finding(target, None, certificates, attack, "" if certificates else CLOSE_VOTE, trials.log)
        check_finding(problem, finding, lemmas)
        return finding


def overturning(tally: Tally, challengers: Sequence[int]) -> Changes | None:
    """Turn voters until a challenger wins: as few as can be, if all classes challenge. Ties go to the earlier."""
    if tally.sources is not None:
        return _from_fewest_sources(tally, tally.sources, challengers)
    # To pass the leader is enough if any class will do. Otherwise another may then lead, so go a short way at a time.
    step = 1 if len(challengers) == len(tally.scores) - 1 else 1 / (2 * len(tally.scores))
    turned = []
    while tally.winner not in challengers:
        count, challenger = tally.closest(challengers)
        if count == math.inf:
            return None
        order = np.argsort(-tally.gains(challenger, tally.winner), kind="stable")
        chosen, rest = (tally.among(part) for part in np.split(order, [math.ceil(step * count)]))
        votes, scores = np.where(chosen.weights > 0, challenger, tally.winner), tally.scores.copy()
        np.add.at(scores, votes, chosen.weights)
        np.subtract.at(scores, chosen.votes[chosen.votes != ABSTAINS], chosen.weights[chosen.votes != ABSTAINS])
        turned.append((chosen.voters, votes))
        tally = Tally(scores, rest.voters, rest.weights, rest.votes)
    return _joined(turned)


def _from_fewest_sources(tally: Tally, sources: np.ndarray, challengers: Sequence[int]) -> Changes | None:
    """Take the sources that gain most, and turn no more of their voters than it takes."""
    gains = tally.by_source(tally.gains(tally.closest(challengers)[1], tally.winner))
    order, singly = np.argsort(-gains, kind="stable"), replace(tally, sources=None)

    def within(count: int) -> Changes | None:
        return overturning(singly.among(np.isin(sources, order[:count])), challengers)

    return within(bisect_left(range(len(order)), True, key=lambda count: within(count) is not None))


@dataclass(frozen=True, eq=False)
class PartAttack:
    """An attack on a fitted PartitionClassifier. It refits single parts, which may raise RefitError."""

    problem: AuditProblem
    clean: FittedModel
    deadline: Deadline

    def flips(self, tally: Tally, challengers: Sequence[int], target: int) -> Changes | None:
        tally = replace(tally.among(np.unique(tally.voters, return_index=True)[1]), sources=None)  # each part once
        challenger, nearness = tally.closest(challengers)[1], self._nearness(target)
        rows = self.problem.threat.ranking(nearness - nearness.min() + 1)  # a source's rows are ranked if positive
        rows = rows[self.problem.y[rows] != challenger]
        sets = {}
        for place in np.flatnonzero(tally.votes != challenger).tolist():
            if self.deadline.passed:
                return None
            part = tally.voters[place]
            ours = rows[self.clean.head.partitions_[rows] == part]
            turns = partial(self._turns, part, ours, challenger, target)
            if (count := bisect_left(range(len(ours) + 1), True, lo=1, key=turns)) <= len(ours):
                sets[place] = ours[:count]
        places = np.array(sorted(sets, key=lambda place: len(sets[place])), np.int64)
        found = overturning(Tally(tally.scores, places, tally.weights[places], tally.votes[places]), [challenger])
        return found and _joined([(sets[place], np.full(len(sets[place]), challenger)) for place in found[0].tolist()])

    def _turns(self, part: int, rows: np.ndarray, challenger: int, target: int, count: int) -> bool:
        y = self.problem.y.copy()
        y[rows[:count]] = self.problem.threat.new_classes(np.full(count, challenger))
        return bool(self.votes(part, y, [target])[0] == challenger)

    def votes(self, part: int, y: np.ndarray, targets: Sequence[int] | None = None) -> np.ndarray:
        """Fit one part on these labels, and return its votes on the targets; by default, on all."""
        head, rows = self.clean.head, self._targets if targets is None else take(self._targets, targets)
        with self.clean.refitter.running():
            model = head._refitted(self._rows, head.classes_[y], (head.partitions_ == part) & (y != REMOVED))
            return np.array([ABSTAINS]) if model is None else np.searchsorted(head.classes_, model.predict(rows))

    def _nearness(self, target: int) -> np.ndarray:
        X, targets = self.features.X, self.features.targets
        return X @ (dense(targets[[target]])[0] - X.mean(axis=0))

    @cached_property
    def features(self) -> ClassifierInput:
        return ClassifierInput.approximated(self.clean)

    @cached_property
    def _rows(self) -> Any:
        return self.clean.head._rows(self.clean.transformed(self.clean.refitter.examples.X), reset=False)

    @cached_property
    def _targets(self) -> Any:
        return self.clean.transformed(self.clean.refitter.examples.targets)


def _joined(changes: Sequence[Changes]) -> Changes:
    voters, classes = zip(*changes, strict=True)
    return np.concatenate(voters), np.concatenate(classes)
