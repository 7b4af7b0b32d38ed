"""`flipbound.audit` and `flipbound.audit_coefficients`."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flipbound._audit.audited import AuditedModel
from flipbound._audit.results.results import AuditResults
from flipbound.runs.settings import Settings
from flipbound.utils.deadline import Deadline


def audit(
    estimator: Any,
    X: Any,
    y: Any,
    targets: Any,
    desired: Any = None,
    *,
    threat: str = "flip",
    sources: Any = None,
    threshold: float | None = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    flippable: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    target_labels: Any = None,
    freeze: bool = False,
    up_to: int | None = None,
    effort: str = "default",
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    out: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> AuditResults:
    """Bound the changes to the training set that make this model, trained again, give a target its desired class.

    Every set of changes is confirmed by a fresh fit of the whole estimator. Lower bounds are proven for logistic
    regression, ridge and LinearSVC behind transformers that ignore the labels; other models get 1 and the reason.

    Parameters
    ----------
    estimator : estimator, list of estimators or "unknown"
        A classifier with ``fit`` and ``predict``, a Pipeline that ends in one, or a search. It may be fitted or
        not, and is never changed. A search is repeated in every refit, unless ``freeze`` is set.
        With a list, one set of flips must give the desired class in every model.
        "unknown" asks for flips that move linear learners in general, of which nothing is proved.
    X : array-like of length m
        Training rows, as the estimator takes them. The index of a frame or series gives the ids.
    y : array-like of length m
        Their labels.
    targets : array-like of length n
        The rows whose decisions are audited, in the same form as X.
    desired : label or array-like of length n, optional
        The class to reach, for all targets or for each. By default, any class but the model's decision.
    threat : {"flip", "remove"}, default="flip"
        Whether an attacker changes rows' labels, or takes rows out of the training set.
    sources : array-like of length m, optional
        Where each row comes from, such as its branch or annotator. The bounds then count sources, and whoever owns
        one may change any of its rows.
    threshold : float, optional
        ``pos_label`` is predicted from this probability up; from this score up if the model gives none.
        By default the model's own ``predict`` decides.
    pos_label : label, optional
        The positive class. By default, the second in sorted order.
    sample_weight : array-like of length m, optional
        The rows' weights in every fit.
    flippable : array-like of m booleans, optional
        Which rows can be edited. By default, all.
    fit_params : dict, optional
        Further keywords for every call of the estimator's ``fit``, such as a search's ``groups``.
    target_labels : array-like of length n, optional
        The targets' true labels, with None for one that is not known. They give the model's accuracy and
        `Results.certified_accuracy`, and change no bound.
    freeze : bool, default=False
        Whether to fit everything but the last model once, on the clean rows: the features are computed once, a search
        keeps its choice, and a single calibrator or a tuned cut-off keeps its map. Both bounds are then about training
        only that last model again. It gets a proof for many pipelines that otherwise have none.
    up_to : int, optional
        Pursue neither bound beyond this many changes. A target that is proven to withstand them gets no further proof,
        search or refit, and has the status "withstands".
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    seed : int, default=0
        The same seed gives the same answers. It also goes to every unset ``random_state``.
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
        A `Decision` for each target, in their order.

    Raises
    ------
    InputError
        If the input cannot be used. It names the bad row or column, and the cure.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> results = flipbound.audit(RidgeClassifier(), X, y, targets=[[0.5]])
    >>> results[0].prediction, results[0].desired, results[0].lower, results[0].upper
    ('yes', 'no', 2, 2)
    """
    settings = Settings(effort, seed, n_jobs, time_limit, client)
    deadline = Deadline.after(time_limit)
    # These are imported here, so that the deadline counts their time.
    from flipbound._audit.estimator.subjects import Subject
    from flipbound._audit.prepare import AuditOptions, examples_for
    from flipbound._audit.run import run_audit

    def warn(audited: AuditedModel) -> None:
        for warning in audited.record.warnings:
            warnings.warn(warning, stacklevel=4)

    subject, targets = (targets, None) if isinstance(targets, Subject) else (Subject(), targets)
    options = AuditOptions(threshold, pos_label, fit_params, threat, subject, freeze, up_to)
    roles = {"weight": sample_weight, "flippable": flippable, "sources": sources}
    examples = examples_for(estimator, X, y, subject.rows(X, targets), desired, target_labels, roles)
    folder = None if out is None else Path(out)
    results = run_audit(estimator, examples, options, settings, deadline, folder, on_prepared=warn)
    results.warn_if_interrupted(stacklevel=3)
    return results


def audit_coefficients(
    estimator: Any, X: Any, y: Any, features: Any = None, *, significance: float | None = None, **options: Any
) -> AuditResults:
    """Bound the changes to the training set that reverse each coefficient's sign, or end its significance.

    A positive coefficient favours the later of the two classes, in sorted order.

    Parameters
    ----------
    estimator : estimator
        A linear classifier of two classes, or a Pipeline that ends in one.
    X : array-like of length m
        Training rows, as the estimator takes them.
    y : array-like of length m
        Their labels.
    features : list of str or int, optional
        Names or positions among the columns that the classifier is given. By default, all of them.
    significance : float, optional
        A level such as 0.05. The changes are then counted until the p-value of the coefficient's Wald test reaches
        it, which is the *fragility index*. It needs a logistic model without a penalty, from statsmodels or
        scikit-learn. A fitted one from statsmodels keeps its covariance type.
    **options : dict
        Any keyword of `audit` that is not about targets, such as ``threat``, ``sources`` or ``out``.

    Returns
    -------
    Results
        A `Decision` for each feature, with its name as the id and its coefficient as the score. A coefficient of 0
        has no sign, and gets bounds of 0. With ``significance``, its probability is its p-value, and one that is not
        significant gets bounds of 0.

    Examples
    --------
    >>> import flipbound
    >>> from sklearn.linear_model import RidgeClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [6]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> (item,) = flipbound.audit_coefficients(RidgeClassifier(), X, y)
    >>> item.id, item.prediction, item.lower, item.upper
    ('x0', 'negative', 2, 2)
    """
    from flipbound._audit.estimator.subjects import of_coefficients

    return audit(estimator, X, y, of_coefficients(features, significance), **options)
