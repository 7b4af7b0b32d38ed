"""Disjoint conflicts, one after another, for rows with hundreds of dimensions.

There any two conflicts overlap unless they are built not to, so fractional weights gain little. The rows
that a good hyperplane gets wrong run out first, and each conflict is allowed as few of them as will do.

See docs/reference/methods.md, "`bounds`: lower bounds".
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from flipbound._bounds.solvers.separation import find_conflict, fit_hinge
from flipbound.evidence.bounds.problem import Problem
from flipbound.utils.deadline import Deadline
from flipbound.utils.matrices import dense

FIRST_SHARE = 1 / 8  # of the rank: scarce rows that the first conflict may use
GROWTH = 1.3  # of that allowance, each time the rows turn out separable
FIRST_STEPS = 200  # Newton steps allowed to settle whether all the rows are separable
FAMILY_TRIES = 9  # each costs as much as a conflict does
NEWTON_STEPS = 40  # more are needed only at the very edge of separability, where a larger allowance is cheaper
LARGEST_EXACT_CHECK = 900  # members; an exact solve beyond this can take minutes


def quick_to_check(problem: Problem, members: np.ndarray) -> bool:
    """False for a very large conflict with more equations than the checker's enclosure takes."""
    x = dense(problem.X[members[members > 0] - 1])
    return len(members) <= LARGEST_EXACT_CHECK or (x != x[0]).any(axis=0).sum() == len(members) - 2


@dataclass(frozen=True, eq=False)
class GreedyPacker:
    """Unit rows of shape (n, k), of which a witness gets ``wrong`` wrong. A target has infinite capacity."""

    rows: np.ndarray
    capacity: np.ndarray
    wrong: np.ndarray
    start: np.ndarray  # minimises the squared hinge loss of all rows
    deadline: Deadline

    @classmethod
    def of(cls, rows: np.ndarray, capacity: np.ndarray, wrong: np.ndarray, deadline: Deadline) -> "GreedyPacker":
        return cls(rows, capacity, wrong, fit_hinge(rows, np.zeros(rows.shape[1]), FIRST_STEPS, deadline), deadline)

    @property
    def is_separable(self) -> bool:
        """If so, ``start`` gets every row right."""
        return bool((self.rows @ self.start).min() > 0)

    def disjoint(self, most: int, rng: np.random.Generator) -> list[tuple[np.ndarray, Fraction]]:
        """Up to ``most`` conflicts with whole weights."""
        left = self.capacity.copy()
        is_scarce = (self.wrong | (self.rows @ self.start <= 0)) & (left < np.inf)
        scarce = rng.permutation(np.flatnonzero(is_scarce))
        allowance = max(1.0, FIRST_SHARE * self.rows.shape[1])
        packed: list[tuple[np.ndarray, Fraction]] = []
        while len(packed) < most and len(scarce) and not self.deadline.passed:
            members = self._conflict(np.append(scarce[: int(allowance)], np.flatnonzero((left > 0) & ~is_scarce)))
            if members is not None:
                weight = int(left[members].min())
                left[members] -= weight
                packed.append((members, Fraction(weight)))
                scarce = scarce[left[scarce] > 0]
            elif allowance >= len(scarce):
                break
            else:
                allowance *= GROWTH
        return packed

    def pack(self, most: int, rng: np.random.Generator) -> list[tuple[np.ndarray, Fraction]]:
        """The disjoint conflicts, with the last one traded for a heavier family where there is one."""
        packed = self.disjoint(most, rng)
        if 0 < len(packed) < most and packed[-1][1] == 1:
            left = self.capacity.copy()
            for members, weight in packed[:-1]:
                left[members] -= int(weight)
            if family := self._without_common_row(packed[-1][0], np.flatnonzero(left > 0), rng):
                packed[-1:] = [(members, Fraction(1, len(family) - 1)) for members in family]
        return packed

    def _without_common_row(self, first: np.ndarray, allowed: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Conflicts such that no row is in all, or none. j of them weigh j / (j - 1), which rounds up to 2.

        So the rows that are too few for one more disjoint conflict can still add 1 to the bound.
        """
        family, common = [first], rng.permutation(first[self.capacity[first] < np.inf])
        avoided = len(common) // 4 + 1
        for tries_left in reversed(range(FAMILY_TRIES)):
            members = self._conflict(np.setdiff1d(allowed, common[:avoided]))
            if members is not None:
                family.append(members)
                common = common[np.isin(common, members)]
                if not len(common):
                    return family
            else:
                avoided = min(avoided, len(common)) // 3
                if avoided * tries_left < len(common) or self.deadline.passed:
                    break
        return []

    def _conflict(self, chosen: np.ndarray) -> np.ndarray | None:
        """At the least squared hinge loss, the rows that score under 1 hold a conflict if any rows do."""
        rows = self.rows[chosen]
        scores = rows @ fit_hinge(rows, self.start, NEWTON_STEPS, self.deadline)
        shortfall = np.maximum(1 - scores, 0)
        if scores.min() > 0 or np.linalg.norm(shortfall @ rows) > 1e-7 * shortfall.sum():
            return None
        conflict = find_conflict(rows[scores < 1])
        return None if conflict is None else chosen[scores < 1][conflict]
