"""The words for flipped labels, which several questions count."""

from flipbound.report.content import Nouns

FLIPS = Nouns(change="flip", change_in_full="label flip", changing="flipping", changed="label", remedy="relabel")
ONLY_LABELS = "Only training labels change. No row is added or removed, and no feature is altered."


def one_at_a_time(nouns: Nouns) -> str:
    return (
        f"The attacker knows the training rows and aims at one {nouns.item} at a time. A set for one {nouns.item} "
        "says nothing of the others."
    )
