"""`flipbound.audit_metric`."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flipbound._audit.audited import AuditedModel
from flipbound._metric.results import MetricResults
from flipbound.errors import InputError, listing, quoted
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline

if TYPE_CHECKING:
    from flipbound._audit.estimator.examples import ModelInput


def audit_metric(
    estimator: Any,
    X: Any,
    y: Any,
    targets: Any,
    *,
    metric: str = "accuracy",
    budget: Any = None,
    direction: str | None = None,
    target_labels: Any = None,
    groups: Any = None,
    threat: str = "flip",
    sources: Any = None,
    threshold: float | None = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    flippable: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    freeze: bool = False,
    up_to: int | None = None,
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> MetricResults:
    """Bound what one set of changes to the training set can do to a figure of the whole model, such as its accuracy.

    `audit` gives each target an attacker of its own. Here one attacker has one budget for all targets. For each budget
    you get the worst figure that a set was found to give, what random changes give, and a limit that is proven.

    Parameters
    ----------
    estimator : estimator, list of estimators or "unknown"
        As in `audit`. With a list, each figure is that of the model which is harmed least.
    X : array-like of length m
        Training rows, as the estimator takes them.
    y : array-like of length m
        Their labels.
    targets : array-like of length n
        The rows that the figure is measured on, such as a test set.
    metric : {"accuracy", "balanced_accuracy", "changed", "positive_rate", "rate_gap", "auc"}, default="accuracy"
        "changed" is the share of decisions that change. "positive_rate" is the share of targets that get
        ``pos_label``, and "rate_gap" is the highest such rate of any group less the lowest. "auc" gets no proof.
    budget : int, str or list of those, optional
        A number of changes, or a percentage of the rows such as "2%". By default 0.1%, 0.5% and 1%.
    direction : {"down", "up"}, optional
        The way that the attacker wants the figure to go. By default the harmful way; "positive_rate" needs it.
    target_labels : array-like of length n, optional
        The targets' true labels, for the accuracies and the AUC. A target with None is left out of those.
    groups : array-like of length n, or str, optional
        For "rate_gap": each target's group, or the name of a column of ``targets``.
    threat : {"flip", "remove"}, default="flip"
        As in `audit`, like all that follow.
    sources : array-like of length m, optional
        Where each row comes from. Budgets then count sources.
    threshold : float, optional
        ``pos_label`` is predicted from this probability up.
    pos_label : label, optional
        The positive class. By default, the second of two in sorted order.
    sample_weight : array-like of length m, optional
        The rows' weights in every fit.
    flippable : array-like of m booleans, optional
        Which rows can be edited.
    fit_params : dict, optional
        Further keywords for every call of the estimator's ``fit``.
    freeze : bool, default=False
        Whether to train only the last model again.
    up_to : int, optional
        A greater budget is lowered to this one.
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    seed : int, default=0
        The same seed gives the same answers.
    n_jobs : int, optional
        Threads; all cores by default.
    time_limit : float, optional
        Seconds for the whole call, after which valid but looser figures are returned.
    out : path-like, optional
        A run folder to save the work in as it goes. The same call resumes it.
    client : distributed.Client or str, optional
        A Dask cluster to spread the budgets and targets over.

    Returns
    -------
    MetricResults
        The figures for each budget, rising.

    Raises
    ------
    InputError
        If the input cannot be used. It names the bad row or column, and the cure.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[i] for i in range(20)], 10 * ["no"] + 10 * ["yes"]
    >>> (item,) = flipbound.audit_metric(RidgeClassifier(), X, y, X, target_labels=y, budget=2)
    >>> item.clean, item.attacked, item.proven
    (1.0, 0.9, 0.85)
    """
    settings = Settings(effort, seed, n_jobs, time_limit, client)
    deadline = Deadline.after(time_limit)
    # These are imported here, so that the deadline counts their time.
    from flipbound._audit.prepare import AuditOptions, examples_for
    from flipbound._metric.prepare import MetricOptions
    from flipbound._metric.run import run_metric

    def warn(audited: AuditedModel) -> None:
        for warning in audited.record.warnings:
            warnings.warn(warning, stacklevel=4)

    asked = MetricOptions(metric, budget, direction)
    options = AuditOptions(threshold, pos_label, fit_params, threat, freeze=freeze, up_to=up_to)
    roles = {"weight": sample_weight, "flippable": flippable, "sources": sources}
    examples = examples_for(estimator, X, y, targets, None, target_labels, roles)
    examples = examples if groups is None else _with_groups(examples, groups, targets)
    folder = None if out is None else Path(out)
    results = run_metric(estimator, examples, options, asked, settings, deadline, folder, on_prepared=warn)
    results.warn_if_interrupted(stacklevel=3)
    return results


def _with_groups(examples: "ModelInput", groups: Any, targets: Any) -> "ModelInput":
    from flipbound.data.roles import TARGET_GROUPS
    from flipbound.runs.groups import read_groups

    if isinstance(groups, str):
        if groups not in (columns := list(getattr(targets, "columns", ()))):
            raise InputError(
                f"targets has no column {quoted(groups)} to group by; it has {listing(columns) or 'no names'}. Name "
                "one of its columns, or give each target's group."
            )
        groups = targets[groups]
    cells, notes = read_groups(groups, examples.target_ids, None)
    return replace(examples, roles=examples.roles | {TARGET_GROUPS: cells}, notes=(*examples.notes, *notes))
