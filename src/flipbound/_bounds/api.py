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
    """For each target, bound the label flips needed before some hyperplane fits all labels and gives it its class.

    This is the robustness r of "On Robustness of Linear Classifiers to Targeted Data Poisoning"
    (RobustRange). It speaks of all hyperplanes, not of one trained model.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : sequence of length m
        Labels of two classes: strings, numbers or booleans.
    targets : like X, of shape (n, d), or one row
    desired : one label, or one for each target
    method : "flipbound", "robustrange" or a `RobustRange`
        The last two run the paper's Algorithm 1, for comparison.
    effort : {"quick", "default", "thorough"}
        A budget of steps, not of time.
    seed : int
    n_jobs : int, optional
        Threads; all cores by default. The answers do not depend on it.
    time_limit : float, optional
        Seconds for the whole call, after which valid but looser bounds are returned. Ctrl-C does the same.
    out : path, optional
        A run folder to save the work in as it goes. The same call resumes it.
    client : distributed.Client or a scheduler's address, optional
        A Dask cluster to spread the targets over.

    Raises
    ------
    InputError
        A ValueError that names the bad row or column and the cure.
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
    """Bound the fewest rows that any hyperplane gets wrong. The parameters are those of `bounds`."""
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
    from flipbound._bounds.entry import run_bounds
    from flipbound.data.arrays import from_memory

    results = run_bounds(from_memory(X, y, targets, desired), method, settings, deadline, folder)
    results.warn_if_interrupted(stacklevel=4)
    return results
