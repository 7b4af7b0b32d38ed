"""The evidence for one budget, and the limit that it puts on a metric.

Each target's condition gets a price. The targets that a set changes are then worth no more than the priced shares of
its changes, and so no more than those of the k dearest. That is the dual of a linear program.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from flipbound.errors import VerificationError
from flipbound.evidence.audit.certificate import Established, step
from flipbound.evidence.audit.check import require_possible
from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.findings import RefitLog
from flipbound.evidence.metric.conditions import BoxChoice, Conditions, Shares, Verdict, conditions_of, greatest_sum
from flipbound.evidence.metric.counts import HARMLESS, Count, ModelMetric
from flipbound.evidence.records import Table, Wholes
from flipbound.evidence.rounding import EPSILON

# If k shares add up to 1, then what they have over θ/k adds up to 1 - θ. So each θ gives a condition of its own.
DISCOUNTS = (0.0, 0.35, 0.6, 0.8)


@dataclass(frozen=True, eq=False)
class Prices:
    """The claim that the prices of the targets that one set changes add up to no more than ``supply``."""

    targets: Wholes
    prices: Table  # (discounts, targets)
    supply: float

    def harm(self, count: Count, stakes: np.ndarray) -> Fraction:
        """Bound how far the targets with these stakes can move the count."""
        unpaid = stakes.copy()
        unpaid[self.targets] -= list(map(math.fsum, self.prices.T.tolist()))
        units = math.fsum([*unpaid.clip(0).tolist(), self.supply]) + 4 * EPSILON * (len(stakes) + self.supply)
        steps = math.lcm(*(weight.denominator for weight in count.weights))  # a count moves in whole steps
        return Fraction(math.floor(Fraction(units) * count.unit * steps), steps)


@dataclass(frozen=True, eq=False)
class Limit:
    """What is proved of all sets within a budget."""

    safe: Wholes  # the targets that no such set takes to a rival
    prices: tuple[Prices, ...] = ()  # several, where a figure is the greatest of several counts
    boxes: BoxChoice | None = None

    def supplies(self, conditions: Conditions) -> list[float]:
        """Return the least supply that each of the prices may claim. Raises VerificationError for any other fault."""
        by_target, n = [], len(conditions.rivals)
        for targets in (self.safe, *(own.targets for own in self.prices)):
            exist = ((targets >= 0) & (targets < n)).all() and len(np.unique(targets)) == len(targets)
            if not exist or (conditions.rivals[targets] == HARMLESS).any():
                raise VerificationError("a target does not exist, is named twice, or cannot move the metric")
        for own in self.prices:
            if (
                own.prices.shape != (len(DISCOUNTS), len(own.targets))
                or not ((own.prices >= 0) & (own.prices <= 1)).all()
            ):
                raise VerificationError(f"each target needs {len(DISCOUNTS)} prices, from 0 to 1")
            by_target.append(np.zeros((n, len(DISCOUNTS))))
            by_target[-1][own.targets] = own.prices.T
        named = np.unique(np.concatenate([self.safe, *(own.targets for own in self.prices)]))
        # For each change, a row for what each new label adds; and a last one for what all labels give.
        totals = np.zeros((len(self.prices), conditions.problem.n_classes + 1, conditions.n_changes))
        is_safe, k = np.isin(named, self.safe), conditions.k
        for target, must_be_safe, found in zip(named.tolist(), is_safe, conditions.of(named), strict=True):
            if found is Verdict.UNPROVEN or (must_be_safe and found is not Verdict.SAFE):
                raise VerificationError(f"target {target} is not shown to be safe, or has no condition to price")
            if isinstance(found, Shares):
                for total, prices in zip(totals, by_target, strict=True):
                    total[-1][found.changes] += (common := _priced(found.shares, prices[target], k))
                    for label, shares in found.by_label.items():
                        total[label][found.changes] += _priced(shares, prices[target], k) - common
        return [greatest_sum(total[-1] + total[:-1].max(axis=0), k) * (1 + conditions.rounding) for total in totals]


def _priced(shares: np.ndarray, prices: np.ndarray, k: int) -> np.ndarray | float:
    pairs = zip(prices.tolist(), DISCOUNTS, strict=True)
    return sum((price / (1 - theta) * (shares - theta / k).clip(0) for price, theta in pairs if price), 0.0)


@dataclass(frozen=True, eq=False)
class Tampering:
    """One set of changes, and the figures that fresh fits gave. The checker cannot repeat those."""

    rows: Wholes
    labels: Wholes  # new classes, or REMOVED
    figure: float
    at_random: tuple[float, ...] = ()  # after as many random changes, for each draw
    on_fresh_seeds: tuple[float, ...] = ()  # after this set, if the model is random
    refits: RefitLog = field(default_factory=RefitLog)


@dataclass(frozen=True, eq=False)
class BudgetFinding:
    budget: int
    limit: Limit | None = None
    attack: Tampering | None = None

    def check(self, problem: AuditProblem, metric: ModelMetric, lemmas: Established) -> None:
        if (attack := self.attack) is not None:
            with step(f"budget {self.budget}, attack"):
                require_possible(problem, attack.rows, attack.labels)
                if problem.threat.count(attack.rows) > self.budget:
                    raise VerificationError("it makes more changes than the budget allows")
                if not all(0 <= figure <= 1 for figure in (attack.figure, *attack.at_random, *attack.on_fresh_seeds)):
                    raise VerificationError("a figure is not from 0 to 1")
        if (limit := self.limit) is not None:
            with step(f"budget {self.budget}, limit"):
                if metric.name == "auc":
                    raise VerificationError("the AUC is not a count of decisions")
                rivals = metric.rivals(problem.question.clean)
                supplies = limit.supplies(conditions_of(problem, lemmas, rivals, self.budget, limit.boxes))
                for own, supply in zip(limit.prices, supplies, strict=True):
                    if not supply <= own.supply < np.inf:
                        raise VerificationError(f"the changes can supply {supply:.6g}, not {own.supply:.6g}")


def proven_figure(metric: ModelMetric, clean: np.ndarray, is_safe: np.ndarray, prices: Sequence[Prices]) -> Fraction:
    """Return the figure that no set goes past, from a model's ``clean`` decisions and what is proved of them."""
    greatest = Fraction()
    for alone, count, stakes in ranked_counts(metric, clean, is_safe):
        if metric.sign > 0 and alone <= greatest:
            break  # prices only lower these limits, and the rest are lower still
        figures = [alone, *(count.at(clean) + metric.sign * own.harm(count, stakes) for own in prices)]
        greatest = max(greatest, min(figures) if metric.sign > 0 else max(figures))
    return greatest


def ranked_counts(
    metric: ModelMetric, clean: np.ndarray, is_safe: np.ndarray
) -> Iterable[tuple[Fraction, Count, np.ndarray]]:
    """List each count's limit if every target that is not safe is lost, the greatest first; with the stakes."""

    def stakes(count: Count) -> np.ndarray:
        return count.stakes(clean, metric.sign) * ~is_safe

    def alone(count: Count) -> Fraction:
        return count.at(clean) + metric.sign * count.total(stakes(count) > 0, signed=False)

    ranked = sorted(((alone(count), count) for count in metric.bounding(clean)), key=lambda pair: -pair[0])
    return ((limit, count, stakes(count)) for limit, count in ranked)
