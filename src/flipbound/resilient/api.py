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
    """Tamper with the rows in each way and at each budget, train every learner, and score it.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels of two classes: strings, numbers or booleans.
    estimators : estimator, list or dict, optional
        Your own scikit-learn classifier, a list of them, or a dict from names to them.
    X_test, y_test : array-like, optional
        Labelled rows to score on. By default a quarter of each class is held out.
    learners : sequence of str, default=all
        The built-in ones to run beside yours: "majority", "zero-one", "logistic", "svm", "sanitize+logistic" and
        "clip+logistic".
    attacks : sequence of str, default=all
        Out of "point", "mean", "overlap", "beyond" and "flips". The first two move one row.
    budgets : sequence of float, default=(0.05, 0.15, 0.3, 0.45)
        Shares of each class to tamper with.
    trials : int, default=1
        Random draws of each attack, of which the worst for each learner is reported.
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    seed : int, default=0
        The same seed gives the same answers.
    n_jobs : int, optional
        Threads; all cores by default. The answers do not depend on it.

    Returns
    -------
    Stress
        V and held-out accuracy for each learner, attack and budget.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> result = flipbound.stress(X, y, learners=["majority", "svm"], attacks=["point"])
    >>> result.to_frame().query("attack == 'point'")[["learner", "V"]]
        learner    V
    1  majority  0.0
    3       svm  1.0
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
    examples = estimators and in_memory(rows, y, rows[:1] if X_test is None else X_test, None)
    own = {str(name): (model, examples) for name, model in estimators.items()}
    return run_stress(data, own, options, settings)


def sanitize(X: Any, y: Any, k: int = NEIGHBOURS, threshold: float = THRESHOLD, *, scale: bool = True) -> Sanitized:
    """Relabel the rows that their nearest neighbours outvote.

    All rows are judged on the labels as they are given.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels of two classes: strings, numbers or booleans.
    k : int, default=10
        How many other rows vote.
    threshold : float, default=0.7
        The share of them, from 0.5 to 1, that it takes to change a label.
    scale : bool, default=True
        Whether numeric columns count in units of their robust spread.

    Returns
    -------
    Sanitized
        The new labels, and which rows changed.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [10], [11], [12], [13]], [0, 1, 0, 0, 1, 1, 1, 1]
    >>> flipbound.sanitize(X, y, k=3).labels.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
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
    """Encode a table as `bounds` does, and fit a classifier that tampered rows cannot take over.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels of two classes: strings, numbers or booleans.
    learner : {"majority", "zero-one"}, default="majority"
        `MajorityClassifier` or `ZeroOneClassifier`.
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    seed : int, default=0
        The same seed gives the same answers.
    time_limit : float, optional
        Seconds after which the best hyperplane so far is kept.

    Returns
    -------
    Model
        The classifier together with its encoding, which can be saved.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> flipbound.fit(X, y).predict([[1], [4]]).tolist()
    ['yes', 'no']
    """
    settings = Settings(effort, seed, None, time_limit)
    return Model.fit(from_memory(X, y), learner, effort, settings.seed, time_limit)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a saved model.

    Parameters
    ----------
    path : path-like
        A file that `Model.save` or the ``fit`` command wrote.

    Returns
    -------
    Model
        As it was saved.

    Examples
    --------
    >>> import flipbound
    >>> flipbound.fit([[0], [1]], ["no", "yes"]).save("model.json")
    >>> flipbound.load_model("model.json").classes
    ('no', 'yes')
    """
    return Model.load(Path(path))
