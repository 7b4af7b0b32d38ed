"""When each of scikit-learn's solvers stops, as its source says. The checker turns that into a tolerance."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import LinearSVC

from flipbound._audit.estimator.allowed import NotAllowed
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.estimator.statsmodels import NEWTON_METHODS, StatsmodelsLogit
from flipbound._audit.estimator.unwrap import CutOff
from flipbound.evidence.audit.objective import Form
from flipbound.evidence.audit.stopping import StoppingRule
from flipbound.evidence.audit.threats import Threat

TESTS = {
    "lbfgs": "largest entry",
    "newton-cg": "largest entry",
    "newton-cholesky": "largest entry",
    **dict.fromkeys(NEWTON_METHODS, "largest entry"),
    "liblinear": "relative gradient",
    "cholesky": "cholesky",
    "svd": "svd",
    "sparse_cg": "relative residual",
}
DIRECT = ("cholesky", "svd")
STALLS = {"lbfgs": 64 * float(np.finfo(np.float64).eps), "liblinear": 1e-12}  # SciPy's ftol, and TRON's limit
LONGEST = 100  # without a penalty, fits are covered up to this many times the clean one's length
PROBABILITY_ROUNDOFFS = 16  # in a sigmoid, its complement, and the threshold's conversion


def stopping_rule(fit: FittedModel, form: Form, features: ClassifierInput, threat: Threat) -> StoppingRule:
    """Of a fitted classifier on the allow-list. Raises NotAllowed if the rule says nothing of where it stops."""
    head, is_ridge, rows_type = fit.head, form.loss == "ridge", features.dtype
    solver = _solver(head, form, len(fit.refitter.examples.y))
    # Ridge centres the rows in their own type, even where it solves in a wider one.
    types = [head.coef_.dtype, *([rows_type] if is_ridge and rows_type.kind == "f" else [])]
    epsilon = max(float(np.finfo(dtype).eps) for dtype in types)
    # In single precision, any descent ends once rounding hides its progress.
    stall = 0.0 if is_ridge else max(STALLS.get(solver, 0.0), epsilon if head.coef_.dtype == np.float32 else 0.0)
    tol = 0.0 if solver in DIRECT else float(head.tol)
    exact_near_zero = fit.refitter.positive == 1
    if isinstance(head, StatsmodelsLogit):
        tol, stall, exact_near_zero = head.gradient_tol_, head.stall_, False
    longest = None
    if not form.penalty:
        longest = LONGEST * (1 + float(np.linalg.norm(fit.hyperplanes(head.coef_.shape[-1] + 1), axis=1).max()))
    threshold_error = _threshold_error(fit.refitter.cut_off, exact_near_zero, epsilon / 2)
    return StoppingRule(solver, TESTS[solver], tol, stall, epsilon / 2, threshold_error, longest)


def _solver(head: Any, form: Form, n_rows: int) -> str:
    if form.l1_penalty:
        raise NotAllowed(
            "no solver for an L1 penalty stops on its whole gradient, so a fit may end anywhere; "
            "an L2 penalty would avoid that"
        )
    if isinstance(head, StatsmodelsLogit) and head.solver not in NEWTON_METHODS:  # its lbfgs is not scikit-learn's
        raise NotAllowed(f"the stopping rule of statsmodels' {head.solver} is not covered; method='newton' is")
    if isinstance(head, LinearSVC):
        solver, dual = "liblinear", n_rows < head.n_features_in_ if head.dual == "auto" else head.dual
    else:
        solver, dual = head.solver_ if isinstance(head, RidgeClassifier) else head.solver, getattr(head, "dual", False)
    if dual:
        raise NotAllowed(
            "liblinear's dual solver does not stop on its gradient, so a fit may end anywhere; dual=False does"
        )
    if solver not in TESTS:
        cure = "solver='auto'" if form.loss == "ridge" else "solver='newton-cholesky'"
        raise NotAllowed(f"the solver {solver} does not stop on its gradient, so a fit may end anywhere; {cure} does")
    return str(solver)


def _threshold_error(cut_off: CutOff | None, exact_near_zero: bool, roundoff: float) -> float:
    """How far rounding can move the score at which the decision changes."""
    if cut_off is None:
        return 0.0
    threshold = float(cut_off.threshold)
    if cut_off.method != "predict_proba":
        return 2 * roundoff * abs(threshold)
    # The sigmoid is accurate relative to its size. The earlier class gets 1 minus that, which is not.
    error = PROBABILITY_ROUNDOFFS * roundoff * (threshold + 1e-30 if exact_near_zero else 1)
    if not error < threshold < 1 - error:
        raise NotAllowed(
            "the cut-off is so near 0 or 1 that the model's probabilities round past it; float64 features, or a "
            "cut-off on decision_function, would avoid that"
        )
    return float(np.abs(logit([threshold - error, threshold + error]) - logit(threshold)).max())


def cure(rule: StoppingRule, form: Form) -> str:
    """Why a bound for this solver is under the exact minimiser's, and what would raise it."""
    causes, cures = [], []
    if rule.solver not in DIRECT:
        causes.append("at its tol" if rule.solver in NEWTON_METHODS else f"at tol={rule.tol:g}")
        stalls = rule.solver in STALLS and form.loss == "logistic"
        cures.append("solver='newton-cholesky' with tol=1e-10" if stalls else "a smaller tol")
    if rule.roundoff > np.finfo(np.float64).eps:
        causes.append("in single precision")
        cures.append("float64 features")
    return (
        f"{rule.solver} may end short of the exact minimiser {' '.join(causes) or 'through rounding'}; "
        f"{' and '.join(cures) or 'standardised features'} would bring lower nearer to lower_converged"
    )
