"""What a successful `verify` reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """Counts of what the checker passed. A failure raises instead.

    Attributes
    ----------
    targets : int
        The targets whose numbers were derived again.
    witnesses : int
        Hyperplanes, or sets of flips, that prove an upper bound.
    proofs : int
        Proofs of a lower bound.
    refits : int
        Sets of flips that rest on a recorded refit alone, which the checker does not repeat.
    words : str
        The same in sentences, which is what printing it gives.

    Examples
    --------
    >>> import flipbound
    >>> checked = flipbound.bounds([[0], [1]], ["no", "yes"], [[2]], "no").verification()
    >>> checked.targets, checked.refits
    (1, 0)
    """

    targets: int
    witnesses: int
    proofs: int
    refits: int
    words: str

    def __str__(self) -> str:
        return self.words
