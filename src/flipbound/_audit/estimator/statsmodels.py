"""A binary model from statsmodels, fitted or not, as a scikit-learn pipeline that refits it in the same way.

statsmodels is imported only by the user, so it stays an optional dependency.
"""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline

from flipbound._audit.estimator.formula import design_of
from flipbound.errors import InputError

NEWTON_METHODS = ("newton", "IRLS")
OTHER_CLASSIFIERS = ("MNLogit", "OrderedModel", "ConditionalLogit", "ConditionalMNLogit", "BinomialBayesMixedGLM")
DEFAULT_TOL = 1e-8  # of both
RIDGE_FACTOR = 1e-10  # which newton adds to the diagonal of the mean Hessian
COVARIANCE_KEYWORDS = ("groups", "time", "maxlags", "weights_func", "use_correction", "scaling_factor", "scale")


class StatsmodelsClassifier(ClassifierMixin, BaseEstimator):
    """``kind(labels, rows, **settings).fit(method=solver, ...)``, with the class at position ``event`` as 1."""

    gradient_tol_: float
    stall_: float
    path_: list[np.ndarray]  # the parameters after each step of IRLS

    def __init__(
        self,
        kind: Any,
        settings: dict[str, Any],
        solver: str,
        tol: float,
        max_iter: int,
        event: int,
        covariance: dict[str, Any],
    ) -> None:
        self.kind = kind
        self.settings = settings
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.event = event
        self.covariance = covariance  # the keywords of ``fit`` that the standard errors depend on

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"{self.kind.__name__}(method={self.solver!r}, from statsmodels)"

    def fit(self, X: np.ndarray, y: Any) -> StatsmodelsClassifier:
        classes, positions = np.unique(y, return_inverse=True)
        self._outcomes = (positions == self.event).astype(float), X
        results = self._results()
        history = getattr(results, "fit_history", {})
        self.n_iter_ = history.get("iteration") or getattr(results, "mle_retvals", {}).get("iterations", 0)
        self.path_ = history.get("params", [])[2:]  # the first two stand in for a start
        # Newton's method ends on a step under tol, which bounds the gradient through the Hessian. IRLS ends once the
        # deviance, twice the loss, falls by less than tol.
        weights = self.row_weights * np.ones(len(X))
        hessian_row = np.max(weights * np.abs(X).sum(axis=1) @ np.abs(X)) / 4 + RIDGE_FACTOR * len(X)
        by_step = self.tol * hessian_row / weights.sum()
        self.gradient_tol_, self.stall_ = (0.0, self.tol / weights.sum()) if self.solver == "IRLS" else (by_step, 0.0)
        return self.holding(results, classes)

    def _results(self, **covariance: Any) -> Any:
        limits = {"tol": self.tol} if self.solver in NEWTON_METHODS else {}
        model = self.kind(*self._outcomes, **self.settings)
        return model.fit(method=self.solver, maxiter=self.max_iter, disp=0, **limits, **deepcopy(covariance))

    def p_values(self) -> np.ndarray:
        """Return the p-values of the user's own covariance type. Only an audit of significance pays for that."""
        is_plain = self.covariance and hasattr(self, "_outcomes")  # the user's own results have that type already
        return np.asarray((self._results(**self.covariance) if is_plain else self.results_).pvalues, float)

    def keep_rows(self, kept: np.ndarray) -> None:
        """Cut the settings down to these rows, since they may hold the rows' weights or clusters."""
        self.settings = {name: v[kept] if isinstance(v, np.ndarray) else v for name, v in self.settings.items()}
        if keywords := self.covariance.get("cov_kwds"):
            of_rows = {name: np.asarray(keywords[name])[kept] for name in ("groups", "time") if name in keywords}
            self.covariance = self.covariance | {"cov_kwds": keywords | of_rows}

    def holding(self, results: Any, classes: np.ndarray) -> StatsmodelsClassifier:
        self.results_ = results
        self.model_, self.classes_, self.params_ = results.model, classes, np.asarray(results.params, float)
        self.coef_, self.intercept_ = (1 if self.event else -1) * self.params_[None], np.zeros(1)
        return self

    @property
    def row_weights(self) -> np.ndarray | float:
        return self.settings.get("freq_weights", 1.0) * self.settings.get("var_weights", 1.0)

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_[0]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        chance = self.model_.predict(self.params_, X)
        return np.column_stack([1 - chance, chance] if self.event else [chance, 1 - chance])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[np.where(self.predict_proba(X)[:, self.event] > 0.5, self.event, 1 - self.event)]


class StatsmodelsLogit(StatsmodelsClassifier):
    """A statsmodels classifier whose objective is the logistic loss."""


def is_statsmodels(model: Any) -> bool:
    return type(model).__module__.startswith("statsmodels.")


def require_binary(given: Any) -> None:
    """Refuse a model, or its results, unless it is one that the audit can fit again on labels of 0 and 1."""
    model = given.model if hasattr(given, "params") else given
    name, family = type(model).__name__, type(getattr(model, "family", None)).__name__
    if name in ("Logit", "Probit") or (name, family) == ("GLM", "Binomial"):
        if not np.isin(model.endog, (0, 1)).all():
            raise InputError(
                f"flipbound audits classifiers, not regression, and statsmodels' {name} is fitted here on counts or "
                "shares. Give it one row for each outcome, with a label of 0 or 1."
            )
    elif name in OTHER_CLASSIFIERS or family == "Binomial":
        raise InputError(
            f"The audit cannot fit statsmodels' {name} again. Give a Logit, a Probit or a binomial GLM, or for many "
            "classes scikit-learn's LogisticRegression."
        )
    else:
        least_squares = name in ("OLS", "WLS") and len(np.unique(model.endog)) == 2
        cure = "For least squares on two labels, give scikit-learn's RidgeClassifier(alpha=0)."
        raise InputError(
            f"flipbound audits classifiers, not regression, and statsmodels' {name} is one. "
            f"{cure if least_squares else 'Give a Logit, or a binomial GLM, on labels of 0 and 1.'}"
        )
    regularised = any(word in type(given).__name__ for word in ("L1", "Regularized"))
    constrained = model is not given and getattr(given, "constraints", None) is not None
    if regularised or constrained or any(np.any(getattr(model, part, None)) for part in ("offset", "exposure")):
        raise InputError(
            "The statsmodels model has an offset, a constraint or a penalty, which the audit cannot repeat. Give the "
            "model without it, or a penalised one as scikit-learn's LogisticRegression."
        )


def rows_used(given: Any, X: Any, n_rows: int) -> np.ndarray | None:
    """Return the positions in X of the rows that the model was made from, or None if it has not left any out."""
    model = given.model if hasattr(given, "params") else given
    if n_rows <= len(model.endog):
        return None
    labels, index = model.data.row_labels, getattr(X, "index", None)
    if labels is not None and getattr(index, "is_unique", False) and labels.isin(index).all():
        return np.flatnonzero(index.isin(labels))  # type: ignore[union-attr]
    dropped = getattr(model.data, "missing_row_idx", [])
    return np.delete(np.arange(n_rows), dropped) if n_rows - len(dropped) == len(model.endog) else None


def as_pipeline(given: Any, y: np.ndarray) -> Pipeline:
    """Wrap a model or its results, given the training labels. With results, the pipeline is fitted."""
    classes, positions = np.unique(y, return_inverse=True)
    results = given if hasattr(given, "params") else None
    model = given if results is None else results.model
    name, family = type(model).__name__, getattr(model, "family", None)
    if len(classes) != 2:
        raise InputError(f"statsmodels' {name} has two classes, and y has {len(classes):,}. Give its own labels.")
    settings, (solver, max_iter) = {}, ("newton", 35)
    if name == "GLM":
        var_weights = model.var_weights * model.n_trials  # a row of counts, all for one class, weighs as many
        family = type(model.family)(model.family.link)  # the model's own remembers each row's number of trials
        settings = {"family": family, "freq_weights": model.freq_weights, "var_weights": var_weights}
        solver, max_iter = getattr(results, "method", "IRLS"), 100
    used = getattr(results, "mle_settings", {})
    is_logit = name == "Logit" or (name == "GLM" and type(family.link).__name__.lower() == "logit")  # type: ignore[union-attr]
    head = (StatsmodelsLogit if is_logit else StatsmodelsClassifier)(
        type(model),
        settings,
        used.get("optimizer", solver),
        used.get("tol", DEFAULT_TOL),
        used.get("maxiter", max_iter),
        # A formula codes the earlier of two texts or booleans as 1, and so may the user.
        event=0 if np.array_equal(model.endog, positions == 0) else 1,
        covariance={} if results is None else _covariance(results),
    )
    head = head if results is None else head.holding(results, classes)
    return Pipeline([("design", design_of(model)), ("model", head)])


def _covariance(results: Any) -> dict[str, Any]:
    """Return the keywords of ``fit`` that gave these results their standard errors, but for those at the default."""
    given = {"use_t": bool(results.use_t) or None, "scale": getattr(results.model, "scaletype", None)}
    if (kind := getattr(results, "cov_type", "nonrobust")) != "nonrobust":
        keywords = {name: value for name, value in results.cov_kwds.items() if value is not None}
        given |= {
            "cov_type": kind,
            "cov_kwds": {name: keywords[name] for name in COVARIANCE_KEYWORDS if name in keywords},
        }
    return {name: value for name, value in given.items() if value is not None}
