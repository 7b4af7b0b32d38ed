"""The two questions about label flips, and their run folders."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._audit.case import Case
from .._audit.results import AuditResults
from ..data.errors import InputError
from ..published.options import RobustRange, method_settings
from ..runs.bounds.results import BoundsResults, Interval
from ..runs.bounds.run import BoundsRun
from ..runs.recheck import open_checked
from ..runs.results import Results
from ..runs.settings import Settings
from ..runs.verification import Verification
from ..solvers.deadline import Deadline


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
    return _solve(X, y, targets, desired, Settings(effort, seed, n_jobs, time_limit, client), method, out)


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


def audit(
    estimator: Any,
    X: Any,
    y: Any,
    targets: Any,
    desired: Any = None,
    *,
    threshold: float | None = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    flippable: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> AuditResults:
    """For each target, bound the label flips needed before this model, trained again, gives it its desired class.

    Every set of flips is confirmed by a fresh fit of the whole estimator. Lower bounds are proven for ridge
    and L2 logistic regression behind transformers that ignore the labels; other models get 1 and the reason.

    Parameters
    ----------
    estimator : a classifier with ``fit`` and ``predict``, a Pipeline that ends in one, or a search
        Fitted or not; it is never changed.
    X, y, targets : as the estimator takes them. The index of a frame or series gives the ids.
    desired : one label, or one for each target; by default the model's second choice.
    threshold : float, optional
        ``pos_label`` is predicted from this probability up; from this score up if the model gives none.
    pos_label : label, optional
        The later class in sorted order by default.
    sample_weight : sequence of length m, optional
    flippable : booleans of length m, optional
        Which rows can be edited.
    fit_params : dict, optional
        Further keywords for every call of the estimator's ``fit``, such as a search's ``groups``.
    effort, seed, n_jobs, time_limit, out, client : as in `bounds`.
        The seed also goes to every unset ``random_state``.
    """
    settings = Settings(effort, seed, n_jobs, time_limit, client)
    deadline = Deadline.after(time_limit)
    from .._audit.entry import run_audit
    from .._audit.estimator.examples import in_memory
    from .._audit.prepare import AuditOptions

    def warn(case: Case) -> None:
        for warning in case.record.warnings:
            warnings.warn(warning, stacklevel=4)

    examples, options = (
        in_memory(X, y, targets, desired, sample_weight, flippable),
        AuditOptions(threshold, pos_label, fit_params),
    )
    folder = None if out is None else Path(out)
    results = run_audit(estimator, examples, options, settings, deadline, folder, on_prepared=warn)
    _warn_if_interrupted(results, 3)
    return results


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
    return load(folder).verification()


def _solve(
    X: Any, y: Any, targets: Any, desired: Any, settings: Settings, method: Any = "flipbound", out: Any = None
) -> BoundsResults:
    paper = method_settings(method)
    deadline = Deadline.after(settings.time_limit)
    # Imported here, so that load and verify bring in no solver and no compiler.
    from ..data.arrays import from_memory
    from ..runs.bounds.schedule import solve

    run = BoundsRun(from_memory(X, y, targets, desired), settings.effort, int(settings.seed), method=paper)
    results = solve(run, settings, deadline, None if out is None else Path(out), lambda *_: None)
    _warn_if_interrupted(results, 4)
    return results


def _warn_if_interrupted(results: Results, stacklevel: int) -> None:
    if results.interrupted:
        warnings.warn("Interrupted: the bounds hold, but some work was cut short.", stacklevel=stacklevel)
