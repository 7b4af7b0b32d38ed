"""The public functions: the user's data in, checked results out."""

import os
import warnings
from pathlib import Path
from typing import Any

from .data.errors import InputError
from .evidence.failure import VerificationError
from .runs.recheck import Verification, open_checked, verification
from .runs.results import Interval, Results
from .runs.run import Run
from .runs.settings import Settings
from .solvers.deadline import Deadline

__all__ = [
    "InputError",
    "Interval",
    "Results",
    "VerificationError",
    "bounds",
    "fewest_errors",
    "load",
    "verify",
]


def bounds(
    X: Any,
    y: Any,
    targets: Any,
    desired: Any,
    *,
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
) -> Results:
    """For each target, bound the label flips needed before some plane fits all labels and gives it its class.

    This is the robustness r of "On Robustness of Linear Classifiers to Targeted Data Poisoning"
    (RobustRange). It speaks of all planes, not of one trained model.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : sequence of length m
        Labels of two classes: strings, numbers or booleans.
    targets : like X, of shape (n, d), or one row
    desired : one label, or one for each target
    effort : {"quick", "default", "thorough"}
        A budget of steps, not of time.
    seed : int
    n_jobs : int, optional
        Threads; all cores by default. The answers do not depend on it.
    time_limit : float, optional
        Seconds for the whole call, after which valid but looser bounds are returned. Ctrl-C does the same.

    Raises
    ------
    InputError
        A ValueError that names the bad row or column and the cure.
    """
    if targets is None:
        raise InputError("targets is None. Give the target rows, or call fewest_errors(X, y).")
    return _solve(X, y, targets, desired, Settings(effort, seed, n_jobs, time_limit))


def fewest_errors(
    X: Any,
    y: Any,
    *,
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
) -> Interval:
    """Bound the fewest rows that any plane gets wrong. The parameters are those of `bounds`."""
    return _solve(X, y, None, None, Settings(effort, seed, n_jobs, time_limit)).fewest_errors


def load(folder: str | os.PathLike[str]) -> Results:
    """The results in a run folder. They are verified on the way in, and it raises as `verify` does."""
    return open_checked(Path(folder))


def verify(folder: str | os.PathLike[str]) -> Verification:
    """Derive every number in the folder's results.csv from its evidence, with no solver.

    Raises
    ------
    VerificationError
        Names the file and the step that fails.
    """
    return verification(load(folder))


def _solve(X: Any, y: Any, targets: Any, desired: Any, settings: Settings) -> Results:
    deadline = Deadline.after(settings.time_limit)
    # Imported here, so that load and verify bring in no solver and no compiler.
    from .data.arrays import from_memory
    from .runs.schedule import solve

    run = Run(from_memory(X, y, targets, desired), settings.effort, int(settings.seed))
    results = solve(run, settings, deadline, None, lambda *_: None)
    if results.interrupted:
        warnings.warn("Interrupted: the bounds hold, but some work was cut short.", stacklevel=3)
    return results
