"""What a successful `verify` reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """Counts of what the checker passed. A failure raises instead.

    Attributes
    ----------
    witnesses : planes or sets of flips that prove an upper bound.
    proofs : proofs of a lower bound.
    refits : sets of flips that rest on a recorded refit alone, which the checker does not repeat.
    """

    targets: int
    witnesses: int
    proofs: int
    refits: int
    words: str

    def __str__(self) -> str:
        return self.words
