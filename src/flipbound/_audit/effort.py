"""Budgets of work for an audit. They count fits and cells, never seconds, so runs repeat exactly."""

from dataclasses import dataclass

from flipbound.utils.matrices import Matrix
from flipbound.utils.storage import by_content


@dataclass(frozen=True)
class PanelEffort:
    """The work against an unknown learner."""

    least_repeats: int
    most_repeats: int
    cells: float  # of the training rows, times the repeats
    exchanges: int  # warm Newton fits of the stand-in, for one margin
    least_saving: float  # a smaller margin is tried only if it should save this share of the set

    def repeats(self, X: Matrix) -> int:
        """Count the seeds for each loss, and the smaller margins to try once a set works. Large rows get fewer."""
        return min(max(int(self.cells // by_content(X).size), self.least_repeats), self.most_repeats)


@dataclass(frozen=True)
class AuditEffort:
    exchanges: int  # warm Newton fits for one target
    set_cells: float  # rows x columns x sets, for sets that are fitted side by side
    set_numbers: int  # columns x sets: the size of the evidence for one exhausted budget
    gram_cells: float  # products of rows, for one round of boxes
    narrowing_rows: int  # rows x tolerances: up to about here each row's box is bounded as a target is
    rivals: int  # fresh fits of smaller sets that tip the exact minimiser, where the first did not tip the solver
    rankings: int  # tried on a model that proofs do not cover
    detours: int  # rows that one search may leave out because a fit raised on them
    point_numbers: float  # points x (columns + 50), in one shell of an energy lemma; the 50 is the work on each row
    level_ratio: float  # between neighbouring levels of an energy lemma
    true_energy: bool  # whether a softmax's shells use it; its divergence is cheaper
    climbs: int  # searches for the prices of a band of energies, for one target
    wald_cells: float  # for going through every set of some size, for one coefficient's significance
    random_fits_each: int  # for the yardstick, for each target of a model that is cheap to fit
    random_fits: int  # and at most in all
    panel: PanelEffort


EFFORTS = {
    "quick": AuditEffort(
        6, 1e6, 1000, 1e7, 600, 1, 2, 8, 5e4, 1.12, False, 3, 3e7, 1, 20, PanelEffort(1, 1, 0, 4, 0.3)
    ),
    "default": AuditEffort(
        16, 6e6, 6000, 5e7, 1000, 8, 4, 24, 1e6, 1.12, False, 8, 3e8, 4, 100, PanelEffort(1, 3, 3e6, 6, 0.06)
    ),
    "thorough": AuditEffort(
        40, 3e8, 100_000, 4e8, 10_000, 24, 8, 100, 8e6, 1.04, True, 40, 6e9, 16, 400, PanelEffort(3, 6, 3e7, 16, 0.03)
    ),
}
