"""Budgets of work for an audit. They count fits and cells, never seconds, so runs repeat exactly."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AuditEffort:
    exchanges: int  # warm Newton fits for one target
    set_cells: float  # rows x columns x sets, for sets that are fitted side by side
    set_numbers: int  # columns x sets: the size of the evidence for one exhausted budget
    gram_cells: float  # products of rows, for one round of boxes
    narrowing_rows: int  # up to here each row's box is bounded as a target is
    rivals: int  # fresh fits of smaller sets that tip the exact minimiser, where the first did not tip the solver
    rankings: int  # tried on a model that proofs do not cover
    detours: int  # rows that one search may leave out because a fit raised on them
    point_numbers: float  # points x (columns + 50), in one shell of an energy lemma; the 50 is the work on each row
    tilts: int  # tried for one target
    random_fits_each: int  # for the yardstick, for each target of a model that is cheap to fit
    random_fits: int  # and at most in all


EFFORTS = {
    "quick": AuditEffort(6, 1e6, 1000, 1e7, 300, 1, 2, 8, 5e4, 2, 1, 20),
    "default": AuditEffort(16, 6e6, 6000, 5e7, 2000, 8, 4, 24, 1e6, 5, 4, 100),
    "thorough": AuditEffort(40, 3e8, 100_000, 4e8, 5000, 24, 8, 100, 8e6, 16, 16, 400),
}
