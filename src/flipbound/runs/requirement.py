"""A policy that the targets must each take at least so many changes, and whether a run meets it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flipbound.errors import counted, listing
from flipbound.report.content import Item, Nouns, Verdict, least_needed, most_needed
from flipbound.utils.phrases import percent


@dataclass(frozen=True)
class Requirement:
    """Whether enough targets are proven to need at least k changes. Printing it gives the verdict in words.

    Attributes
    ----------
    k : int
        The fewest changes that the policy allows.
    share : float
        The share of the targets that must be proven to need so many.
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
    share: float
    broken: list[Any]
    unproven: list[Any]
    already_desired: list[Any]
    _total: int
    _nouns: Nouns
    _scope: Sequence[str]

    @property
    def proven_share(self) -> float:
        """The share of the targets that are proven to need at least k changes."""
        short = len(self.broken) + len(self.unproven) + len(self.already_desired)
        return (self._total - short) / self._total if short else 1.0

    @property
    def met(self) -> bool:
        """Whether that is at least the share that the policy asks for."""
        return self.proven_share >= self.share

    def __str__(self) -> str:
        return "\n".join(verdict(self).lines)


def requirement_of(
    items: Sequence[Item], contested: Sequence[Item], k: int, share: float, nouns: Nouns, scope: Sequence[str]
) -> Requirement:
    short, contested_ids = [item for item in contested if least_needed(item) < k], {item.id for item in contested}
    broken = [item.id for item in short if most_needed(item) < k]
    unproven = [item.id for item in short if most_needed(item) >= k]
    settled = [item.id for item in items if k and item.id not in contested_ids]
    return Requirement(k, share, broken, unproven, settled, len(items), nouns, scope)


def verdict(requirement: Requirement) -> Verdict:
    nouns = requirement._nouns
    changes = counted(requirement.k, nouns.change)
    kinds = {
        f"{nouns.broken.capitalize()} by fewer than {changes}": requirement.broken,
        "Not proven either way": requirement.unproven,
        f"Had {nouns.settled}": requirement.already_desired,
    }
    short, total = sum(map(len, kinds.values())), counted(requirement._total, nouns.item)
    if not short:
        first = f"Requirement met: every {nouns.item} is proven to need at least {changes}."
    elif requirement.share == 1:
        first = f"Requirement not met for {short:,} of {total}: each must be proven to need at least {changes}."
    else:
        first = (
            f"Requirement {'met' if requirement.met else 'not met'}: {requirement._total - short:,} of {total} "
            f"({percent(requirement.proven_share)}) are proven to need at least {changes}, and "
            f"{100 * requirement.share:g}% must be."
        )
    lines = [f"{words} ({len(ids):,}): {listing(ids)}." for words, ids in kinds.items() if ids]
    return Verdict(requirement.met, [first, *requirement._scope, *lines])
