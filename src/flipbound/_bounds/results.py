"""What a user gets back: an interval for each target, drawn from checked evidence."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from flipbound._bounds.run import BoundsRun
from flipbound._bounds.words import explanation, summary
from flipbound.errors import counted
from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.pooling import best_witnesses, constant_witnesses
from flipbound.evidence.bounds.witness import wrong_rows
from flipbound.runs.results import Results
from flipbound.runs.verification import Verification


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


class BoundsResults(Results[Interval]):
    """An `Interval` for each target, in their order; and `fewest_errors`, the one without a target."""

    columns: ClassVar[tuple[str, ...]] = (
        "target",
        "desired",
        "lower",
        "upper",
        "exact",
        "status",
        "fewest_errors_lower",
        "fewest_errors_upper",
    )

    def __init__(self, run: BoundsRun, interrupted: bool = False) -> None:
        super().__init__(run, interrupted)
        data, entries = run.dataset, [run.ledger[name] for name in sorted(run.ledger)]
        witnesses = [witness for entry in entries for witness in entry.witnesses]
        bounds = dict(sorted((item for e in entries for item in e.bounds.items()), key=lambda item: item[1]))
        finished = {position for entry in entries if entry.complete for position in entry.targets}

        def interval(id: Any, desired: Any, lower: int, witness: Witness, complete: bool) -> Interval:
            status = "exact" if lower == witness.errors else "bounded" if complete else "cut short"
            return Interval(id, desired, lower, witness.errors, status, witness.hyperplane, run)

        lower_bound = bounds.get(None, 0)
        best = min([*witnesses, *constant_witnesses(run.problem)], key=lambda witness: witness.errors)
        self.fewest_errors = interval(None, None, lower_bound, best, run.is_complete("shared"))
        self._items = tuple(
            interval(
                data.target_ids[i],
                data.classes[int(data.desired[i] > 0)],
                max(lower_bound, bounds.get(i, 0)),
                witness,
                i in finished,
            )
            for i, witness in enumerate(best_witnesses(run.problem, run.targets, witnesses))
        )

    def __repr__(self) -> str:
        return summary(self.dataset, self.fewest_errors, self._items)

    def explain(self, id: Any) -> str:
        return explanation(self.dataset, self.fewest_errors, self.find(id))

    def rows(self) -> list[tuple[Any, ...]]:
        lower_bound = self.fewest_errors
        return [
            (i.id, i.desired, i.lower, i.upper, i.exact, i.status, lower_bound.lower, lower_bound.upper) for i in self
        ]

    def verification(self) -> Verification:
        entries = self.run.ledger.values()
        hyperplanes, proofs = sum(len(e.witnesses) for e in entries), sum(len(e.bounds) for e in entries)
        words = (
            f"Verified: every number for {counted(len(self), 'target')} follows from the evidence "
            f"(planes recounted: {planes:,}; proofs checked: {proofs:,})."
        )
        return Verification(len(self), hyperplanes, proofs, 0, words)
