"""Fragility by group. A difference is claimed only if it holds wherever in their intervals the true numbers lie."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import NormalDist, median_low
from typing import Any

import numpy as np

from flipbound.errors import counted, listing, quoted
from flipbound.report.content import Item, Nouns, Section, least_needed, most_needed
from flipbound.utils.phrases import brief

LEVEL = 0.05  # the chance of any false claim, over all pairs of groups
FEWEST = 5  # items in a group that is compared; smaller ones would only use up the level
SHOWN = 20


def read_groups(given: Any, target_ids: Sequence[Any], gap: Any) -> tuple[np.ndarray, list[str]]:
    """Return each target's group, with one spelling for each and ``gap`` for none; and notes on the spellings."""
    import pandas as pd  # here, so that verifying a run does not wait for it

    from flipbound.data.cells import plain, text
    from flipbound.data.encoding.spellings import Spellings
    from flipbound.data.rows import one_each

    cells = one_each(given, "groups", pd.Series(0, pd.Index(target_ids)), "targets", "group")
    return Spellings.of_argument("groups", given).merged([plain(cell) if text(cell) else gap for cell in cells])


@dataclass(frozen=True, eq=False)
class Group:
    name: Any
    size: int
    lower: np.ndarray  # of its contested items, sorted; infinite for one that nothing changes
    upper: np.ndarray  # the same; infinite where no set was found
    median_lower: float
    median_upper: float

    @classmethod
    def of(cls, name: Any, size: int, contested: Sequence[Item]) -> Group:
        lower, upper = (np.sort([end(item) for item in contested]) for end in (least_needed, most_needed))
        medians = (median_low(ends.tolist()) if contested else math.nan for ends in (lower, upper))
        return cls(name, size, lower, upper, *medians)

    @property
    def settled(self) -> int:
        return self.size - len(self.lower)

    def counts(self, k: int) -> tuple[int, int]:
        """Its items that are proven safe at k changes, and those that are shown breakable."""
        return int((self.lower > k).sum()), int((self.upper <= k).sum())


@dataclass(frozen=True, eq=False)
class Comparison:
    groups: list[Group]
    apart: list[tuple[Group, Group]]  # pairs in which the first one's median is proven to be the smaller
    claims: list[tuple[Group, Group]]  # those of them that chance does not explain

    @classmethod
    def of(cls, items: Sequence[Item], contested: Sequence[Item], names: Sequence[Any]) -> Comparison:
        from flipbound.data.cells import sort_key  # here, so that verifying a run does not wait for pandas

        members, contested_ids = defaultdict(list), {item.id for item in contested}
        for name, item in zip(names, items, strict=True):
            members[name].append(item)
        groups = [
            Group.of(name, len(members[name]), [item for item in members[name] if item.id in contested_ids])
            for name in sorted(members, key=lambda name: sort_key(str(name)))
        ]
        pairs = list(permutations([group for group in groups if len(group.lower) >= FEWEST], 2))
        apart = [(a, b) for a, b in pairs if a.median_upper < b.median_lower]
        return cls(groups, apart, [(a, b) for a, b in apart if _chance(a.upper, b.lower) < LEVEL / len(pairs)])

    def sturdier_than(self, group: Group) -> list[Any]:
        return [b.name for a, b in self.claims if a is group]

    def section(self, column: str, nouns: Nouns, k: int | None) -> Section:
        """With ``k``, it also counts each group's items that are safe and breakable at so many changes."""
        largest = set(sorted(self.groups, key=lambda group: -group.size)[:SHOWN])
        shown = [group for group in self.groups if group in largest]
        columns = {"group": [quoted(g.name) for g in shown], f"{nouns.item}s": [f"{g.size:,}" for g in shown]}
        if any(group.settled for group in shown):
            columns[nouns.settled_briefly] = [f"{group.settled:,}" for group in shown]
        columns[f"median {nouns.heading}"] = [_median(group) for group in shown]
        if k is not None:
            columns[f"safe at {k:,}"] = [f"{group.counts(k)[0]:,}" for group in shown]
            columns[f"breakable at {k:,}"] = [f"{group.counts(k)[1]:,}" for group in shown]
        lines = self._findings(nouns)
        if len(shown) < len(self.groups):
            lines.append(f"These are the {SHOWN} largest of {len(self.groups):,} groups. Put numbers in bands first.")
        heading = f"By {quoted(column)}" if column else "By group"
        return Section(heading, lines, [tuple(columns), *zip(*columns.values(), strict=True)])

    def _findings(self, nouns: Nouns) -> list[str]:
        lines = [
            f"{quoted(group.name)} is more fragile than {listing(others)}: its median is smaller wherever the true "
            "numbers lie in their intervals, and a rank test makes chance an unlikely cause."
            for group in self.groups
            if (others := self.sturdier_than(group))
        ]
        if lines:
            return [*lines[:SHOWN], "That does not say why. A group may simply lie nearer to the cut-off."]
        if sum(len(group.lower) >= FEWEST for group in self.groups) < 2:
            reason = f"it takes two groups with at least {counted(FEWEST, nouns.item)} to change in each"
        elif self.apart:
            reason = f"some medians differ, but with these {nouns.item}s and intervals that could be chance"
        else:
            reason = "the intervals of the medians overlap"
        return [f"No difference between the groups is shown: {reason}. That does not show that they are alike."]


def _median(group: Group) -> str:
    if not math.isfinite(group.median_lower):
        return "impossible" if len(group.lower) else ""
    return brief(int(group.median_lower), int(group.median_upper) if math.isfinite(group.median_upper) else None)


def _chance(small: np.ndarray, large: np.ndarray) -> float:
    """The one-sided p-value of Mann and Whitney's test, for sorted samples.

    The variance is not corrected for ties, so the value only falls as the samples move apart. It therefore holds for
    any true numbers under ``small`` and over ``large``.
    """
    n, m = len(small), len(large)
    wins = (np.searchsorted(small, large, "left") + np.searchsorted(small, large, "right")).sum() / 2
    return NormalDist(n * m / 2, math.sqrt(n * m * (n + m + 1) / 12)).cdf(n * m - wins + 0.5)
