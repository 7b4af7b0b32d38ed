"""Why a lower bound is not higher, and what would raise it. Each is a clause, as `Decision.reason` gives it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from flipbound.errors import counted
from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED
from flipbound.utils.matrices import Matrix, blocks, column_squares, dense

LARGE_SOFTMAX = (
    "a softmax is proved for up to 2,500 coefficients, and 50 million rows times coefficients; fewer features, or "
    "OneVsRestClassifier around it, would get a proof"
)
ILL_CONDITIONED = (
    "the objective is too ill-conditioned for a proof; standardised features, "
    "a stronger penalty or dropping collinear columns would allow one"
)
NEAR_THRESHOLD = (
    "one change takes the exact minimiser to the cut-off or past it, so no proof can give more; only a model "
    "that is further from it would"
)
WEAK_PENALTY = (
    "with this penalty, one change can move some rows' scores too far for the proof to follow; a stronger penalty "
    "(a smaller C), fewer features or more effort would raise the bound"
)
FREEZE = "freeze=True (--freeze) would get a proof, about training only the last model again"
RARE_VALUES = f"one change can take away most of a scaled column's variance; unscaled one-hot columns or {FREEZE}"
NO_PENALTY = (
    "without a penalty, collinear columns or nearly separated rows leave the fit too free for the proof to follow; "
    "drop='first' in a one-hot encoder, merging rare levels or a penalty would raise the bound"
)
CUT_SHORT = "the time ran out before a proof was found; resuming the run would raise the bound"
NOT_REPRODUCED = "a clean refit does not give the fitted model's decision"
FORMAT_1 = (
    "this folder has format 1, whose bounds are proved of the exact minimiser, with only a measured margin for the "
    "solver; auditing again proves them of the solver"
)
WIDE = "the proof must allow for "  # how every reason for a wide interval begins
LOOSE_ROWS = (
    f"{WIDE}rows whose scores little holds in place, as with nearly separated classes or few rows for each feature; a "
    "stronger penalty or fewer features would raise the bound"
)
EXTREME, RARE = 4.0, 0.01  # standard deviations from the mean; and the share of the rows that have a level
LEAST_BLAME, LEAST_EXCESS = 0.08, 2.0  # a cause's share of the supply; and that over its share of the rows
MOST_NAMED = 3
MISSES = {
    UNCONVERGED: (
        "the solver used up its iterations in some fits, so they may end anywhere; standardised features or a larger "
        "max_iter would let them converge"
    ),
    STOPPED_SHORT: (
        "the solver ended some fits well short of its own stopping rule; standardised float64 features, or a Newton "
        "solver for logistic regression, would let them converge"
    ),
}


@dataclass(frozen=True)
class Ceiling:
    """No proof covers this many changes, because a refit would then have other features."""

    changes: int
    reason: str


def too_free(problem: ConvexProblem) -> str:
    """Explain why a target that is far from the cut-off still has no certificate."""
    return WEAK_PENALTY if problem.objective.penalty.any() or problem.objective.l1_penalty.any() else NO_PENALTY


def is_wide(lower: int, upper: int | None) -> bool:
    return upper is not None and 3 * lower < upper


def apart(reason: str) -> tuple[str, str]:
    """Split a reason into what it says of the solver or the steps, and what it says of a wide interval."""
    first, mark, rest = reason.partition(WIDE)
    return first.removesuffix("; also, "), mark + rest


def together(reason: str, of_width: str) -> str:
    return "; also, ".join(part for part in (reason, of_width) if part)


@dataclass(frozen=True, eq=False)
class Oddities:
    """The training rows' extreme numbers and rare levels. Few other rows hold their scores in place.

    Only columns are ever named, since a level or a word is the value of a cell.
    """

    cells: sparse.csc_array  # marks them: (rows, features of the user's columns)
    columns: np.ndarray  # each feature's
    is_level: np.ndarray

    @classmethod
    def of(cls, X: Matrix, positions: Mapping[str, Sequence[int]]) -> Oddities:
        features = np.array([j for own in positions.values() for j in own], int)
        columns, m = np.array([name for name, own in positions.items() for _ in own], object), X.shape[0]
        means, low, high = (dense(part).ravel()[features] for part in (X.mean(axis=0), X.min(axis=0), X.max(axis=0)))
        variances = column_squares(X, np.full(m, 1 / m))[features] - means**2
        is_level = variances > 0.999 * (high - means) * (means - low)  # only two values spread so widely
        limits = np.where(is_level, (1 - RARE) / RARE, EXTREME**2) * np.where(high > low, variances, np.inf)
        odd = (sparse.csr_array((dense(X[rows][:, features]) - means) ** 2 > limits) for rows in blocks(X))
        return cls(sparse.vstack(list(odd), "csc"), columns, is_level)

    def explain(self, supplies: np.ndarray) -> str:
        """Name the oddities of the rows that supply the most, if those have far more than their share."""
        shares, causes, cures = supplies / supplies.sum(), [], []

        def blame(features: np.ndarray) -> tuple[float, int]:
            rows = np.unique(self.cells[:, features].indices)
            share = shares[rows].sum()
            return share * (share >= max(LEAST_BLAME, LEAST_EXCESS * len(rows) / len(shares))), (shares[rows] > 0).sum()

        by_feature = shares @ self.cells
        numbers = np.flatnonzero(~self.is_level & (by_feature >= LEAST_BLAME))
        for feature in numbers[np.argsort(-by_feature[numbers], kind="stable")][:MOST_NAMED]:
            share, rows = blame(np.array([feature]))
            causes += [f"{counted(rows, 'row')} with extreme {self.columns[feature]}"] * bool(share)
        cures += ["clipping those values or taking their logarithms"] * bool(causes)
        if blame(np.flatnonzero(self.is_level))[0]:
            levels, of_columns = np.flatnonzero(self.is_level & (by_feature > 0)), Counter[str]()
            for feature in levels:
                of_columns[self.columns[feature]] += by_feature[feature]
            named = " and ".join(name for name, _ in of_columns.most_common(2))
            causes.append(f"{counted(len(levels), 'rare level')}{', mostly' * (len(of_columns) > 2)} of {named}")
            cures.append("merging rare levels, as min_frequency does in a one-hot encoder,")
        if not causes:
            return ""
        return f"{WIDE}{', and '.join(causes)}; {', and '.join(cures)} would raise the bound"
