"""Results of Algorithm 1. Each target keeps its own hyperplane and proof, as in the paper: nothing is pooled."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from flipbound._bounds.results import BoundsResults, Interval
from flipbound._bounds.run import BoundsRun


class PaperResults(BoundsResults):
    """Each `Interval` also has ``solver_lower``."""

    columns = (*BoundsResults.columns, "solver_lower_unproven")

    def __init__(self, run: BoundsRun, interrupted: bool = False) -> None:
        super().__init__(run, interrupted)
        entries = [run.ledger[name] for name in sorted(run.ledger)]
        own = {result.target: (entry, result) for entry in entries for result in entry.own}

        def unpooled(i: int, item: Interval) -> Interval:
            if i not in own:
                return replace(item, lower=0, upper=None, status="cut short", _hyperplane=None)
            entry, result = own[i]
            witness, lower = None if result.witness is None else entry.witnesses[result.witness], entry.bounds.get(i, 0)
            upper, hyperplane = (witness.errors, witness.hyperplane) if witness else (None, None)
            status = (
                "exact"
                if lower == upper
                else "cut short"
                if not entry.complete
                else "bounded"
                if witness
                else "not found"
            )
            return replace(
                item, lower=lower, upper=upper, status=status, _hyperplane=hyperplane, solver_lower=result.solver_lower
            )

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
