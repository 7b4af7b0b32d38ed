"""One set of changes for all targets: the joint limit beside counting one by one, and the attack beside its peers."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import LinearSVC

import flipbound
from flipbound._audit.estimator.examples import in_memory
from flipbound._audit.prepare import AuditOptions
from flipbound._metric.attack import Victim
from flipbound._metric.figures import figure_of, loss_pulls
from flipbound._metric.prepare import MetricOptions, prepared
from flipbound._metric.standins import stand_in_for
from flipbound.runs.settings import Settings

from .jobs import Job, logistic

LIMITS_HEADER = (
    "Data",
    "Model",
    "Flips",
    "Clean",
    "Each alone",
    "Proven",
    "Attacked",
    "Proven loss, of alone",
    "Seconds",
)
ATTACKS_HEADER = ("Data", "Model", "Metric", "Changes", "Random", "Most confident", "One-shot", "Ours", "Over the best")
MODELS = {
    "ridge": RidgeClassifier(),
    "certified ridge": flipbound.CertifiedClassifier("ridge"),
    "kernel": flipbound.CertifiedClassifier("kernel"),
    "neighbours": flipbound.CertifiedClassifier("neighbours"),
    "100 partitions": flipbound.PartitionClassifier(RidgeClassifier(), 100),
    "500 partitions": flipbound.PartitionClassifier(RidgeClassifier(), 500),
    "logistic": logistic(),
    "logistic, lbfgs": LogisticRegression(max_iter=1000),
    "SVM": LinearSVC(tol=1e-8),
    "forest": RandomForestClassifier(30, random_state=0),
}
TWO_BUDGETS = ["0.5%", "1%"]
LIMITS = [
    *((data, model, TWO_BUDGETS) for data in ("adult", "pendigits_full") for model in list(MODELS)[:4]),
    ("adult", "500 partitions", TWO_BUDGETS),
    ("pendigits_full", "500 partitions", TWO_BUDGETS),
    ("mnist", "neighbours", [2000, 3000]),
    ("german_credit", "logistic", None),
    ("adult_woe", "logistic", None),
    ("adult", "logistic, lbfgs", None),
]
ATTACKS = [
    ("german_credit", "logistic", {}),
    ("german_credit", "logistic", {"threat": "remove"}),
    ("german_credit", "SVM", {"metric": "balanced_accuracy"}),
    ("german_credit", "forest", {}),
    ("german_credit", "ridge", {"metric": "auc"}),
    ("letter_d_o", "logistic", {"metric": "changed"}),
    ("adult_bins", "logistic", {"metric": "positive_rate", "direction": "up"}),
    ("adult", "logistic, lbfgs", {}),
    ("adult", "ridge", {}),
    ("pendigits_full", "logistic", {}),
    ("pendigits_full", "ridge", {}),
    ("pendigits_full", "neighbours", {}),
    ("pendigits_full", "100 partitions", {}),
    ("sst2_bert", "certified ridge", {}),
]


def _job(folder: Path, data: str, model: str) -> tuple[Any, Job]:
    if data == "mnist":
        with np.load(folder / "mnist.npz") as arrays:
            return MODELS[model], Job(None, *(arrays[name] for name in ("X_train", "y_train", "X_test", "y_test")))
    job = Job.load(folder, data).with_model(MODELS[model])
    if data == "german_credit":  # its first quarter is held out, as a hundred targets make too coarse a figure
        X, y = pd.concat([job.X_test, job.X]), np.append(job.y_test, job.y)
        job = replace(job, X=X[250:], y=y[250:], X_test=X[:250], y_test=y[:250])
    if isinstance(job.head, flipbound.PartitionClassifier):  # it takes no step that is fitted to all rows
        encoder = clone(job.encoder).set_params(sparse_threshold=0).fit(job.X)
        return job.head, replace(job, X=encoder.transform(job.X), X_test=encoder.transform(job.X_test))
    return job.model, job


def limits(folder: Path) -> Iterator[tuple[str, ...]]:
    for data, name, budget in LIMITS:
        (model, job), start = _job(folder, data, name), time.process_time()
        results = flipbound.audit_metric(
            model, job.X, job.y, job.X_test, budget=budget, target_labels=job.y_test, n_jobs=1
        )
        seconds = f"{time.process_time() - start:.0f}"
        for i, item in enumerate(results):
            figures = (f"{figure:.1%}" for figure in (item.clean, item.one_by_one, item.proven, item.attacked))
            ratio = (item.clean - item.proven) / (item.clean - item.one_by_one)
            yield data * (not i), name * (not i), f"{item.budget:,}", *figures, f"{ratio:.2f}", seconds * (not i)


def attacks(folder: Path) -> Iterator[tuple[str, ...]]:
    """Each cell is the harm in points, by a fresh fit."""
    ratios = []
    for data, name, options in ATTACKS:
        model, job = _job(folder, data, name)
        with patch("flipbound._metric.run.prove"):  # only the attack is compared, so the proofs are spared
            results = flipbound.audit_metric(
                model, job.X, job.y, job.X_test, budget=TWO_BUDGETS, target_labels=job.y_test, n_jobs=1, **options
            )
        peers = Peers(model, job, options)
        for i, item in enumerate(results):
            harms = [
                peers.sign * (figure - item.clean)
                for figure in (item.random, *peers.figures(item.budget), item.attacked)
            ]
            ratios.append(harms[-1] / max(*harms[:-1], 1 / len(job.y_test)))
            asked = ", ".join(options.values()) or "accuracy"
            names = (cell * (not i) for cell in (data, name, asked))
            yield *names, f"{item.budget:,}", *(f"{100 * harm:.1f}" for harm in harms), f"{ratios[-1]:.2f}"
    yield (
        "Least; mean; geometric mean",
        *[""] * 7,
        f"{min(ratios):.2f}; {fmean(ratios):.2f}; {geometric_mean(ratios):.2f}",
    )


class Peers:
    """The rows that the model is surest of; and those with the most first-order influence on the targets."""

    def __init__(self, model: Any, job: Job, options: dict[str, str]) -> None:
        examples = in_memory(job.X, job.y, job.X_test, None, job.y_test)
        asked = MetricOptions(options.get("metric", "accuracy"), None, options.get("direction"))
        threat = AuditOptions(threat=options.get("threat", "flip"))
        self.family, question = prepared(model, examples, threat, asked, Settings(n_jobs=1))
        self.metric = question.of(self.family.audited)
        self.sign = self.metric.sign

    def figures(self, k: int) -> tuple[float, float]:
        y, scores = self.family.problem.y, self.family.scores
        is_own = np.arange(scores.shape[1]) == y[:, None]
        leads = scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)
        confident = self._figure(np.argsort(-leads)[:k], np.where(is_own, np.inf, scores).argmin(axis=1))
        shots = [
            self._figure(self.family.problem.threat.worst_set(each.max(axis=0), k), each.argmax(axis=0))
            for each in self._influences()
        ]
        return confident, max(shots, key=lambda figure: self.sign * figure)

    def _influences(self) -> list[np.ndarray]:
        """On the targets' log loss, and on the metric with decisions blurred over three widths. The best counts."""
        stand_in = stand_in_for(self.family)
        victim, clean = Victim(stand_in, self.metric.among(stand_in.targets)), stand_in.clean
        by_loss = replace(victim.metric, name="accuracy") if self.metric.name == "auc" else victim.metric
        on_loss = loss_pulls(by_loss, by_loss.count(clean.predictions.classes), clean.predictions.scores)
        return [
            stand_in.influences(pulls, clean, 0) for pulls in (on_loss, *map(victim.clean_pulls, (0.05, 0.15, 0.3)))
        ]

    def _figure(self, rows: np.ndarray, labels: np.ndarray) -> float:
        y = self.family.problem.y.copy()
        y[rows] = self.family.problem.threat.new_classes(labels[rows])
        with warnings.catch_warnings(action="ignore"):
            return figure_of(self.metric, self.family.clean.refitter.fit(y).predict_targets())
