"""What a user gets back: an interval for each target, drawn from checked evidence."""

from __future__ import annotations

from collections import defaultdict
from itertools import starmap
from typing import Any, ClassVar

import numpy as np

from flipbound._bounds.interval import Interval, status_of
from flipbound._bounds.recurring import commonest_errors
from flipbound._bounds.report_words import report_words
from flipbound._bounds.run import BoundsRun
from flipbound._bounds.words import explanation, summary
from flipbound.data.dataset import Dataset
from flipbound.errors import counted
from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.pooling import best_witnesses, constant_witnesses
from flipbound.report.content import ReportWords
from flipbound.runs.results import Results
from flipbound.runs.verification import Verification


class BoundsResults(Results[Interval, Dataset]):
    """An `Interval` for each target, in their order; and `fewest_errors`, the one without a target."""

    run: BoundsRun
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
        finished = {position for entry in entries if entry.complete for position in entry.targets}
        proved: dict[int | None, int] = defaultdict(int)  # by the target's position; under None, for all targets
        for entry in entries:
            for target, bound in entry.bounds.items():
                proved[target] = max(proved[target], bound)

        def interval(id: Any, desired: Any, lower: int, witness: Witness, complete: bool) -> Interval:
            status = status_of(lower, witness.errors, complete)
            return Interval(id, desired, lower, witness.errors, status, witness.hyperplane, run)

        def of_target(i: int, witness: Witness) -> Interval:
            desired = data.classes[int(data.desired[i] > 0)]
            return interval(data.target_ids[i], desired, max(proved[None], proved[i]), witness, i in finished)

        best = min([*witnesses, *constant_witnesses(run.problem)], key=lambda witness: witness.errors)
        self.fewest_errors = interval(None, None, proved[None], best, run.is_complete("shared"))
        self._witnesses = best_witnesses(run.problem, run.targets, witnesses)
        self._items = tuple(starmap(of_target, enumerate(self._witnesses)))

    def _uses(self, count: int) -> np.ndarray:
        return commonest_errors(self.run.problem, self._witnesses, count)

    def __repr__(self) -> str:
        return summary(self.dataset, self.fewest_errors, self._items)

    def explain(self, id: Any) -> str:
        return explanation(self.dataset, self.fewest_errors, self.find(id))

    def _report_words(self, values: bool) -> ReportWords[Interval]:
        return report_words(self.dataset, self.fewest_errors, self._items, by_algorithm_1=bool(self.run.method))

    def rows(self) -> list[tuple[Any, ...]]:
        fewest = self.fewest_errors
        return [(i.id, i.desired, i.lower, i.upper, i.exact, i.status, fewest.lower, fewest.upper) for i in self]

    def verification(self) -> Verification:
        entries = self.run.ledger.values()
        hyperplanes, proofs = sum(len(e.witnesses) for e in entries), sum(len(e.bounds) for e in entries)
        words = (
            f"Verified: every number for {counted(len(self), 'target')} follows from the evidence "
            f"(planes recounted: {hyperplanes:,}; proofs checked: {proofs:,})."
        )
        return Verification(len(self), hyperplanes, proofs, 0, words)
