"""Results of Algorithm 1. Each target keeps its own hyperplane and proof, as in the paper: nothing is pooled."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from flipbound._bounds.interval import Interval, status_of
from flipbound._bounds.results import BoundsResults
from flipbound._bounds.run import BoundsRun


class PaperResults(BoundsResults):
    """Each `Interval` also has ``solver_lower``."""

    columns = (*BoundsResults.columns, "solver_lower_unproven")

    def __init__(self, run: BoundsRun, interrupted: bool = False) -> None:
        super().__init__(run, interrupted)
        entries = [run.ledger[name] for name in sorted(run.ledger)]
        own = {result.target: (entry, result) for entry in entries for result in entry.own}

        def unpooled(i: int, item: Interval) -> Interval:
            item = replace(item, lower=0, upper=None, status="cut short", _hyperplane=None)
            if i not in own:
                return item
            entry, result = own[i]
            if result.witness is not None:
                witness = entry.witnesses[result.witness]
                item = replace(item, upper=witness.errors, _hyperplane=witness.hyperplane)
            lower = entry.bounds.get(i, 0)
            status = status_of(lower, item.upper, entry.complete)
            return replace(item, lower=lower, status=status, solver_lower=result.solver_lower)

        self._items = tuple(unpooled(i, item) for i, item in enumerate(self._items))

    def __repr__(self) -> str:
        values = [item.solver_lower or 0 for item in self]
        return (
            f"{super().__repr__()}\n\nThe method is RobustRange's Algorithm 1. The solver's own lower bounds, which "
            f"are NOT proven, average {fmean(values):,.2f}."
        )

    def rows(self) -> list[tuple[Any, ...]]:
        return [(*row, item.solver_lower) for row, item in zip(super().rows(), self, strict=True)]


def bounds_results(run: BoundsRun, interrupted: bool = False) -> BoundsResults:
    return (PaperResults if run.method else BoundsResults)(run, interrupted)
