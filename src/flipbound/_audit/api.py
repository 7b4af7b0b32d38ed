"""`flipbound.audit`."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flipbound._audit.case import Case
from flipbound._audit.results import AuditResults
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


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
    from flipbound._audit.entry import run_audit
    from flipbound._audit.estimator.examples import in_memory
    from flipbound._audit.prepare import AuditOptions

    def warn(case: Case) -> None:
        for warning in case.record.warnings:
            warnings.warn(warning, stacklevel=4)

    examples, options = (
        in_memory(X, y, targets, desired, sample_weight, flippable),
        AuditOptions(threshold, pos_label, fit_params),
    )
    folder = None if out is None else Path(out)
    results = run_audit(estimator, examples, options, settings, deadline, folder, on_prepared=warn)
    results.warn_if_interrupted(stacklevel=3)
    return results
