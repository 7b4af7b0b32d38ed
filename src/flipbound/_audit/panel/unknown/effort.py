"""Budgets of work against an unknown learner. They count fits and cells, never seconds, so runs repeat exactly."""

from dataclasses import dataclass

from flipbound.utils.matrices import Matrix
from flipbound.utils.storage import by_content


@dataclass(frozen=True)
class PanelEffort:
    least_repeats: int
    most_repeats: int
    cells: float  # of the training rows, times the repeats
    exchanges: int  # warm Newton fits of the stand-in, for one margin
    least_saving: float  # a smaller margin is tried only if it should save this share of the set

    def repeats(self, X: Matrix) -> int:
        """The seeds for each loss, and the smaller margins that are tried once a set works. Large rows get fewer."""
        return min(max(int(self.cells // by_content(X).size), self.least_repeats), self.most_repeats)


PANEL_EFFORTS = {
    "quick": PanelEffort(1, 1, 0, 4, 0.3),
    "default": PanelEffort(1, 3, 3e6, 6, 0.06),
    "thorough": PanelEffort(3, 6, 3e7, 16, 0.03),
}
