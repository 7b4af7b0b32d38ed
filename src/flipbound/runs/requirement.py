"""A policy that every target must take at least so many changes, and whether a run meets it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flipbound.errors import counted, listing
from flipbound.report.content import Item, Nouns, Verdict, least_needed, most_needed


@dataclass(frozen=True)
class Requirement:
    """Whether every target is proven to need at least k changes. Printing it gives the verdict in words.

    Attributes
    ----------
    k : int
        The fewest changes that the policy allows.
    broken : list
        The ids of the targets that fewer than k are shown to change.
    unproven : list
        The ids of those that are not proven either way.
    already_desired : list
        The ids of those that have their desired class without any change.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> requirement = flipbound.audit(RidgeClassifier(), X, y, [[0.5]]).requirement(3)
    >>> requirement.met, requirement.broken
    (False, [0])
    """

    k: int
    broken: list[Any]
    unproven: list[Any]
    already_desired: list[Any]
    _total: int
    _nouns: Nouns
    _scope: Sequence[str]

    @property
    def met(self) -> bool:
        """Whether no target falls short."""
        return not (self.broken or self.unproven or self.already_desired)

    def __str__(self) -> str:
        return "\n".join(verdict(self).lines)


def requirement_of(
    items: Sequence[Item], contested: Sequence[Item], k: int, nouns: Nouns, scope: Sequence[str]
) -> Requirement:
    short, contested_ids = [item for item in contested if least_needed(item) < k], {item.id for item in contested}
    broken = [item.id for item in short if most_needed(item) < k]
    unproven = [item.id for item in short if most_needed(item) >= k]
    settled = [item.id for item in items if k and item.id not in contested_ids]
    return Requirement(k, broken, unproven, settled, len(items), nouns, scope)


def verdict(requirement: Requirement) -> Verdict:
    nouns = requirement._nouns
    changes = counted(requirement.k, nouns.change)
    if requirement.met:
        return Verdict(
            True, [f"Requirement met: every {nouns.item} is proven to need at least {changes}.", *requirement._scope]
        )
    kinds = {
        f"{nouns.broken.capitalize()} by fewer than {changes}": requirement.broken,
        "Not proven either way": requirement.unproven,
        f"Had {nouns.settled}": requirement.already_desired,
    }
    short = f"{sum(map(len, kinds.values())):,} of {counted(requirement._total, nouns.item)}"
    lines = [f"{words} ({len(ids):,}): {listing(ids)}." for words, ids in kinds.items() if ids]
    return Verdict(
        False,
        [
            f"Requirement not met for {short}: each must be proven to need at least {changes}.",
            *requirement._scope,
            *lines,
        ],
    )
