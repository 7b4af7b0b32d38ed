"""When each of scikit-learn's solvers stops, as its source says. The checker turns that into a tolerance."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import logit, softmax
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.svm import LinearSVC

from flipbound._audit.estimator.allowed import NotAllowed
from flipbound._audit.estimator.features import ClassifierInput
from flipbound._audit.estimator.refit import FittedModel
from flipbound._audit.estimator.statsmodels import NEWTON_METHODS, StatsmodelsLogit
from flipbound._audit.estimator.unwrap import CutOff
from flipbound._audit.newton import inverse_hessian
from flipbound.evidence.audit.families import AuditProblem, ConvexProblem, Softmax
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Formulation, Objective
from flipbound.evidence.audit.questions import Question
from flipbound.evidence.audit.softmax import SoftmaxCertificate
from flipbound.evidence.audit.stopping import StoppingRule, at_heaviest
from flipbound.evidence.audit.threats import Threat
from flipbound.utils.matrices import column_squares

TESTS = {
    "lbfgs": "largest entry",
    "newton-cg": "largest entry",
    "newton-cholesky": "largest entry",
    **dict.fromkeys(NEWTON_METHODS, "largest entry"),
    "liblinear": "relative gradient",
    "cholesky": "cholesky",
    "svd": "svd",
    "eigen": "eigen",
    "sparse_cg": "relative residual",
}
DIRECT = ("cholesky", "svd", "eigen")
EPSILON = float(np.finfo(np.float64).eps)
# The gain at which a solver stalls, and its shortfall: SciPy's ftol, the least gain that newton-cg's line search
# trusts, and TRON's limit. TRON's shortfall is proved. The others are assumed; see "Real solvers" in the docs.
STALLS = {"lbfgs": (64 * EPSILON, 1000.0), "newton-cg": (16 * EPSILON, 1000.0), "liblinear": (1e-12, 9.0)}
SINGLE_SHORTFALL = 16.0  # in single precision, of a line search whose limit is then a whole epsilon
FLATTEST = 1e-3  # the share of the clean fit's curvature that the rows are assumed to keep, in any step of any fit
OVERSHOOT = 0.8  # a step of IRLS that leaves less than this share of the final curvature has gone too far
LEAST_SINGULAR = 1e-15  # ridge's svd drops singular values up to this
LONGEST = 100  # without a penalty, fits are covered up to this many times the clean one's length
PROBABILITY_ROUNDOFFS = 16  # in a sigmoid, its complement, and the threshold's conversion


def stopping_rule(fit: FittedModel, form: Formulation, features: ClassifierInput, threat: Threat) -> StoppingRule:
    """Read an allowed classifier's stopping rule. Raises NotAllowed if it says nothing of where the fit stops."""
    head, y, rows_type = fit.head, fit.refitter.examples.y, features.dtype
    solver = _solver(head, form, len(y))
    # Ridge centres the rows in their own type, even where it solves in a wider one.
    types = [head.coef_.dtype, *([rows_type] if form.loss == "ridge" and rows_type.kind == "f" else [])]
    epsilon = max(float(np.finfo(dtype).eps) for dtype in types)
    stall, shortfall = STALLS.get(solver, (0.0, 1.0))
    if solver in ("lbfgs", "newton-cg") and epsilon > EPSILON:  # rounding hides their progress sooner
        stall, shortfall = epsilon, SINGLE_SHORTFALL
    tol = 0.0 if solver in DIRECT else float(head.tol)
    exact_near_zero = fit.refitter.positive == 1
    if isinstance(head, StatsmodelsLogit):
        tol, stall, exact_near_zero = head.gradient_tol_, head.stall_, False
    longest = None
    if not form.penalty:
        longest = LONGEST * (1 + float(np.linalg.norm(fit.hyperplanes(head.coef_.shape[-1] + 1), axis=1).max()))
    threshold_error = _threshold_error(fit.refitter.cut_off, exact_near_zero, epsilon / 2)
    no_targets = Question(features.targets[:0], y[:0], y[:0])
    problem = ConvexProblem.of(AuditProblem(no_targets, threat, features.X, y, features.weights), form)
    with np.errstate(all="ignore"):
        if solver == "sparse_cg":
            _require_enough_steps(at_heaviest(problem.objective, threat), head)
        elif solver not in (*DIRECT, "newton"):  # statsmodels' newton has no exit but its rule and a warning
            _require_conditioning(problem, fit.hyperplanes(len(problem.objective.penalty)), solver, epsilon)
        if solver == "IRLS":
            _require_no_overshoot(problem.objective, head.path_)
    least_singular = LEAST_SINGULAR if solver in DIRECT else 0.0
    limits = tol, stall, epsilon / 2, threshold_error, longest, shortfall, least_singular
    return StoppingRule(solver, TESTS[solver], *limits)


def _require_conditioning(problem: ConvexProblem, hyperplanes: np.ndarray, solver: str, epsilon: float) -> None:
    """Require the Hessian's condition number in the 1-norm to stay under 1/epsilon.

    There newton-cholesky hands over to lbfgs, and rounding in the scores defeats any test of the loss.
    """
    heavy = at_heaviest(problem.objective, problem.threat)
    n_copies = problem.n_classes if isinstance(problem, Softmax) else 1
    # An entry of a definite matrix is at most the root of two on its diagonal. That bounds both norms.
    roots = np.sqrt(column_squares(heavy.X, heavy.weights) * heavy.loss.greatest_curvature + heavy.penalty)
    norm = n_copies * roots.max() * roots.sum()
    if solver == "newton-cg":  # it takes no step along a mean curvature under 16 epsilon, whatever the others are
        norm = max(norm, 16 * heavy.weights.sum())
    if isinstance(problem, Softmax):
        bounds = [_softmax_inverse_roots(problem, hyperplanes)] if SoftmaxCertificate.accepts(problem) else []
    else:
        bounds = [_inverse_roots(part.objective, theta) for part, theta in zip(problem.parts, hyperplanes, strict=True)]
    if not all(any(epsilon * norm * inverse.max() * inverse.sum() < 1 for inverse in each) for each in bounds):
        raise NotAllowed(
            f"the columns are so large, uneven or collinear that {solver} may give up early with no "
            f"ConvergenceWarning; standardised {'float64 ' * (epsilon > EPSILON)}features"
            f"{'' if solver == 'IRLS' else ' or a stronger penalty'} would avoid that"
        )


def _inverse_roots(objective: Objective, hyperplane: np.ndarray) -> Iterator[np.ndarray]:
    """Yield bounds on the roots of the inverse Hessian's diagonal: a quick one, and then a tight one."""
    curvature = FLATTEST * objective.curvature(objective.X @ hyperplane)
    for kind in (Metric.diagonal, Metric.best):
        if (metric := kind(objective, curvature)) is not None:
            yield metric.lengths


def _softmax_inverse_roots(problem: ConvexProblem, hyperplanes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the bounds of `_inverse_roots` for all classes of a softmax together."""
    flat = replace(problem.objective, sample_weights=FLATTEST * problem.weights)
    with suppress(ValueError):  # the Hessian is singular or not finite
        yield np.sqrt(np.diag(inverse_hessian(flat, softmax(hyperplanes @ flat.X.T, axis=0))))


def _require_no_overshoot(objective: Objective, path: list[np.ndarray]) -> None:
    """Refuse a path that steps into flat ground. IRLS has no line search, and may cycle or diverge unannounced."""
    *earlier, final = (objective.hessian(objective.curvature(objective.X @ params)) for params in path)
    try:
        for hessian in earlier:
            np.linalg.cholesky(hessian - OVERSHOOT * final)
    except np.linalg.LinAlgError:
        raise NotAllowed(
            "IRLS overshoots on these rows, as it does with far outliers, and may then diverge with no warning; "
            "Logit, or fit(method='newton'), would warn and so get a proof"
        ) from None


def _require_enough_steps(heavy: Objective, head: RidgeClassifier) -> None:
    """Require half of sparse_cg's steps to be enough, since it gives no warning when it runs out."""
    X, roots, alpha, d = heavy.X, np.sqrt(heavy.weights), heavy.penalty[0], head.n_features_in_
    size, tol = min(len(roots), d), float(head.tol)
    steps = (head.max_iter if head.max_iter and size == d else 10 * size) // 2  # a wide system ignores max_iter
    # Chebyshev's bound, from a condition number that neither a flip nor a removal can exceed.
    root_condition = np.sqrt(1 + column_squares(X, heavy.weights)[:d].sum() / alpha)
    if root_condition / 2 * np.log(2 * root_condition / tol) < steps:
        return
    # Without rounding, `size` steps are enough. How many more it takes is tried on a random right side, which is
    # spread over all eigenvectors. The intercept's column is left at 0, and its part is done by centring.
    X = csr_array(X)  # one-hot rows may be held dense, which makes a thousand products slow
    unit = roots / np.linalg.norm(roots) * heavy.has_intercept

    def forth(w: np.ndarray) -> np.ndarray:
        scores = roots * (X @ np.append(w, [0.0] * heavy.has_intercept))
        return scores - unit * (unit @ scores)

    rows = LinearOperator((len(roots), d), forth, lambda c: (roots * (c - unit * (unit @ c)) @ X)[:d], dtype=float)
    gram, dtype = rows.T @ rows if size == d else rows @ rows.T, head.coef_.dtype
    system = LinearOperator(gram.shape, lambda v: (gram @ v + alpha * v).astype(dtype), dtype=dtype)
    right_side = np.random.default_rng(0).normal(size=size).astype(dtype)
    if steps < 1 or cg(system, right_side, rtol=tol, maxiter=steps)[1]:
        raise NotAllowed(
            "sparse_cg may run out of iterations on these columns, and gives no warning of that; dense rows with "
            "solver='cholesky', scaled features or a larger max_iter would avoid it"
        )


def _solver(head: Any, form: Formulation, n_rows: int) -> str:
    if form.l1_penalty:
        raise NotAllowed(
            "no solver for an L1 penalty stops on its whole gradient, so a fit may end anywhere; "
            "an L2 penalty would avoid that"
        )
    if isinstance(head, StatsmodelsLogit) and head.solver not in NEWTON_METHODS:  # its lbfgs is not scikit-learn's
        raise NotAllowed(f"the stopping rule of statsmodels' {head.solver} is not covered; method='newton' is")
    if isinstance(head, LinearSVC):
        solver, dual = "liblinear", n_rows < head.n_features_in_ if head.dual == "auto" else head.dual
    elif isinstance(head, RidgeClassifier):  # an svd that was not asked for is cholesky's fallback in this one fit
        solver, dual = "cholesky" if head.solver_ == "svd" != head.solver else head.solver_, False
    elif isinstance(head, RidgeClassifierCV):
        solver, dual = "eigen", False
    else:
        solver, dual = head.solver, getattr(head, "dual", False)
    if dual:
        raise NotAllowed(
            "liblinear's dual solver does not stop on its gradient, so a fit may end anywhere; dual=False does"
        )
    if solver not in TESTS:
        cure = "solver='auto'" if form.loss == "ridge" else "solver='newton-cholesky'"
        raise NotAllowed(f"the solver {solver} does not stop on its gradient, so a fit may end anywhere; {cure} does")
    return str(solver)


def _threshold_error(cut_off: CutOff | None, exact_near_zero: bool, roundoff: float) -> float:
    """Bound how far rounding can move the score at which the decision changes."""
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


def cure(rule: StoppingRule, form: Formulation) -> str:
    """Say why a bound for this solver is under the exact minimiser's, and what would raise it."""
    causes, cures = [], []
    if rule.solver not in DIRECT:
        causes.append("at its tol" if rule.solver in NEWTON_METHODS else f"at tol={rule.tol:g}")
        stalls = rule.solver in STALLS and form.loss == "logistic"
        other = "standardised features or a smaller tol" if rule.stall else "a smaller tol"
        cures.append("solver='newton-cholesky' with tol=1e-10" if stalls else other)
    if rule.roundoff > EPSILON:
        causes.append("in single precision")
        cures.append("float64 features")
    return (
        f"{rule.solver} may end short of the exact minimiser {' '.join(causes) or 'through rounding'}; "
        f"{' and '.join(cures) or 'standardised features'} would close the gap"
    )
