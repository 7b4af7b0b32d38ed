"""Small audit problems, their true values in high precision, and ways to make a single allowance matter."""

import sys
from dataclasses import replace
from itertools import combinations, product

import numpy as np
from precise import inverse, middle, precise, rounded
from scipy import sparse

from flipbound.evidence.audit.boxes.reference import ReferenceFit
from flipbound.evidence.audit.families import AuditProblem, ConvexProblem
from flipbound.evidence.audit.metric import Metric
from flipbound.evidence.audit.objective import Formulation, Objective
from flipbound.evidence.audit.questions import Question
from flipbound.evidence.audit.threats import THREATS
from flipbound.evidence.audit.tolerance import Tolerance


def problem_of(X, y, loss="ridge", *, weights=1.0, threat="flip", editable=None, rho=0.0, misreading=0.0, **form):
    """At a tolerance multiple of 1, each entry of ρ may be up to `rho`, and a prediction may be off by `misreading`."""
    X, y = X if sparse.issparse(X) else np.array(X, float).reshape(len(y), -1), np.array(y, int)
    form = Formulation(loss, **{"penalty": 1.0, "intercept_penalty": None, "threshold": 0.0} | form)
    threat = THREATS[threat](np.isin(np.arange(len(y)), range(len(y)) if editable is None else editable))
    problem = convex_problem(form, None, threat, X, y, np.ones(len(y)) * weights, X[:1], y[:1])
    exact = Tolerance.exact(problem.objective)
    vars(problem)["_solver_tolerance"] = replace(exact, box=exact.box + rho, threshold_error=misreading)
    return problem


def random_problem(rng, m=6, d=1, loss="ridge", **options):
    return problem_of(rng.standard_normal((m, d)), np.arange(m) % 2, loss, **options)


def standardised(column, copies=1, **options):
    """Under removal. The variance is a little over 1, as it may be after a scaler in single precision."""
    x = (column - np.mean(column)) / np.std(column) * (1 + 4e-7)
    X, y = np.outer(x, np.ones(copies)), np.arange(len(x)) % 2
    return problem_of(X, y, threat="remove", intercept_penalty=0.0, standardised=range(copies), **options)


def scaled_problem(rng, **options):
    """Only row 0 may be removed. It has no weight, but is an outlier for the scaler, so it acts only through that."""
    x = np.arange(30) % 2 + 0.3 * rng.standard_normal(30)
    x[0] = rng.uniform(2, 3.5)
    return standardised(x, weights=np.arange(30) > 0, editable=[0], **{"penalty": 5.0} | options)


def sets(problem, k):
    """Of k editable rows or fewer."""
    rows = np.flatnonzero(problem.threat.editable)
    return [list(chosen) for size in range(k + 1) for chosen in combinations(rows, size)]


def corners(sides):
    return np.array(list(product((-1.0, 1.0), repeat=len(sides)))) * sides


def slope(loss, y, scores):
    if loss == "logistic":
        return -y / (1 + np.exp(y * scores))
    return scores - y if loss == "ridge" else -2 * y * np.maximum(middle(1 - y * scores), 0)


class Truth:
    """The objective of two classes once these rows are changed. Class weights and a scaler `follow` the change."""

    def __init__(self, problem, changed=(), follow=True):
        form, objective = problem.form, problem.objective
        changed, removal = np.isin(np.arange(len(problem.y)), changed), problem.threat.name == "remove"
        kept = ~changed | (not removal)
        self.loss, self.X = form.loss, precise(objective.X)
        self.y = np.where(changed & (not removal), -objective.y, objective.y)
        self.class_weights = precise(form.class_weights or [1, 1])
        if form.balance:
            labels = self.y[kept] if follow else objective.y
            self.class_weights = len(labels) / precise([2 * (labels == label).sum().item() for label in (-1, 1)])
        self.weights = precise(problem.weights * kept) * self.class_weights[(self.y > 0).astype(int)]
        self.penalty, self.l1_penalty = precise(objective.penalty), precise(objective.l1_penalty)
        for column in form.standardised if follow else ():
            ratio = _variance(self.X[kept, column]) / _variance(self.X[:, column])
            self.penalty[column] *= ratio
            self.l1_penalty[column] *= ratio.sqrt()

    def slopes(self, hyperplane):
        return self.weights * slope(self.loss, self.y, self.X @ hyperplane)

    def gradient(self, hyperplane):
        """Where no coefficient under an L1 penalty is 0."""
        shrinkage = self.penalty * hyperplane + self.l1_penalty * np.sign(rounded(hyperplane))
        return self.slopes(hyperplane) @ self.X + shrinkage

    def hessian(self, curvature):
        return (self.X.T * curvature) @ self.X + np.diag(self.penalty)

    def fit(self, rho=0.0):
        """The hyperplane at which the gradient is ρ, by Newton's method. Not for the squared hinge."""
        hyperplane = precise(np.zeros(self.X.shape[1]))
        for _ in range(2 if self.loss == "ridge" else 9):
            odds = np.exp(self.X @ hyperplane)
            curvature = self.weights * (1 if self.loss == "ridge" else odds / (1 + odds) ** 2)
            hyperplane = middle(hyperplane - inverse(self.hessian(curvature)) @ (self.gradient(hyperplane) - rho))
        assert np.abs(rounded(self.gradient(hyperplane) - rho)).max() < 1e-40
        return hyperplane


def _variance(column):
    centred = column - column.sum() / len(column)
    return centred @ centred / len(column)


def clean_fit(problem):
    return rounded(Truth(problem).fit())


def covered_fits(problem, k):
    """Each set of up to k changes, with its fit for each most extreme ρ."""
    rhos = np.unique(corners(problem.tolerance(1).box), axis=0)
    return [(rows, Truth(problem, rows).fit(rho)) for rows in sets(problem, k) for rho in rhos]


def keep_only(monkeypatch, module, name):
    """Switch off the audit's allowances for rounding, except those that use this constant in this module.

    They overlap, so in doubles most are covered by some other. The name "rounding" keeps `Objective.rounding`.
    """
    kept = {(Objective.__module__, "EPSILON") if name == "rounding" else (module.__name__, name)}
    kept |= {(Objective.__module__, "SLACK"), (ReferenceFit.__module__, "SLACK")}  # these only limit the input
    for path, constant in product(list(sys.modules), ("SLACK", "EPSILON", "SINGLE_EPSILON", "FORMULA_ERROR")):
        if path.startswith("flipbound.evidence.") and (path, constant) not in kept:
            monkeypatch.setattr(sys.modules[path], constant, 0.0, raising=False)


def blur_scores(monkeypatch, rng, size):
    """Make each score wrong by all of its stated error, which grows by this share of the largest coefficient."""
    scores = Objective.scores

    def blurred(self, hyperplanes):
        values, errors = scores(self, hyperplanes)
        blur = size * np.abs(hyperplanes).max(axis=1, keepdims=True)
        return values + (1 - 1e-6) * blur * rng.choice([-1, 1], values.shape), errors + blur

    monkeypatch.setattr(Objective, "scores", blurred)


def blur_images(monkeypatch, rng):
    """The same for the products of rows with a metric, each by its own share."""
    whitened = Metric.whitened

    def blurred(self, rows, errors=None):
        images, image_errors, norms = whitened(self, rows, errors)
        shares = rng.choice([-0.2, 0, 0.2], len(images))
        return images * (1 + shares[:, None]), image_errors + abs(shares) * norms, norms * (1 + shares.clip(0))

    monkeypatch.setattr(Metric, "whitened", blurred)


def convex_problem(form, rule, threat, X, y, weights, targets, desired):
    return ConvexProblem.of(AuditProblem(Question(targets, desired, 1 - desired), threat, X, y, weights), form, rule)
