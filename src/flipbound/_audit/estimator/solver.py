"""When each of scikit-learn's solvers stops, as its source says. The checker turns that into a tolerance."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.linear_model import RidgeClassifier

from flipbound._audit.estimator.allowed import NotAllowed
from flipbound._audit.estimator.unwrap import CutOff
from flipbound.evidence.audit.stopping import StoppingRule

TESTS = {
    "lbfgs": "largest entry",
    "newton-cg": "largest entry",
    "newton-cholesky": "largest entry",
    "liblinear": "relative gradient",
    "cholesky": "cholesky",
    "svd": "svd",
    "sparse_cg": "relative residual",
}
DIRECT = ("cholesky", "svd")
STALLS = {"lbfgs": 64 * float(np.finfo(np.float64).eps), "liblinear": 1e-12}  # SciPy's ftol, and TRON's limit
PROBABILITY_ROUNDOFFS = 16  # in a sigmoid, its complement, and the threshold's conversion


def stopping_rule(head: Any, rows_type: np.dtype, cut_off: CutOff | None, positive: int) -> StoppingRule:
    """Of a fitted classifier on the allow-list. Raises NotAllowed if the rule says nothing of where it stops."""
    is_ridge = isinstance(head, RidgeClassifier)
    solver = head.solver_ if is_ridge else head.solver
    if solver not in TESTS or getattr(head, "dual", False):
        name = f"the solver {solver}" if solver not in TESTS else "liblinear with dual=True"
        cure = "dual=False" if solver in TESTS else "solver='auto'" if is_ridge else "solver='newton-cg'"
        raise NotAllowed(f"{name} does not stop on its gradient, so a fit may end anywhere; {cure} does")
    # Ridge centres the rows in their own type, even where it solves in a wider one.
    types = [head.coef_.dtype, *([rows_type] if is_ridge and rows_type.kind == "f" else [])]
    epsilon = max(float(np.finfo(dtype).eps) for dtype in types)
    # In single precision, any descent ends once rounding hides its progress.
    stall = 0.0 if is_ridge else max(STALLS.get(solver, 0.0), epsilon if head.coef_.dtype == np.float32 else 0.0)
    tol = 0.0 if solver in DIRECT else float(head.tol)
    return StoppingRule(
        solver, TESTS[solver], tol, stall, epsilon / 2, _threshold_error(cut_off, positive, epsilon / 2)
    )


def _threshold_error(cut_off: CutOff | None, positive: int, roundoff: float) -> float:
    """How far rounding can move the score at which the decision changes."""
    if cut_off is None:
        return 0.0
    threshold = float(cut_off.threshold)
    if cut_off.method != "predict_proba":
        return 2 * roundoff * abs(threshold)
    # The sigmoid is accurate relative to its size. The earlier class gets 1 minus that, which is not.
    error = PROBABILITY_ROUNDOFFS * roundoff * (threshold + 1e-30 if positive else 1)
    if not error < threshold < 1 - error:
        raise NotAllowed(
            "the cut-off is so near 0 or 1 that the model's probabilities round past it; float64 features, or a "
            "cut-off on decision_function, would avoid that"
        )
    return float(np.abs(logit([threshold - error, threshold + error]) - logit(threshold)).max())


def cure(rule: StoppingRule) -> str:
    """Why a bound for this solver is under the exact minimiser's, and what would raise it."""
    causes, cures = [], []
    if rule.solver not in DIRECT:
        causes.append(f"at tol={rule.tol:g}")
        newton = rule.solver in ("lbfgs", "liblinear")
        cures.append("solver='newton-cg' with a small tol such as 1e-10" if newton else "a smaller tol")
    if rule.roundoff > np.finfo(np.float64).eps:
        causes.append("in single precision")
        cures.append("float64 features")
    cures = [" and ".join(cures)] if cures else []
    cause = " ".join(causes) or "through rounding"
    return (
        f"{rule.solver} may end short of the exact minimiser {cause}; "
        f"{', or '.join([*cures, 'standardised features'])} would bring lower nearer to lower_converged"
    )
