"""Training through tampered rows, and testing how a learner holds up."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scipy import sparse

from flipbound._audit.estimator.examples import in_memory
from flipbound.data.arrays import from_memory
from flipbound.data.rows import as_rows
from flipbound.errors import InputError
from flipbound.resilient.model import Model
from flipbound.resilient.sanitize.entry import run_sanitize
from flipbound.resilient.sanitize.options import NEIGHBOURS, THRESHOLD, SanitizeOptions
from flipbound.resilient.sanitize.results import Sanitized
from flipbound.resilient.stress.attacks import ATTACKS
from flipbound.resilient.stress.entry import run_stress
from flipbound.resilient.stress.learners import LEARNERS
from flipbound.resilient.stress.options import BUDGETS, StressOptions
from flipbound.resilient.stress.results import Stress
from flipbound.runs.settings import Settings


def stress(
    X: Any,
    y: Any,
    estimators: Any = None,
    *,
    X_test: Any = None,
    y_test: Any = None,
    learners: Sequence[str] = tuple(LEARNERS),
    attacks: Sequence[str] = tuple(ATTACKS),
    budgets: Sequence[float] = BUDGETS,
    trials: int = 1,
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
) -> Stress:
    """Tamper with the rows in each way and at each budget, train every learner, and report V and held-out accuracy.

    Parameters
    ----------
    X, y : as in `bounds`.
    estimators : your own scikit-learn classifier, or a list of them, or a dict from names to them.
    X_test, y_test : held-out rows. By default a quarter of each class is held out.
    learners : which of the built-in ones to run beside yours.
    attacks : out of "point", "mean", "overlap", "beyond" and "flips". The first two move one row.
    budgets : shares of each class to tamper with.
    trials : random draws of each attack, of which the worst for each learner is reported.
    """
    options, settings = StressOptions(learners, attacks, budgets, trials), Settings(effort, seed, n_jobs)
    if (X_test is None) != (y_test is None):
        raise InputError("Give both X_test and y_test, or neither.")
    data = from_memory(X, y, X_test, y_test)
    if not isinstance(estimators, Mapping):
        listed = [] if estimators is None else estimators if isinstance(estimators, list | tuple) else [estimators]
        estimators = {f"yours {i}" if len(listed) > 1 else "yours": model for i, model in enumerate(listed, 1)}
    if taken := set(estimators) & set(learners):
        raise InputError(f"{min(taken)!r} is also the name of a built-in learner. Give your estimator another.")
    rows = X.tocsr() if sparse.issparse(X) else as_rows(X, "X")  # attacks pick rows out and move them
    examples = estimators and in_memory(rows, y, rows[:1] if X_test is None else X_test, None, None, None)
    own = {str(name): (model, examples) for name, model in estimators.items()}
    return run_stress(data, own, options, settings)


def sanitize(X: Any, y: Any, k: int = NEIGHBOURS, threshold: float = THRESHOLD, *, scale: bool = True) -> Sanitized:
    """Give a row the label of its k nearest other rows' majority, if that majority's share reaches the threshold.

    All rows are judged on the labels as given. With ``scale``, the numeric columns are taken in
    units of their robust spread. The result has ``labels``, ``changed`` and ``to_frame()``.
    """
    return run_sanitize(from_memory(X, y), SanitizeOptions(k, threshold, scale))


def fit(
    X: Any,
    y: Any,
    learner: str = "majority",
    *,
    effort: str = "default",
    seed: int = 0,
    time_limit: float | None = None,
) -> Model:
    """Encode a table as `bounds` does, and fit the "majority" or "zero-one" classifier. The result can be saved."""
    settings = Settings(effort, seed, None, time_limit)
    return Model.fit(from_memory(X, y), learner, effort, settings.seed, time_limit)


def load_model(path: str | os.PathLike[str]) -> Model:
    """A model that `Model.save` or the ``fit`` command wrote."""
    return Model.load(Path(path))
