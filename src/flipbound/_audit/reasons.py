"""Why a lower bound is not higher, and what would raise it. Each is a clause, as `Decision.reason` gives it."""

from dataclasses import dataclass

from flipbound.evidence.audit.families import ConvexProblem
from flipbound.evidence.audit.findings import STOPPED_SHORT, UNCONVERGED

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
    """No proof covers this many changes, for a reason that lies in the steps before the model."""

    changes: int
    reason: str


def too_free(problem: ConvexProblem) -> str:
    """Explain why a target that is far from the cut-off still has no certificate."""
    return WEAK_PENALTY if problem.objective.penalty.any() or problem.objective.l1_penalty.any() else NO_PENALTY
