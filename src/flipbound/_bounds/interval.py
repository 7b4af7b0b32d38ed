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
    id, desired : object
        The target's id and the label desired for it; None from `fewest_errors`.
    lower : int
        No fewer flips will do.
    upper : int or None
        This many are enough. It is None only where Algorithm 1 finds no hyperplane.
    status : {"exact", "bounded", "cut short", "not found"}
        Whether the bounds are equal, the effort ran out first, the time did, or there is no upper bound.
    solver_lower : int or None
        Under Algorithm 1, the MILP solver's own lower bound, which is not proven.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> interval = flipbound.bounds(X, y, [[0.5]], "no")[0]
    >>> interval.status, interval.flip_ids, interval.new_labels
    ('exact', [1, 2], ['no', 'no'])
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
        """Whether the two bounds are equal."""
        return self.lower == self.upper

    @property
    def flips(self) -> np.ndarray:
        """Positions in X of the ``upper`` rows to relabel: those that the hyperplane gets wrong."""
        return np.arange(0) if self._hyperplane is None else wrong_rows(self._run.problem, self._hyperplane)

    @property
    def _rows(self) -> np.ndarray:
        return self.flips

    @property
    def flip_ids(self) -> list[Any]:
        """The ids of the rows to relabel."""
        return [self._run.dataset.row_ids[i] for i in self.flips]

    @property
    def new_labels(self) -> list[Any]:
        """The label that each row to relabel gets."""
        return [self._run.dataset.classes[int(sign < 0)] for sign in self._run.dataset.y[self.flips]]

    @property
    def old_labels(self) -> list[Any]:
        """The label that each row to relabel has now."""
        return [self._run.dataset.classes[int(sign > 0)] for sign in self._run.dataset.y[self.flips]]

    @property
    def coef(self) -> np.ndarray | None:
        """The hyperplane's coefficients over `feature_names`, in the units of X; None if there is no hyperplane.

        ``X @ coef + intercept > 0`` means the second class in sorted order.
        """
        return None if self._hyperplane is None else self._hyperplane[:-1].copy()

    @property
    def intercept(self) -> float | None:
        """The hyperplane's intercept; None if there is no hyperplane."""
        return None if self._hyperplane is None else float(self._hyperplane[-1])

    @property
    def feature_names(self) -> list[str]:
        """The names of the encoded columns."""
        return list(self._run.dataset.feature_names)


def status_of(lower: int, upper: int | None, complete: bool) -> str:
    """``complete`` says whether the work on the interval ran to the end of its budget."""
    if lower == upper:
        return "exact"
    if not complete:
        return "cut short"
    return "not found" if upper is None else "bounded"
