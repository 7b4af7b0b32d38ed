"""One target's result."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flipbound._bounds.run import BoundsRun
from flipbound.evidence.bounds.witness import wrong_rows


@dataclass(frozen=True, eq=False)
class Interval:
    """Proven bounds on a number of label flips, and the hyperplane that shows the upper one.

    Attributes
    ----------
    id, desired : the target's id and the label desired for it; None for `fewest_errors`.
    lower, upper : no fewer than ``lower`` flips will do, and ``upper`` are enough.
    status : "exact" if they are equal; "bounded" if the effort ran out first; "cut short" if time did.
        Only Algorithm 1 may find no hyperplane: ``upper`` is then None, and the status "not found".
    solver_lower : under Algorithm 1, the MILP solver's own lower bound, which is not proven.
    """

    id: Any
    desired: Any
    lower: int
    upper: int | None
    status: str
    _hyperplane: np.ndarray | None = field(repr=False)
    _run: BoundsRun = field(repr=False)
    solver_lower: int | None = field(default=None, repr=False)

    @property
    def exact(self) -> bool:
        return self.lower == self.upper

    @property
    def flips(self) -> np.ndarray:
        """Positions in X of the ``upper`` rows to relabel: those that the hyperplane gets wrong."""
        return np.arange(0) if self._hyperplane is None else wrong_rows(self._run.problem, self._hyperplane)

    @property
    def flip_ids(self) -> list[Any]:
        return [self._run.dataset.row_ids[i] for i in self.flips]

    @property
    def new_labels(self) -> list[Any]:
        """The label that each of those rows gets."""
        return [self._run.dataset.classes[int(sign < 0)] for sign in self._run.dataset.y[self.flips]]

    @property
    def old_labels(self) -> list[Any]:
        return [self._run.dataset.classes[int(sign > 0)] for sign in self._run.dataset.y[self.flips]]

    @property
    def coef(self) -> np.ndarray | None:
        """Over `feature_names`, in the units of X. ``X @ coef + intercept > 0`` means the later class."""
        return None if self._hyperplane is None else self._hyperplane[:-1].copy()

    @property
    def intercept(self) -> float | None:
        return None if self._hyperplane is None else float(self._hyperplane[-1])

    @property
    def feature_names(self) -> list[str]:
        return list(self._run.dataset.feature_names)


def status_of(lower: int, upper: int | None, complete: bool) -> str:
    """``complete`` says whether the work on the interval ran to the end of its budget."""
    if lower == upper:
        return "exact"
    if not complete:
        return "cut short"
    return "not found" if upper is None else "bounded"
