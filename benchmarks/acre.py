"""Ridge under removal, beside the bound of ACRE (Rubinstein and Hopkins, 2024), computed here in plain doubles.

ACRE knows no scaler, so both are given the encoded rows.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier

from flipbound._audit.prepare import AuditOptions
from flipbound.utils.matrices import dense

from .jobs import Job

HEADER = ("Set", "Targets", "Sum of lower bounds", "ACRE's", "Least ratio", "Sum of upper bounds", "Seconds", "ACRE's")


def _greatest_norms(products: np.ndarray) -> np.ndarray:
    """Bound the length of a sum of k vectors from their products, for each k: the refined triangle inequality."""
    others = products.copy()
    np.fill_diagonal(others, -np.inf)
    by_row = np.column_stack([products.diagonal(), -np.sort(-others)[:, :-1]]).cumsum(axis=1)
    return np.sqrt(np.triu(-np.sort(-by_row, axis=0)).sum(axis=0).clip(0))


def acre_bounds(X: np.ndarray, signs: np.ndarray, targets: np.ndarray, alpha: float) -> list[int]:
    """Return a lower bound on the removals that change each target's sign."""
    X, targets = (np.column_stack([rows, np.ones(len(rows))]) for rows in (X, targets))
    inverse = np.linalg.inv(X.T @ X + alpha * np.diag([*[1] * (X.shape[1] - 1), 0]))
    hyperplane, products = inverse @ X.T @ signs, X @ inverse @ X.T
    residuals = X @ hyperplane - signs
    kept = 1 - _greatest_norms(products**2)
    steps = _greatest_norms(products * np.outer(residuals, residuals)) / np.where(kept > 0, kept, np.nan)
    bounds = []
    for target in targets:
        shifts = -np.sign(target @ hyperplane) * X @ inverse @ target
        moves = -np.sort(-shifts * residuals).cumsum() + _greatest_norms(products * np.outer(shifts, shifts)) * steps
        bounds.append(1 + int(np.argmin(moves < abs(target @ hyperplane))))
    return bounds


def _jobs(folder: Path) -> Iterator[tuple[str, Job]]:
    rng = np.random.default_rng(0)
    for name, X in (("normal", rng.normal(size=(3024, 5))), ("heavy-tailed", rng.standard_t(5, (3024, 5)))):
        y = (X @ rng.normal(size=5) / 2 + rng.logistic(size=len(X)) > 0).astype(int)
        yield f"3,000 {name} rows of 5 columns", Job("passthrough", X[24:], y[24:], X[:24], y[:24])
    for name, rows in (("german_credit", None), ("letter_d_o", None), ("adult_woe", 4000)):
        job = Job.load(folder, name)
        encoder = clone(job.with_model("passthrough").model).fit(job.X[:rows])
        X, X_test = (dense(encoder.transform(part)) for part in (job.X[:rows], job.targets))
        yield (
            name + f", first {rows:,} rows" if rows else name,
            replace(job, encoder="passthrough", X=X, y=job.y[:rows], X_test=X_test),
        )


def acre(folder: Path) -> Iterator[tuple[str, ...]]:
    for name, job in _jobs(folder):
        audited = job.with_model(RidgeClassifier()).audited(AuditOptions(threat="remove"))
        start, ours = time.process_time(), np.array([item.lower for item in audited.results])
        theirs = np.array(acre_bounds(job.X, 2.0 * job.y - 1, job.targets, alpha=1))
        seconds, upper = time.process_time() - start, sum(item.upper or 0 for item in audited.results)
        yield (
            *(name, str(len(ours)), f"{ours.sum():,}", f"{theirs.sum():,}", f"{(ours / theirs).min():.2f}"),
            *(f"{upper:,}", f"{audited.seconds:.1f}", f"{seconds:.1f}"),
        )
