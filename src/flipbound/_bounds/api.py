"""`flipbound.bounds` and `flipbound.fewest_errors`."""

import os
from pathlib import Path
from typing import Any

from flipbound._bounds.algorithm1.options import RobustRange, chosen_method
from flipbound._bounds.interval import Interval
from flipbound._bounds.results import BoundsResults
from flipbound.errors import InputError
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


def bounds(
    X: Any,
    y: Any,
    targets: Any,
    desired: Any,
    *,
    method: str | RobustRange = "flipbound",
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> BoundsResults:
    """Bound the label flips needed before some hyperplane fits all labels and gives a target its desired class.

    This is the robustness r of "On Robustness of Linear Classifiers to Targeted Data Poisoning"
    (RobustRange). It speaks of all hyperplanes; `audit` speaks of one trained model.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels of two classes: strings, numbers or booleans.
    targets : array, sparse matrix or data frame of shape (n, d)
        The target rows, or one row, with the columns of X.
    desired : label or array-like of length n
        The class to reach, for all targets or for each.
    method : {"flipbound", "robustrange"} or RobustRange, default="flipbound"
        The last two run the paper's Algorithm 1, for comparison.
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    seed : int, default=0
        The same seed gives the same answers.
    n_jobs : int, optional
        Threads; all cores by default. The answers do not depend on it.
    time_limit : float, optional
        Seconds for the whole call, after which valid but looser bounds are returned. Ctrl-C does the same.
    out : path-like, optional
        A run folder to save the work in as it goes. The same call resumes it.
    client : distributed.Client or str, optional
        A Dask cluster, or its scheduler's address, to spread the targets over.

    Returns
    -------
    Results
        An `Interval` for each target, in their order. Its ``fewest_errors`` is the one without a target.

    Raises
    ------
    InputError
        If the input cannot be used. It names the bad row or column, and the cure.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> results = flipbound.bounds(X, y, targets=[[0.5]], desired="no")
    >>> results[0].lower, results[0].upper
    (2, 2)
    >>> results[0].flip_ids
    [1, 2]
    """
    if targets is None:
        raise InputError("targets is None. Give the target rows, or call fewest_errors(X, y).")
    settings = Settings(effort, seed, n_jobs, time_limit, client)
    return _solve(X, y, targets, desired, settings, chosen_method(method), None if out is None else Path(out))


def fewest_errors(
    X: Any,
    y: Any,
    *,
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
) -> Interval:
    """Bound the fewest training rows that any hyperplane gets wrong.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels of two classes: strings, numbers or booleans.
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    seed : int, default=0
        The same seed gives the same answers.
    n_jobs : int, optional
        Threads; all cores by default. The answers do not depend on it.
    time_limit : float, optional
        Seconds for the whole call, after which valid but looser bounds are returned. Ctrl-C does the same.

    Returns
    -------
    Interval
        The bounds, and the best hyperplane found. Its ``id`` and ``desired`` are None.

    Examples
    --------
    >>> import flipbound
    >>> fewest = flipbound.fewest_errors([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> fewest.lower, fewest.upper
    (1, 1)
    """
    return _solve(X, y, None, None, Settings(effort, seed, n_jobs, time_limit)).fewest_errors


def _solve(
    X: Any,
    y: Any,
    targets: Any,
    desired: Any,
    settings: Settings,
    method: RobustRange | None = None,
    folder: Path | None = None,
) -> BoundsResults:
    deadline = Deadline.after(settings.time_limit)
    # Imported here, so that the solvers' and the compiler's start counts towards the time limit.
    from flipbound._bounds.schedule import run_bounds
    from flipbound.data.arrays import from_memory

    results = run_bounds(from_memory(X, y, targets, desired), method, settings, deadline, folder)
    results.warn_if_interrupted(stacklevel=4)
    return results
