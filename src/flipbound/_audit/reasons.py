"""Why a lower bound is not higher, and what would raise it. Each is a clause, as `Decision.reason` gives it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED

if TYPE_CHECKING:
    from flipbound._audit.study import Study

ILL_CONDITIONED = (
    "the objective is too ill-conditioned for a proof; standardised features or a stronger penalty would allow one"
)
NEAR_THRESHOLD = (
    "one flip takes the exact minimiser's score to the cut-off or past it, so no proof can give more; only a model "
    "that decides this target more firmly would"
)
WEAK_PENALTY = (
    "with this penalty, one flip can move some rows' scores too far for the proof to follow; a stronger penalty "
    "(a smaller C), fewer features or more effort would raise the bound"
)
CUT_SHORT = "the time ran out before a proof was found; resuming the run would raise the bound"
NOT_REPRODUCED = "a clean refit does not give the fitted model's decision"
FORMAT_1 = (
    "this folder has format 1, whose bounds are proved of the exact minimiser, with only a measured margin for the "
    "solver; auditing again proves them of the solver"
)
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


def no_certificate(study: Study) -> str:
    """For a target that seems to need two flips or more."""
    return WEAK_PENALTY if study.problem.constant_metric is None else NEAR_THRESHOLD
