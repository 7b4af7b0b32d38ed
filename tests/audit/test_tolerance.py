"""A real or emulated solver ends within its tolerance, in exact arithmetic. Each case needs the allowances it names."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pytest
from flint import arb
from precise import at_most, length, precise
from scipy import linalg
from sklearn.linear_model import LogisticRegression, RidgeClassifier, RidgeClassifierCV
from sklearn.svm import LinearSVC
from truth import convex_problem, standardised

from flipbound.evidence.audit.families import AuditProblem
from flipbound.evidence.audit.objective import Formulation
from flipbound.evidence.audit.questions import Halfspace
from flipbound.evidence.audit.rescaling import Rescaling
from flipbound.evidence.audit.stopping import Sizes, StoppingRule, _drifting
from flipbound.evidence.audit.threats import THREATS

pytestmark = pytest.mark.filterwarnings("ignore")

HALF, SINGLE, DOUBLE = 2.0**-11, 2.0**-24, 2.0**-53  # unit roundoffs
exact = np.vectorize(lambda value: Fraction(float(value)), [object])


def stopping(text, without=""):
    return pytest.mark.allowance("audit/stopping.py", text, without)


def tolerance(text, without=""):
    return pytest.mark.allowance("audit/tolerance.py", text, without)


def problem_of(loss, X, y, test, *, penalty=1.0, intercept=None, threat="flip", rows=(), weights=None, form=(), **rule):
    """Only ``rows`` may be changed. The rule has no limit but those that are given."""
    X, y = np.array(X, float).reshape(len(y), -1), np.array(y, int)
    limits = {"tol": 0.0, "stall": 0.0, "roundoff": DOUBLE, "threshold_error": 0.0} | rule
    changes = THREATS[threat](np.isin(np.arange(len(y)), rows))
    weights = np.ones(len(y)) if weights is None else np.array(weights, float)
    form = Formulation(loss, penalty, intercept, 0.0, **dict(form))
    return convex_problem(form, StoppingRule("", test, **limits), changes, X, y, weights, X, y)


def sigmoid(score):
    mantissa, exponent = (1 / (1 + (-arb(score.numerator) / score.denominator).exp())).mid().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


SLOPES = {
    "ridge": lambda y, score: score - y,
    "squared_hinge": lambda y, score: -2 * y * max(0, 1 - y * score),
    "logistic": lambda y, score: -y * sigmoid(-y * score),
}


@dataclass
class Changed:
    """The training set once every editable row is changed."""

    problem: AuditProblem

    def __post_init__(self):
        objective, threat = self.problem.objective, self.problem.threat
        self.y, self.weights, _ = (part[0] for part in threat.applied(objective, [np.flatnonzero(threat.editable)]))
        self.k, self.tolerance = threat.size, self.problem.tolerance(1)

    def fit(self, model, dtype=float, columns=slice(None)):
        problem = self.problem
        kept = ~problem.threat.editable | (problem.threat.name == "flip")
        model.set_params(fit_intercept=problem.objective.has_intercept)
        model.fit(problem.X[kept][:, columns].astype(dtype), self.y[kept], sample_weight=self.weights[kept])
        hyperplane = np.zeros(problem.X.shape[1] + 1)
        hyperplane[:-1][columns], hyperplane[-1:] = model.coef_, model.intercept_
        return hyperplane[: len(problem.objective.penalty)]

    def gradient(self, hyperplane):
        objective, theta = self.problem.objective, exact(hyperplane)
        X, slope = exact(objective.X), SLOPES[objective.loss.name]
        slopes = [slope(int(y), score) for y, score in zip(self.y, X @ theta, strict=True)]
        return exact(self.weights) * slopes @ X + exact(objective.penalty) * theta

    def assert_covers(self, hyperplane):
        """Along the axes, the rows' singular vectors and the gradient itself, unless so many changes are refused."""
        objective, gradient = self.problem.objective, self.gradient(hyperplane)
        X, hessian = objective.X, objective.hessian(self.weights)
        singular = np.linalg.svd(X[self.weights > 0])[2]
        directions = np.vstack([np.eye(len(gradient)), singular, gradient.astype(float)])
        allowed = self.tolerance.along(directions, self.k)
        if objective.loss.name == "ridge":  # coefficients may drift once they are solved for
            allowed += abs(directions @ hessian) @ self.tolerance.drift
        assert self.k > self.tolerance.most_changes or (abs(exact(directions) @ gradient) <= exact(allowed)).all()


def noisy(seed, m=30, d=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, d))
    return X, X[:, 0] + rng.logistic(size=m) > 0


def with_spectrum(m, d, *values):
    """Rows in single precision with these singular values, and alternating labels."""
    rng = np.random.default_rng(0)
    U, V = (np.linalg.qr(rng.normal(size=(n, len(values))))[0] for n in (m, d))
    return (U * values @ V.T).astype(np.float32), np.arange(m) % 2


def half_sum(terms):
    return np.cumsum(terms, axis=0, dtype=np.float16)[-1]


@stopping("box=box + side", "box=box")
@tolerance("np.abs(directions) @ self.box + ")
def test_lbfgs_ends_on_its_gradient():
    changed = Changed(problem_of("logistic", *noisy(0), "largest entry", rows=[0], tol=0.01))
    changed.assert_covers(changed.fit(LogisticRegression(tol=0.01)))


@stopping("radii=tolerance.radii + stall", "radii=tolerance.radii")
@tolerance(" + self.radii[k] * np.linalg.norm(directions * self.axes, axis=-1)")
@pytest.mark.parametrize(
    ("model", "test", "stall"),
    [
        (LogisticRegression(tol=0), "largest entry", 128 * DOUBLE),
        (LogisticRegression(tol=1e-30, solver="liblinear"), "relative gradient", 1e-12),
    ],
)
def test_a_descent_stalls(model, test, stall):
    changed = Changed(problem_of("logistic", *noisy(0), test, rows=[0], stall=stall, shortfall=9))
    changed.assert_covers(changed.fit(model))


@stopping("np.sqrt(rule.shortfall) * stall", "stall")
@pytest.mark.parametrize("seed", [108, 267, 382])
def test_lbfgs_stalls_on_a_step_that_is_not_down_the_gradient(seed):
    X, y = noisy(seed)
    rule = {"stall": 128 * DOUBLE, "shortfall": 1000}
    changed = Changed(problem_of("logistic", X + 100, y, "largest entry", intercept=0.0, **rule))
    changed.assert_covers(changed.fit(LogisticRegression(tol=0, max_iter=1000)))


@stopping("tolerance.score_rounding * sizes.rows + ", "0 * sizes.rows + ")
@stopping("box += sizes.sum_rounding * loss.greatest_slope", "box += 0 * loss.greatest_slope")
@stopping("box += sizes.sum_rounding * lengths", "pass")
@stopping("box += 4 * rule.roundoff * objective.penalty * sizes.coefficients", "pass")
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize(
    ("X", "penalty", "start"),
    [([[1001, 1001]] * 2, 1, [0.7, -0.7]), ([[1.1]] * 300, 300, [0]), ([[2**-13]] * 2, 1.1, [0.7])],
    ids=["scores cancel", "a long sum", "the penalty alone"],
)
def test_a_gradient_in_half_precision_meets_tol(loss, X, penalty, start):
    X, penalty = np.float16(X), np.float16(penalty)
    for step in range(6):
        theta = np.float16(np.add(start, step * np.eye(len(start))[0] / 2048))
        scores = half_sum((X * theta).T)
        slopes = -1 / (1 + np.exp(scores)) if loss == "logistic" else -2 * np.maximum(1 - scores, 0)
        tol = float(abs(half_sum(slopes[:, None] * X) + penalty * theta).max()) / len(X)
        problem = problem_of(loss, X, [1] * len(X), "largest entry", penalty=float(penalty), tol=tol, roundoff=HALF)
        Changed(problem).assert_covers(theta)


@stopping("np.maximum(objective.weights, threat.changed_weights(objective))", "objective.weights.copy()")
@stopping("else 1.5", "else 1")
@stopping("min(tolerance.most_changes, steady)", "tolerance.most_changes")
@pytest.mark.parametrize(
    ("form", "rows"),
    [({"class_weights": (1, 9)}, [19]), ({"balance": "rows"}, [1, 2]), ({"balance": "rows"}, range(1, 10))],
)
def test_a_flip_makes_the_rows_heavier(form, rows):
    """The rule is about the mean gradient, and is met at once."""
    y, weights = np.arange(20) < 10, [50] + [1] * 19
    problem = problem_of("logistic", np.eye(20)[0], y, "largest entry", rows=rows, weights=weights, form=form)
    changed = Changed(problem)
    tol = float(abs(changed.gradient([0])[0])) / changed.weights.sum()
    Changed(replace(problem, rule=replace(problem.rule, tol=tol))).assert_covers([0])


@stopping("tolerance.radii + sizes.rule.tol * shares * start", "tolerance.radii")
@stopping("1) + touched)", "1) + 0 * touched)")
@stopping(" + _worst_sums(sizes, moves)", " + 0 * _worst_sums(sizes, moves)")
@stopping("start += drifts * (", "start += 0 * (")
@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        ([1] * 5 + [-1] * 15, [0] * 3 + [1] * 2 + [0] * 15, {"rows": range(3)}),
        ([0] * 21 + [1] * 19, [0] * 20 + [1] * 20, {"rows": [20], "weights": [2] * 20 + [8] + [1] * 19}),
    ],
    ids=["plain", "balanced"],
)
def test_liblinear_meets_its_rule_at_the_start(X, y, options):
    options |= {"form": {"balance": "weights"} if "weights" in options else {}}
    changed = Changed(problem_of("logistic", X, y, "relative gradient", **options))
    labels = changed.y[changed.weights > 0]
    tol = 1.001 / min((labels > 0).mean(), (labels < 0).mean())
    changed = Changed(problem_of("logistic", X, y, "relative gradient", tol=tol, **options))
    assert not changed.fit(LogisticRegression(solver="liblinear", tol=tol)).any()
    changed.assert_covers([0])


@stopping(" + sizes.objective.rounding * moves.sum()")
def test_the_gradient_at_the_start_cancels_in_the_checker():
    problem = problem_of("logistic", [1e17, 1, 1e17, 0], [1, 1, 0, 0], "relative gradient", tol=2, roundoff=0)
    Changed(problem).assert_covers([0])


@stopping("min(emptied, default=len(kept) + 1) - 1", "len(kept)")
def test_liblinear_is_left_with_one_class():
    X, y, weights = noisy(0, 8)[0], np.arange(8) < 2, np.arange(8) > 0
    changed = Changed(problem_of("logistic", X, y, "relative gradient", rows=[1], weights=weights, tol=1e-4))
    changed.assert_covers(changed.fit(LogisticRegression(solver="liblinear")))


@stopping("min(most_changes, _most_while_tall(sizes))", "most_changes")
def test_a_removal_gives_linear_svc_its_dual_solver():
    X, y = np.r_[np.zeros((1, 5)), np.repeat(noisy(0, 2, 5)[0], 2, axis=0)], np.arange(5) % 2
    changed = Changed(problem_of("squared_hinge", X, y, "relative gradient", threat="remove", rows=[0], tol=1e-4))
    changed.assert_covers(changed.fit(LinearSVC(random_state=0)))


@stopping("box=sizes.sum_rounding * columns", "box=0 * columns")
@stopping("(weighted_size + root_weight)", "root_weight")
@stopping("label_noise=2 * dual_error * trace", "label_noise=0")
@stopping("2 * dual_error * sizes.columns", "0 * sizes.columns")
@stopping("replace(tolerance, most_changes=_most_while_tall(sizes))", "tolerance")
@stopping("(error + sizes.rule.least_singular)", "sizes.rule.least_singular")
@stopping(" + error * (sizes.coefficients + 1)")
@tolerance("total + self.label_noise", "total + 0")
@pytest.mark.parametrize(
    ("solver", "rows", "removed"),
    [
        ("cholesky", with_spectrum(6, 3, 1000, 30, 1), []),
        ("cholesky", with_spectrum(3, 4, 1000, 1, 1), []),
        ("cholesky", with_spectrum(3, 4, 30000, 1, 1), []),
        ("cholesky", with_spectrum(4, 4, 2000, 1, 1, 1), [0]),
        ("svd", with_spectrum(6, 3, 1e5, 0, 0), []),
        ("svd", with_spectrum(3, 3, 1e7, 1e3, 1), []),
    ],
    ids=["tall", "wide", "wide and uneven", "wide after a removal", "collinear", "uneven"],
)
def test_ridge_in_single_precision(solver, rows, removed, monkeypatch):
    monkeypatch.setattr(np.linalg, "svd", linalg.svd)  # NumPy's own works in double precision
    threat = "remove" if removed else "flip"
    changed = Changed(problem_of("ridge", *rows, solver, threat=threat, rows=removed, roundoff=SINGLE))
    changed.assert_covers(changed.fit(RidgeClassifier(solver=solver), np.float32))


@stopping(" + sizes.sum_rounding * length**2 * sizes.coefficients")
@stopping("sizes.columns, by_inverse)", "sizes.columns, 0)")
@pytest.mark.parametrize(
    ("rows", "penalty"),
    [
        (with_spectrum(6, 3, 3e3, 1, 1), 1.0),
        (with_spectrum(6, 3, 1e7, 1, 1), 1.0),
        (with_spectrum(3, 4, 1e7, 3e3, 0), 1.0),
    ],
)
def test_the_solver_of_ridge_cv(rows, penalty):
    changed = Changed(problem_of("ridge", *rows, "eigen", penalty=penalty))
    changed.assert_covers(changed.fit(RidgeClassifierCV([penalty])))


@stopping("tolerance = _kernel_equations(sizes, tolerance)\n    else", "pass\n    else")
@stopping("_most_while_tall(sizes) - 1", "_most_while_tall(sizes)")
@pytest.mark.parametrize("removed", [[], [3]])
def test_ridge_cv_decomposes_the_kernel_of_square_rows(removed):
    """The kernel is off by one rounding of its trace, between its two weak directions."""
    X, y = np.diag([1e7, 3e3, 0, 0])[: 3 + len(removed), :3], np.arange(3 + len(removed)) % 2
    changed = Changed(problem_of("ridge", X, y, "eigen", threat="remove", rows=removed))
    kernel = X[:3] @ X[:3].T + np.eye(3)
    kernel[[1, 2], [2, 1]] += DOUBLE * kernel.trace()
    changed.assert_covers(np.linalg.solve(kernel, changed.y[:3]) @ X[:3])


@stopping("tolerance = _normal_equations(sizes, tolerance)", "pass")
def test_columns_vanish_until_cholesky_solves_the_other_system():
    """One entry of XᵀX is off by 30 roundings. That leaves a gradient at right angles to all rows."""
    X = linalg.block_diag([[200, 200, 200], [1, -1, 0], [0, 0, 0]], [1, 1])
    changed = Changed(problem_of("ridge", X, [0, 1, 0, 1], "cholesky", threat="remove", rows=[3], roundoff=SINGLE))
    hessian = X[:3].T @ X[:3] + np.eye(5)
    hessian[[0, 2], [2, 0]] *= 1 + 30 * SINGLE
    changed.assert_covers(np.linalg.solve(hessian, changed.y[:3] @ X[:3]))


def weakest_fit(changed, share):
    """Of two columns, with XᵀX off by this share of their lengths' products, so that it curves less along (1, -1)."""
    X, penalty = changed.problem.X, changed.problem.form.penalty
    gram = X.T * changed.weights @ X
    hessian = gram + penalty * np.eye(2) - share * gram[0, 0] * np.array([[1, -1], [-1, 1]])
    return np.linalg.solve(hessian, changed.weights * changed.y @ X)


@stopping("if sizes.stays_definite:", "if True:")
def test_rounding_takes_half_of_the_weakest_curvature():
    X, y = [[1, 1]] * 2 + [[8e-4, -8e-4]] * 14, [0] + [1] * 15
    changed = Changed(problem_of("ridge", X, y, "cholesky", penalty=1e-9, roundoff=SINGLE))
    changed.assert_covers(weakest_fit(changed, 41 * SINGLE))


@stopping("tolerance = _while_definite(sizes, tolerance, by_rows=sizes.n_features <= len(sizes.rows))", "pass")
@stopping("tolerance = _while_definite(sizes, tolerance, by_rows=False)", "pass")
@stopping("1 - _worst_sums(sizes, leverages)", "1 - 0 * _worst_sums(sizes, leverages)")
@stopping("np.minimum(weights, threat.changed_weights(clean))", "weights")
@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("cholesky", {}),
        ("eigen", {}),
        ("cholesky", {"threat": "remove"}),
        ("cholesky", {"form": {"class_weights": (1e-12, 1)}}),
    ],
)
def test_rounding_takes_nearly_all_of_the_weakest_curvature(solver, options):
    """Row 3 props that curvature up until it is changed."""
    X, y = [[1, 1], [0, 0], [1e-3, -1e-3], [1, -1] if options else [0, 0]], [1, 0, 1, 1]
    rule = {"penalty": 1e-6, "roundoff": SINGLE, "least_singular": 1e-15}
    changed = Changed(problem_of("ridge", X, y, solver, rows=[3], weights=[1, 0, 1, 1], **rule, **options))
    changed.assert_covers(weakest_fit(changed, 1.5e-6 * (1 - 1e-5)))  # 25 roundings, of the 30 that are allowed


def test_rows_keep_the_system_definite_where_the_penalty_alone_does_not():
    rule = {"penalty": 1e-6, "roundoff": SINGLE, "least_singular": 1e-15}
    problem = problem_of("ridge", *noisy(0, 300), "cholesky", threat="remove", rows=range(300), **rule)
    assert 20 < problem.most_covered(1) < 100


@stopping("np.full_like(sizes.columns, sizes.sum_rounding * sizes.coefficients)", "0 * sizes.columns")
def test_svd_rounds_its_coefficients():
    """The decomposition of one cell is exact, so the allowances for that are left out, and only the drift is used."""
    changed = Changed(problem_of("ridge", [3], [1], "svd", roundoff=SINGLE))
    theta = np.float32(3) / np.float32(10)
    assert 0 < abs(exact(theta) - Fraction(3, 10)) <= changed.tolerance.drift[0]


@stopping("means[:-1] @ drift[:-1] + ")
@stopping(" + sizes.sum_rounding * sizes.intercept")
@stopping("means = largest_cells(objective.X)", "pass")
@pytest.mark.parametrize("drift", [0.0, 0.25])
def test_an_intercept_is_computed_in_half_precision_from_a_coefficient_that_has_drifted(drift):
    problem = problem_of(
        "ridge",
        [1] * 3 + [0] * 6,
        [0, 1, 1] * 3,
        "svd",
        intercept=0.0,
        threat="remove",
        rows=range(3, 9),
        roundoff=HALF,
    )
    sizes = Sizes(problem.objective, problem.objective, problem.threat, problem.rule, None)
    allowed = _drifting(sizes, problem.tolerance(0), np.full(2, drift))
    # Of the three rows that are left, the mean label is 1/3 and the mean cell 1. The true coefficient is 0.
    assert abs(exact(np.float16(1 / 3) - np.float16(drift)) - Fraction(1, 3)) <= allowed.drift[-1]


@stopping("first_order / (1 - first_order)", "first_order")
@stopping(" if first_order < 0.5 else np.inf")
@pytest.mark.parametrize("n", [800, 3000])
def test_the_roundings_of_a_long_sum_compound(n):
    problem = problem_of("ridge", np.ones(n), [1], "svd", roundoff=HALF)
    sizes = Sizes(problem.objective, problem.objective, problem.threat, problem.rule, None)
    assert (1 + Fraction(HALF)) ** n - 1 <= sizes.dot_rounding


@tolerance(" + columns * (columns @ self.drift)")
def test_a_minimiser_that_has_drifted_is_covered():
    changed = Changed(problem_of("ridge", [3], [1], "svd"))
    allowed = replace(changed.problem.tolerance(0), drift=np.array([0.01]))
    assert allowed.covers(changed.gradient([0.3 + 0.0099]).astype(float), 0)


@stopping(
    "rescaling.in_clean_units(TESTS[self.test](sizes, rounded_prediction))",
    "TESTS[self.test](sizes, rounded_prediction)",
)
def test_a_rule_is_met_in_the_units_of_a_scaler_that_was_fitted_again():
    problem = standardised([0, 0] + [1, -1] * 4, loss="logistic", weights=np.arange(10) > 1, editable=[0, 1])
    problem = replace(problem, rule=StoppingRule("", "largest entry", 0.01, 0.0, DOUBLE, 0.0))
    # The solver's cells are the clean ones divided by the new scale, and so is its gradient.
    assert 0.01 * 8 * problem.X[2:, 0].std() <= problem.tolerance(1).along(np.eye(1, 2), 2)[0]


@stopping("rescaling.enlarged(heavy)", "heavy")
def test_conjugate_gradients_get_larger_cells_from_a_scaler_that_was_fitted_again(monkeypatch):
    """The tolerance is left in the solver's units."""
    monkeypatch.setattr(Rescaling, "in_clean_units", lambda _, tolerance: tolerance)
    problem = standardised([3, -3] + [1, -1] * 4, copies=6, weights=np.arange(10) > 1, editable=[0, 1])
    allowed = replace(problem, rule=StoppingRule("", "relative residual", 1.001, 0.0, DOUBLE, 0.0)).tolerance(1)
    X = problem.X[2:] / problem.X[2:].std(axis=0)
    changed = Changed(problem_of("ridge", X, problem.y[2:], "relative residual", intercept=0.0))
    gradient = changed.gradient(changed.fit(RidgeClassifier(solver="sparse_cg", tol=1.001)))
    assert allowed.most_changes >= 2
    assert gradient @ gradient <= allowed.along(gradient.astype(float)[None], 2)[0]


@stopping("(error + sizes.rule.least_singular)", "error")
@stopping("_svd(sizes, tolerance) if sizes", "tolerance if sizes")
@pytest.mark.parametrize("solver", ["svd", "cholesky"])
def test_svd_drops_small_singular_values(solver):
    y, model = np.arange(16) % 2, RidgeClassifier(1e-58, solver=solver)
    X = np.outer(2 * y - 1, [2.0**-66] * 2)
    changed = Changed(problem_of("ridge", X, y, solver, penalty=model.alpha, least_singular=1e-15, longest=4e29))
    changed.assert_covers(changed.fit(model))
    assert model.solver_ == "svd"


@stopping("axes=axes, radii=tol * right_side", "axes=axes")
@stopping("tolerance.radii + tol * right_side", "tolerance.radii")
@stopping(" + tol * np.sqrt(sizes.total_weight)")
@stopping(" * np.sqrt(heavier)")
@stopping("(sizes.rows + np.linalg.norm(mean))", "sizes.rows")
@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        ([0] + [9] * 9 + [10] * 10, [1] * 10 + [0] * 10, {"intercept": 0.0}),
        ([0] * 2 + [9] * 18, [0, 1] * 10, {"intercept": 0.0}),
        (*noisy(0), {"threat": "remove"}),
        (np.eye(3, 4), [0, 0, 1], {"form": {"class_weights": (1, 9)}}),
    ],
)
def test_conjugate_gradients_meet_their_rule_at_the_start(X, y, options):
    changed = Changed(problem_of("ridge", X, y, "relative residual", rows=[0], tol=1.001, **options))
    changed.assert_covers(changed.fit(RidgeClassifier(solver="sparse_cg", tol=1.001)))


@stopping("if not isinstance(sizes.threat, Removal):\n            return", "if True:\n            return")
def test_columns_vanish_until_conjugate_gradients_solve_the_other_system():
    X, y = [[0, 0, 1, 1], [100, 0, 0, 0], [0, 1, 0, 0]], [0, 0, 1]
    changed = Changed(problem_of("ridge", X, y, "relative residual", threat="remove", rows=[0], tol=0.1))
    changed.assert_covers(changed.fit(RidgeClassifier(solver="sparse_cg", tol=0.1), columns=slice(2)))


@stopping("drift[-1] = 4 * self.roundoff * sizes.intercept", "pass")
@stopping("score_rounding=sizes.dot_rounding * sizes.coefficients", "score_rounding=0.0")
@stopping("threshold_error=self.threshold_error", "threshold_error=0.0")
@tolerance("self.score_rounding * np.linalg.norm(normal) + ")
@tolerance(" + self.threshold_error")
@tolerance("np.abs(normal) @ self.drift + ")
@pytest.mark.parametrize(
    ("theta", "threshold", "options"),
    [([0.7], 0, {}), ([2**-13, 0.7], 0, {"penalty": 1e6, "intercept": 0.0}), ([0], 0.1, {"penalty": 1e6})],
    ids=["coefficient", "intercept", "cut-off"],
)
def test_a_prediction_in_half_precision(theta, threshold, options):
    rule = {"roundoff": HALF, "threshold_error": HALF * threshold}
    allowed = problem_of("logistic", [1, 1, 1], [0, 1, 1], "largest entry", **options, **rule).tolerance(1)
    theta, target = np.float16(theta), np.float16([1.1, 1][: len(theta)])
    error = exact(half_sum(theta * target) - np.float16(threshold)) - (exact(theta) @ exact(target) - exact(threshold))
    assert 0 < abs(error) <= allowed.prediction_error(Halfspace(target.astype(float), threshold))


@tolerance("(box + ball + self.label_noise)", "(ball + self.label_noise)")
@tolerance("(box + ball + self.label_noise)", "(box + self.label_noise)")
@tolerance("(box + ball + self.label_noise)", "(box + ball)")
@tolerance("self.label_noise) * (1 + SLACK)", "self.label_noise)")
@tolerance("lengths) * (1 + SLACK)", "lengths)")
@pytest.mark.parametrize("parts", [(1, 0, 0), (0, 1, 0), (1e-17, 0, 1)])
def test_the_three_parts_of_a_gradient_add_up(parts):
    """With one row, x = 1, and no penalty, the Hessian is 1 and every norm is the size."""
    problem, one = problem_of("ridge", [1], [1], "svd", penalty=0.0), np.ones(1)
    allowed = replace(problem.tolerance(0), box=parts[0] * one, axes=one, radii=parts[1] * one, label_noise=parts[2])
    assert exact(parts).sum() <= allowed.norm(problem.constant_metric, 0)
    for v in (0.1, 0.3, 0.7):
        scaled = replace(allowed, box=allowed.box * v)
        assert exact(v) * (exact(scaled.box[0]) + exact(parts[1:]).sum()) <= scaled.along(v * one[None], 0)[0]


@tolerance("(np.abs(scores) + errors)", "scores")
def test_label_noise_along_a_direction_whose_score_cancels():
    allowed = replace(problem_of("ridge", [[0.1, -1]], [1], "svd").tolerance(0), label_noise=1.0)
    assert 0 < abs(exact(0.1) * 3 - exact(0.1 * 3)) <= allowed.along(np.array([[3, 0.1 * 3]]), 0)[0]


@tolerance("float(error) * (1 + SLACK)", "float(error)")
def test_the_errors_of_a_prediction_add_up():
    allowed = replace(problem_of("ridge", [1], [1], "svd").tolerance(0), score_rounding=1e-17, threshold_error=1.0)
    assert exact([1e-17, 1.0]).sum() <= allowed.prediction_error(Halfspace(np.ones(1), 0.0))


def softmax_at(problem, scores):
    """The objective without a penalty and its gradient, from precise scores of shape (classes, rows)."""
    own, totals = np.eye(len(scores))[:, problem.y], np.exp(scores).sum(axis=0)
    value = (np.log(totals) - (own * scores).sum(axis=0)) @ problem.weights
    return value, ((np.exp(scores) / totals - own) * problem.weights @ problem.X).ravel()


@pytest.mark.allowance("audit/families.py", "2 * n * rule.stall", "rule.stall")
def test_a_softmax_stalls_on_a_step_to_its_minimum():
    """lbfgs takes a gain relative to the mean loss, which is over 1 here."""
    x, y, options = [1, 1] + [0] * 8, [0, 1, *range(8)], {"penalty": 0.0, "form": {"softmax": True}, "longest": 999.0}
    problem = problem_of("logistic", x, y, "largest entry", **options)
    (before, gradient), (after, _) = (softmax_at(problem, precise(np.outer([a, -a] + [-99] * 6, x))) for a in (0.01, 0))
    problem = replace(problem, rule=replace(problem.rule, stall=float(1 - after / before)))
    assert at_most(length(gradient) ** 2, problem.tolerance(1).along(gradient.astype(float)[None], 0))


@pytest.mark.allowance("audit/families.py", "4 * n * rule.roundoff", "rule.roundoff")
def test_the_scores_of_two_classes_are_rounded_in_opposite_directions():
    """Each is off by all that a sum of 100 terms may lose. The terms cancel, so both scores are 0."""
    options = {"penalty": 0.0, "form": {"softmax": True}, "longest": 1000.0, "roundoff": SINGLE}
    problem = problem_of("logistic", np.ones((3, 100)), range(3), "largest entry", **options)
    hyperplanes = np.array([[70, -70] * 50, [70, -70] * 50, [-1] * 100])
    scores, errors = precise(hyperplanes @ problem.X.T), 100 * SINGLE * abs(hyperplanes) @ problem.X.T
    true, computed = (softmax_at(problem, scores + off * errors)[1] for off in (0, np.array([[1], [-1], [0]])))
    assert at_most(abs(computed - true), problem.tolerance(1).box)
