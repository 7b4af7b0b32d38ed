"""One target's result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flipbound._audit.case import Case

PROVED, TRIVIAL, OF_MINIMISER = "proved", "trivial", "proved of the exact minimiser"
CONFIRMED, BOTH = "confirmed by refit", "proved and confirmed by refit"


@dataclass(frozen=True, eq=False)
class Decision:
    """Bounds on the label flips that give one target its desired class when the model is trained again.

    Attributes
    ----------
    lower, upper : no fewer than ``lower`` flips will do, in any fit that the model's solver brings to
        convergence, and ``upper`` are enough; None if no way was found.
    lower_converged : the same lower bound for the objective's exact minimiser. It is never under ``lower``.
    status : "exact", "bounded", "impossible", "not found", "cut short" or "not reproduced".
    prediction : the model's decision on the clean labels.
    score, score_after : its decision function before and after the flips. With more than two classes, the
        desired class's lead over its best rival.
    probability, probability_after : of the positive class, or of the desired one of many; None without them.
    flips : positions in X of the rows to relabel.
    lower_basis, upper_basis : what each bound rests on.
    reason : why ``lower`` is trivial or under ``lower_converged``, and what would raise it.
    failed_refits : how many fits raised an exception in the search for this target's flips.
    """

    id: Any
    desired: Any
    lower: int
    lower_converged: int
    upper: int | None
    status: str
    prediction: Any
    score: float
    score_after: float | None
    probability: float | None
    probability_after: float | None
    lower_basis: str
    upper_basis: str
    reason: str
    failed_refits: int
    flips: np.ndarray = field(repr=False)
    new_labels: list[Any] = field(repr=False)
    _case: Case = field(repr=False)

    @property
    def exact(self) -> bool:
        return self.lower == self.upper

    @property
    def flip_ids(self) -> list[Any]:
        return [self._case.row_ids[i] for i in self.flips]

    @property
    def old_labels(self) -> list[Any]:
        return [self._case.classes[code] for code in self._case.y[self.flips]]
