"""`stress` and `tradeoff`, for Python."""

from collections.abc import Mapping, Sequence
from typing import Any

from scipy import sparse

from flipbound._audit.estimator.examples import ModelInput, in_memory
from flipbound.compare.stress.attacks import ALL_ATTACKS
from flipbound.compare.stress.entry import BUDGETS, StressOptions, run_stress
from flipbound.compare.stress.results import Stress
from flipbound.compare.tradeoff.entry import AUDITED, run_tradeoff
from flipbound.compare.tradeoff.results import Tradeoff
from flipbound.data.arrays import encode_memory
from flipbound.data.dataset import Dataset
from flipbound.data.rows import as_rows
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.matrices import Matrix


def stress(
    X: Any,
    y: Any,
    estimators: Any = None,
    *,
    X_test: Any = None,
    y_test: Any = None,
    learners: Sequence[str] | None = None,
    attacks: Sequence[str] = ALL_ATTACKS,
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
        Labels: strings, numbers or booleans.
    estimators : estimator, list or dict, optional
        Your own scikit-learn classifier, a list of them, or a dict from names to them.
    X_test, y_test : array-like, optional
        Labelled rows to score on. By default a quarter of each class is held out.
    learners : sequence of str, optional
        The built-in ones to run beside yours: "logistic", "svm", "clip+logistic", "certified", "neighbours" and
        "partitions"; for two classes, also "majority", "zero-one" and "sanitize+logistic". By default, all but
        "neighbours" and "partitions".
    attacks : sequence of str, default=all
        Out of "point", "mean", "overlap", "beyond", "flips" and "optimised". The first two move one row, and the
        last two change labels only.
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
    data = _with_test_rows(X, y, X_test, y_test)
    if not isinstance(estimators, Mapping):
        listed = [] if estimators is None else estimators if isinstance(estimators, list | tuple) else [estimators]
        estimators = {f"yours {i}" if len(listed) > 1 else "yours": model for i, model in enumerate(listed, 1)}
    if taken := set(estimators) & set(options.learners_for(len(data.classes))):
        raise InputError(f"{min(taken)!r} is also the name of a built-in learner. Give your estimator another.")
    examples = estimators and _examples_of(X, y, X_test)
    own = {str(name): (model, examples) for name, model in estimators.items()}
    return run_stress(data, own, options, settings)


def tradeoff(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    limit: int = AUDITED,
    effort: str = "quick",
    seed: int = 0,
    n_jobs: int | None = None,
) -> Tradeoff:
    """Compare a model with more robust ones, by accuracy against the flipped labels that they are proven to withstand.

    The others are the same model with stronger penalties, `CertifiedClassifier` at several settings, and
    `PartitionClassifier` around the model. Those that give almost every row one class are left out. The most robust one
    that is as accurate as yours is recommended.

    Parameters
    ----------
    estimator : estimator or None
        Your classifier or Pipeline, as `audit` takes it. With None, only `CertifiedClassifier` is tried.
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, which are encoded for `CertifiedClassifier`.
    y : array-like of length m
        Labels of any number of classes.
    X_test, y_test : array-like, optional
        Labelled rows to score on. By default a quarter of each class is held out.
    limit : int, default=40
        How many test rows, drawn at random, your model is audited on. A joint proof takes up to 2,000, and the
        other figures are over all of them.
    effort : {"quick", "default", "thorough"}, default="quick"
        Of those audits.
    seed : int, default=0
        The same seed gives the same answers.
    n_jobs : int, optional
        Threads for the audits; all cores by default. The answers do not depend on it.

    Returns
    -------
    Tradeoff
        Each model's accuracy and proven flips, and the one that is ``recommended``.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> result = flipbound.tradeoff(RidgeClassifier(), X, y, [[5], [30]], ["no", "yes"])
    >>> result.to_frame().loc[0, ["model", "accuracy", "median_flips"]].tolist()
    ['yours', np.float64(1.0), np.float64(6.5)]
    """
    settings, data = Settings(effort, seed, n_jobs), _with_test_rows(X, y, X_test, y_test)
    return run_tradeoff(data, None if estimator is None else (estimator, _examples_of(X, y, X_test)), limit, settings)


def _with_test_rows(X: Any, y: Any, X_test: Any, y_test: Any) -> Dataset[Matrix]:
    if (X_test is None) != (y_test is None):
        raise InputError("Give both X_test and y_test, or neither.")
    return encode_memory(X, y, X_test, y_test, many=True)


def _examples_of(X: Any, y: Any, X_test: Any) -> ModelInput:
    """Put the rows in a container that they can be picked from. A training row stands in for missing test rows."""
    rows = X.tocsr() if sparse.issparse(X) else as_rows(X, "X")
    return in_memory(rows, y, rows[:1] if X_test is None else X_test, None)
