"""Look for a false lower bound: refit the user's own estimator on every set of one and two flips."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import flipbound

HEADER = ("Model", "Problems", "Refits", "Targets", "Too high", "`lower` is the truth", "`lower_converged` is")
MOST = 2  # flips in the sets that are all tried
CANDIDATES = 20  # random rows for each target that is kept
AT_ONCE = 100  # targets in one audit. A larger one makes more fits, and would notice a failing solver more easily


def _logistic(**settings: Any) -> Callable[[np.random.Generator], Any]:
    return lambda rng: LogisticRegression(C=rng.choice([0.1, 1, 10]), random_state=0, **settings)


def _ridge(**settings: Any) -> Callable[[np.random.Generator], Any]:
    return lambda rng: RidgeClassifier(alpha=rng.choice([0.1, 1, 10]), random_state=0, **settings)


MODELS = {
    **{f"logistic, {name}": _logistic(solver=name) for name in ("lbfgs", "newton-cg", "newton-cholesky", "liblinear")},
    **{f"logistic, {name}": _logistic(solver=name) for name in ("sag", "saga")},
    "logistic, dual liblinear": _logistic(solver="liblinear", dual=True),
    **{f"ridge, {name}": _ridge(solver=name) for name in ("auto", "svd", "sparse_cg", "lsqr", "sag")},
}


@dataclass(frozen=True)
class Variant:
    scaled: bool
    sparse: bool
    dtype: type

    def rows(self, values: np.ndarray) -> Any:
        if not self.scaled:
            values = (values + 3) * np.logspace(0, 4, values.shape[1])
        values = values.astype(self.dtype)
        return sparse.csr_matrix(values) if self.sparse else values


VARIANTS = [Variant(*choice) for choice in product((True, False), (False, True), (np.float64, np.float32))]


@dataclass(frozen=True)
class Tally:
    problems: int = 0
    refits: int = 0
    targets: int = 0
    too_high: int = 0
    tight: int = 0
    tight_if_converged: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


def sweep_problem(name: str, variant: Variant, seed: int, n_targets: int, n_rows: int) -> Tally:
    """The targets are those that the fewest flips tip most narrowly, where a bound is most easily too high."""
    rng = np.random.default_rng([seed, *name.encode(), VARIANTS.index(variant)])
    model, d = MODELS[name](rng), rng.integers(2, 5)
    if variant.sparse and model.get_params().get("solver") == "svd":
        return Tally()  # scikit-learn refuses these
    values = rng.normal(size=(n_rows, d))
    y = values[:, 0] + 0.7 * rng.normal(size=n_rows) > 0
    y[:6] = [False, True] * 3
    X, candidates = variant.rows(values), variant.rows(1.3 * rng.normal(size=(CANDIDATES * n_targets, d)))

    clean = clone(model).fit(X, y).predict(candidates)
    truth, overshoot, refits = np.full(len(clean), np.inf), np.zeros(len(clean)), 0
    for size in range(1, MOST + 1):
        for rows in combinations(range(n_rows), size):
            fit, refits = clone(model).fit(X, y ^ np.isin(range(n_rows), rows)), refits + 1
            tipped = (fit.predict(candidates) != clean) & (truth >= size)
            truth[tipped] = size
            overshoot[tipped] = np.maximum(overshoot, np.abs(fit.decision_function(candidates)))[tipped]

    chosen = np.argsort(np.where(np.isfinite(truth), overshoot, np.inf))[: min(n_targets, np.isfinite(truth).sum())]
    tally = Tally(problems=1, refits=refits)
    for start in range(0, len(chosen), AT_ONCE):
        part = chosen[start : start + AT_ONCE]
        for item, fewest in zip(flipbound.audit(model, X, y, candidates[part], n_jobs=1), truth[part], strict=True):
            tight = (int(bound == fewest) for bound in (item.lower, item.lower_converged))
            tally += Tally(0, 0, 1, int(item.lower > fewest), *tight)
    return tally


def sweep(n_targets: int = 2000) -> Iterator[tuple[str, ...]]:
    for name in MODELS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            total = sum((sweep_problem(name, variant, 0, n_targets, 24) for variant in VARIANTS), Tally())
        counts = (f"{count:,}" for count in (total.problems, total.refits, total.targets, total.too_high))
        yield name, *counts, *(f"{count / total.targets:.1%}" for count in (total.tight, total.tight_if_converged))
