"""The fewest sources whose rows tip an objective's exact minimiser.

For a given number of sources, take those whose helpful rows have the most influence, change all of those rows, and fit.
The fit shows which rows help there, so choose again. Bisect on the number. See "Finding flips" in
docs/reference/methods.md.
"""

from dataclasses import dataclass

import numpy as np

from flipbound._audit.attack.exchange import Candidate, Exchange
from flipbound._audit.attack.prefix import TRIES, shortest


@dataclass(frozen=True, eq=False)
class SourceExchange(Exchange):
    def search(self) -> Candidate:
        threat, clean = self.study.threat, self.best_of([np.arange(0)], self.study.exact.hyperplane)
        first_order = int(np.searchsorted(threat.worst_sums(clean.influences), -clean.lead))

        def tipping(k: int) -> Candidate | None:
            return best if (best := self._best_with(k, clean)).tips else None

        sizes, stride = range(1, threat.size + 1), 1 + first_order // 10
        return shortest(tipping, sizes, first_order, stride, TRIES, self.study.deadline) or clean

    def _best_with(self, k: int, clean: Candidate) -> Candidate:
        best, influences, rows = clean, clean.influences, clean.rows
        for _ in range(self.study.effort.exchanges // 2):
            rows, last = np.sort(self.study.threat.worst_set(influences, k)), rows
            if np.array_equal(rows, last) or self.study.deadline.passed:
                break
            trial = self.best_of([rows], best.hyperplane)
            best = max(best, trial, key=lambda candidate: candidate.lead)
            if best.lead > -0.05 * clean.lead:  # far enough past the threshold for the user's solver
                break
            influences = (influences + trial.influences) / 2  # the mean damps the swings between rankings
        return best
