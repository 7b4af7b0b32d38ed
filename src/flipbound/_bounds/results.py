"""What a user gets back: an interval for each target, drawn from checked evidence."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import starmap
from typing import Any, ClassVar

import numpy as np

from flipbound._bounds.interval import Interval, status_of
from flipbound._bounds.run import BoundsRun
from flipbound._bounds.words import explanation, report_words, summary
from flipbound.data.dataset import Dataset
from flipbound.errors import counted
from flipbound.evidence.bounds.bundle import Witness
from flipbound.evidence.bounds.pooling import best_witnesses, constant_witnesses
from flipbound.evidence.bounds.problem import Problem
from flipbound.evidence.bounds.witness import sides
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


AT_ONCE = 64  # hyperplanes in one block, and the fewest rows that are counted in full to set the bar


def commonest_errors(problem: Problem, witnesses: Sequence[Witness], count: int) -> np.ndarray:
    """Count the witnesses that get each row wrong, without scoring every row against every one.

    A row that cannot be among the ``count`` commonest gets 0.
    """
    distinct = {id(witness): witness.hyperplane for witness in witnesses}  # many targets share one
    ranked = Counter(map(id, witnesses)).most_common()
    hyperplanes, weights = np.array([distinct[key] for key, _ in ranked]), np.array([n for _, n in ranked])

    def errors(rows: np.ndarray, block: slice) -> np.ndarray:
        return (sides(problem, problem.X[rows], hyperplanes[block]) != problem.y[rows, None]) @ weights[block]

    uses, rows, bar = np.zeros(len(problem.y), np.int64), np.arange(len(problem.y)), 0
    for start in range(0, len(weights), AT_ONCE):
        uses[rows] += errors(rows, slice(start, start + AT_ONCE))
        if start == 0 and 0 < count <= len(rows):
            likely = np.argsort(-uses, kind="stable")[: max(count, AT_ONCE)]
            bar = np.sort(errors(likely, slice(None)))[-count]
        can_reach = uses[rows] + weights[start + AT_ONCE :].sum() >= bar
        uses[rows[~can_reach]], rows = 0, rows[can_reach]
    return uses
