"""Fit a model that can be saved, or open its file. Python and the command both come this way."""

import os
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from flipbound.certified.classifier import CertifiedClassifier
from flipbound.certified.linear_parts import LinearParts, partitioned_logistic
from flipbound.data.arrays import encode_memory
from flipbound.data.dataset import Dataset
from flipbound.errors import InputError, quoted
from flipbound.resilient.estimators import MajorityClassifier, ZeroOneClassifier
from flipbound.runs.settings import Settings
from flipbound.saved.file import METHODS, PARTITIONS, VOTING_LEARNERS, Voter, read_model
from flipbound.saved.model import Model
from flipbound.utils.matrices import Matrix

LEARNERS = {"majority": MajorityClassifier, "zero-one": ZeroOneClassifier}
ALL_LEARNERS = (*LEARNERS, *VOTING_LEARNERS)


def fit(
    X: Any,
    y: Any,
    learner: str = "majority",
    *,
    effort: str = "default",
    seed: int = 0,
    time_limit: float | None = None,
    robustness: float | None = None,
    n_partitions: int | None = None,
) -> Model:
    """Encode a table as `bounds` does, and fit a classifier that tampered rows cannot take over.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels: strings, numbers or booleans. The first two learners take two classes, and the others any number.
    learner : {"majority", "zero-one", "certified", "kernel", "ridge", "neighbours", "partitions"}, default="majority"
        `MajorityClassifier`; `ZeroOneClassifier`; `CertifiedClassifier`, by its default method or by one of the next
        three; or `PartitionClassifier` around logistic regression.
    effort : {"quick", "default", "thorough"}, default="default"
        A budget of steps, not of time.
    seed : int, default=0
        The same seed gives the same answers.
    time_limit : float, optional
        Seconds after which the best hyperplane so far is kept.
    robustness : float, optional
        For `CertifiedClassifier`: more gives larger certificates, and costs accuracy. By default 1.
    n_partitions : int, optional
        For "partitions". By default, one for every 100 rows.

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
    data = encode_memory(X, y, None, None, many=learner in VOTING_LEARNERS)
    return fit_model(data, learner, settings, robustness, n_partitions)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a saved model.

    Parameters
    ----------
    path : path-like
        A file that a model's ``save`` or the ``fit`` command wrote.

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
    return Model(**read_model(Path(path)))


def fit_model(
    data: Dataset[Matrix], learner: str, settings: Settings, robustness: float | None, n_partitions: int | None
) -> Model:
    if learner not in ALL_LEARNERS:
        raise InputError(f"The learner is {quoted(learner)}. Choose one of {', '.join(ALL_LEARNERS)}.")
    for name, value, takers in (
        ("A robustness", robustness, METHODS),
        ("A number of partitions", n_partitions, [PARTITIONS]),
        ("A time limit", settings.time_limit, LEARNERS),
    ):
        if value is not None and learner not in takers:
            raise InputError(f"{name} is for the learner {' or '.join(takers)}. Choose that, or leave it out.")
    if learner in LEARNERS:
        return _hyperplane(data.signed(), learner, settings)
    return _vote(data, learner, 1.0 if robustness is None else robustness, n_partitions)


def _hyperplane(data: Dataset[Matrix], learner: str, settings: Settings) -> Model:
    classifier = LEARNERS[learner](settings.effort, time_limit=settings.time_limit, random_state=settings.seed % 2**32)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No plane was found")  # the summary says so
        fitted = classifier.fit(data.X, data.y)
    return Model(
        learner=learner,
        classes=data.classes,
        class_count=tuple(fitted.class_count_.tolist()),
        errors=tuple(fitted.errors_.tolist()),
        optimum=fitted.optimum_,
        feature_names=data.feature_names,
        coef=tuple(fitted.coef_[0].tolist()),
        intercept=float(fitted.intercept_[0]),
        encoding=data.encoding,
        settings={"effort": settings.effort, "seed": settings.seed, **_provenance(data)},
    )


def _vote(data: Dataset[Matrix], learner: str, robustness: float, n_partitions: int | None) -> Model:
    voter: Voter
    settings: dict[str, Any]
    if learner == PARTITIONS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the certificate holds wherever a part's fit ends
            model = partitioned_logistic(data.X, n_partitions).fit(data.X, data.y)
        voter, settings = LinearParts.of(model), {"n_partitions": int(model.n_partitions)}
    else:
        voter = CertifiedClassifier(METHODS[learner], robustness=robustness).fit(data.X, data.y)
        settings = {"robustness": float(robustness)}
    return Model(
        learner=learner,
        classes=data.classes,
        class_count=tuple(np.bincount(data.y).tolist()),
        encoding=data.encoding,
        settings=settings | _provenance(data),
        _voter=voter,
    )


def _provenance(data: Dataset) -> dict[str, Any]:
    """Record the version, and how the training file was laid out."""
    found: dict[str, Any] = {"flipbound": version("flipbound")}
    if data.source:
        found |= {key: data.source[key] for key in ("train", "columns", "label") if key in data.source}
        found["id"] = data.source["options"]["id"]
    return found
