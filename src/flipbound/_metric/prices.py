"""Find the prices that limit a metric most, by Frank-Wolfe steps against an attacker who may make part of a change.

That attacker wins a target as far as its shares are covered. A target is priced while it is not yet covered, and the
attacker answers with the dearest changes. The mean of the prices tends to the best ones. Any prices are valid, so the
search works on shares that are rounded to bytes, and the checker then says what the prices are worth.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice

import numpy as np
from scipy.special import softmax

from flipbound._audit.provers.base import CUSHION
from flipbound.errors import VerificationError
from flipbound.evidence.audit.boxes.certificate import BoxLemma
from flipbound.evidence.audit.certificate import Established
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.metric.conditions import (
    BoxChoice,
    BoxConditions,
    Conditions,
    Shares,
    Verdict,
    conditions_of,
    greatest_sum,
    is_linear,
)
from flipbound.evidence.metric.counts import HARMLESS, ModelMetric
from flipbound.evidence.metric.limit import DISCOUNTS, Limit, Prices, ranked_counts
from flipbound.utils.deadline import Deadline
from flipbound.utils.jit import compiled, subroutine

MOST_BYTES = 700_000_000  # of shares; beyond it the search sees a sample of the changes
MOST_COUNTS = 12  # pairs of groups that get prices
PILOTS = 24
MULTIPLIERS = np.geomspace(0.003, 1, 12)
SOFTNESS = 0.1  # of the first step: about how far past covered a target keeps its price
LEAST_PRICE = 0.02  # of its stake: a smaller price is not worth a pass over the target's shares
THETAS = np.array(DISCOUNTS)[:, None]


def limit_of(
    problem: AuditProblem, metric: ModelMetric, lemmas: Established, budget: int, steps: int, deadline: Deadline
) -> Limit | None:
    """Return a checked limit, or None if the model has no conditions for this budget or the time runs out."""
    clean = problem.question.clean
    rivals = metric.rivals(clean)
    boxes = None if is_linear(problem) else best_boxes(problem, lemmas, rivals, budget)
    if boxes is None and not is_linear(problem):
        return None
    conditions = conditions_of(problem, lemmas, rivals, budget, boxes)
    if (table := ShareTable.of(conditions, np.flatnonzero(rivals != HARMLESS), deadline)) is None:
        return None
    is_safe, drafts, greatest = np.isin(np.arange(len(clean)), table.safe), [], -np.inf
    for alone, count, stakes in islice(ranked_counts(metric, clean, is_safe), MOST_COUNTS):
        if alone > greatest and stakes[table.targets].any():  # only the greatest limit of a gap matters
            draft = table.priced(stakes[table.targets], steps, deadline)
            drafts.append(draft)
            greatest = max(greatest, float(min(alone, count.at(clean) + draft.harm(count, stakes))))
    draft_limit = Limit(table.safe, tuple(drafts), boxes)
    del table
    # This is the check itself: it fails on any fault, and gives the supplies that may be claimed.
    supplies = draft_limit.supplies(conditions)
    prices = (replace(draft, supply=supply * (1 + CUSHION)) for draft, supply in zip(drafts, supplies, strict=True))
    return replace(draft_limit, prices=tuple(prices))


def best_boxes(problem: AuditProblem, lemmas: Established, rivals: np.ndarray, budget: int) -> BoxChoice | None:
    """Try the boxes that cover the budget on a few targets. Return the best, or None if none leaves a condition."""
    at_stake = np.flatnonzero(rivals != HARMLESS)
    pilots, ranked = at_stake[:: -(-len(at_stake) // PILOTS) or 1].tolist(), []
    k = min(budget, problem.threat.size)
    narrowest = min((size for size in BoxLemma.regions(lemmas, 1) if size >= k), default=None)
    for named in dict.fromkeys((narrowest, None)) if pilots else ():
        try:
            conditions = conditions_of(problem, lemmas, rivals, budget, BoxChoice(named, 0.0, False))
        except VerificationError:
            continue
        assert isinstance(conditions, BoxConditions)
        goals = list(map(conditions.problem.goal, pilots))
        distances = np.array(list(map(conditions.region.reference.distance, goals)))
        movement, lengths = conditions.movement(np.array([goal.normal for goal in goals]))
        for multiplier in MULTIPLIERS.tolist():
            for by_supply, (constants, terms) in enumerate(movement.variants(multiplier * lengths)):
                # A target holds as far as the room that the remainder leaves it outweighs what the changes add.
                rooms = (distances - constants) / (problem.threat.worst_sum(terms, conditions.k) + 1e-300)
                ranked.append((np.nan_to_num(rooms).clip(0, 1).sum(), BoxChoice(named, multiplier, bool(by_supply))))
    held, best = max(ranked, key=lambda pair: pair[0], default=(0, None))
    return best if held > 0.01 * len(pilots) else None


@dataclass(frozen=True, eq=False)
class ShareTable:
    """The shares of the targets that are open to the budget, each as a multiple of its target's ``scales``."""

    safe: np.ndarray
    targets: np.ndarray
    shares: np.ndarray  # (lines, changes), in bytes
    lines: np.ndarray  # (targets, classes + 1): the line for each new label, and last that for any other
    scales: np.ndarray
    budget: int
    stride: int  # only one change in so many is held, and it stands for them all

    @classmethod
    def of(cls, conditions: Conditions, at_stake: np.ndarray, deadline: Deadline) -> ShareTable | None:
        n_bytes, n_classes = max(len(at_stake) * conditions.n_changes, 1), conditions.problem.n_classes
        stride = min(-(-n_bytes // MOST_BYTES), conditions.k)
        most_lines = min(max(MOST_BYTES // n_bytes, 1), n_classes + 1)  # for each target
        held = np.sort(np.random.default_rng(0).permutation(conditions.n_changes)[::stride])
        table = np.zeros((most_lines * len(at_stake), len(held)), np.uint8)  # the lines that stay unused take no memory
        safe, targets, scales, used = [], list[int](), [], 0
        lines, line = np.zeros((len(at_stake), n_classes + 1), np.int64), np.zeros(conditions.n_changes, np.uint8)
        for target, found in zip(at_stake.tolist(), conditions.of(at_stake), strict=True):
            if deadline.passed:
                return None
            if found is Verdict.SAFE:
                safe.append(target)
            elif isinstance(found, Shares):
                by_label = _fewer_lines(found, most_lines)
                scales.append(max(shares.max() for shares in by_label.values()) / 255)
                lines[len(targets)] = used
                for label, shares in by_label.items():
                    line[:], line[found.changes] = 0, shares / scales[-1] + 0.5
                    table[used], lines[len(targets), label] = line if stride == 1 else line[held], used
                    used += 1
                targets.append(target)
        whole = np.array(safe, np.int64), np.array(targets, np.int64)
        return cls(*whole, table[:used], lines[: len(targets)], np.array(scales), conditions.k, stride)

    def priced(self, stakes: np.ndarray, steps: int, deadline: Deadline) -> Prices:
        """Find prices for targets with these stakes. Their supply is only an estimate."""
        k, factors = min(self.budget // self.stride, self.shares.shape[1]), self.scales / (1 - THETAS)
        offsets = (THETAS / self.budget / self.scales).astype(np.float32)
        cover, answer, mean_prices = np.zeros((3, *offsets.shape))
        mean_sums = np.zeros((self.lines.shape[1], self.shares.shape[1]))
        least, best = float(stakes.sum()), (mean_prices, 0.0)
        for step in range(steps):
            if deadline.passed:
                break
            # Each target is paid for on its least covered condition, or given up once all are covered.
            choices = softmax(-np.vstack([cover, np.ones(len(stakes))]) * np.sqrt(step + 1) / SOFTNESS, axis=0)[:-1]
            prices, rate = stakes * np.where(choices > LEAST_PRICE, choices, 0), 2 / (step + 2)
            sums = np.zeros(mean_sums.shape, np.float32)
            _weighted_sums(self.shares, self.lines, (prices * factors).astype(np.float32), offsets, sums)
            mean_prices, mean_sums = mean_prices + rate * (prices - mean_prices), mean_sums + rate * (sums - mean_sums)
            supply = greatest_sum(mean_sums[-1] + mean_sums[:-1].max(axis=0), k) * self.budget / k
            if (harm := (stakes - mean_prices.sum(axis=0)).sum() + supply) < least:
                least, best = harm, (mean_prices, supply)
            dearest = np.sort(np.argpartition(sums[-1] + sums[:-1].max(axis=0), -k)[-k:])
            _covered(self.shares, self.lines, dearest, sums[:-1, dearest].argmax(axis=0), offsets, answer)
            cover += rate * (answer * factors * (self.budget / k) - cover)
        prices = best[0].round(4)
        return Prices(self.targets[prices.any(axis=0)], prices[:, prices.any(axis=0)], best[1])


def _fewer_lines(found: Shares, most: int) -> dict[int, np.ndarray]:
    """Keep the labels that add most, and fold the others into the shares for any label. Those come first, as -1."""
    labels = sorted(found.by_label, key=lambda label: -found.by_label[label].sum())
    common = reduce(np.maximum, (found.by_label[label] for label in labels[most - 1 :]), found.shares)
    return {-1: common} | {label: np.maximum(found.by_label[label], common) for label in labels[: most - 1]}


@subroutine
def _over(share: np.uint8, offset: np.float32) -> np.float32:
    return max(np.float32(share) - offset, np.float32(0))


@compiled
def _weighted_sums(
    shares: np.ndarray, lines: np.ndarray, weights: np.ndarray, offsets: np.ndarray, sums: np.ndarray
) -> None:
    """Add up the weights times what the shares have over the offsets, laid out as `Limit.supplies` has them."""
    last = lines.shape[1] - 1
    for target in range(len(lines)):
        common = lines[target, last]
        for discount in range(len(weights)):
            weight, offset = weights[discount, target], offsets[discount, target]
            if weight == 0:
                continue
            for change in range(shares.shape[1]):
                sums[last, change] += weight * _over(shares[common, change], offset)
            for label in range(last):
                line = lines[target, label]
                for change in range(shares.shape[1] * (line != common)):
                    sums[label, change] += weight * (
                        _over(shares[line, change], offset) - _over(shares[common, change], offset)
                    )


@compiled
def _covered(
    shares: np.ndarray,
    lines: np.ndarray,
    changes: np.ndarray,
    labels: np.ndarray,
    offsets: np.ndarray,
    cover: np.ndarray,
) -> None:
    """Add up, for each target, what the shares of these changes have over each of its offsets."""
    for target in range(len(lines)):
        for discount in range(len(offsets)):
            offset, total = offsets[discount, target], np.float32(0)
            for place in range(len(changes)):
                total += _over(shares[lines[target, labels[place]], changes[place]], offset)
            cover[discount, target] = total
