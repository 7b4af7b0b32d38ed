"""The words for flipped labels, which several questions count."""

from flipbound.report.content import Nouns

FLIPS = Nouns(change="flip", change_in_full="label flip", changing="flipping", changed="label", remedy="relabel")
FLIP_ASSUMPTIONS = (
    "Only training labels change. No row is added or removed, and no feature is altered.",
    "The attacker knows the training rows and aims at one target at a time. A set for one target says nothing of "
    "the others.",
)
