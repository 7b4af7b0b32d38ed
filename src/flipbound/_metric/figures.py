"""A metric as the attack sees it: the figure that some predictions give, and how to pull on their scores."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from flipbound._audit.estimator.refit import Predictions
from flipbound.evidence.metric.counts import Count, ModelMetric


def figure_of(metric: ModelMetric, predictions: Predictions) -> float:
    """Return the figure. With many classes, the AUC is the mean of each one's against the rest."""
    if metric.name != "auc":
        return float(metric.figure(predictions.classes))
    scores = predictions.scores
    responses = scores if scores.shape[1] == 2 or predictions.probabilities is None else predictions.probabilities
    areas = []
    for label, own, others in _against_rest(metric):
        ours, theirs = responses[own, label], np.sort(responses[others, label])
        wins = np.searchsorted(theirs, ours, "left") + np.searchsorted(theirs, ours, "right")  # a tie is half
        areas.append(wins.sum() / (2 * len(ours) * len(theirs)))
    return float(np.mean(areas))


def _against_rest(metric: ModelMetric) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """List each class of the labelled targets, with a mark on its own targets and one on the others."""
    labels = metric.labels
    assert labels is not None
    return [(c, labels == c, (labels != c) & (labels >= 0)) for c in np.unique(labels[labels >= 0]).tolist()]


def pulls(metric: ModelMetric, count: Count | None, scores: np.ndarray, width: float) -> np.ndarray:
    """Return the slope of the harm in each score, with each decision blurred over this width: (targets, classes)."""
    if count is None:
        return metric.sign * _auc_slopes(metric, scores, width)
    chances, is_wanted = softmax(scores / width, axis=1), np.arange(scores.shape[1]) == count.wanted[:, None]
    of_wanted = (chances * is_wanted).sum(axis=1, keepdims=True)
    # The chance of all other classes is added up, as taking it from 1 would round to 0 for a far target.
    slopes = np.where(is_wanted, (chances * ~is_wanted).sum(axis=1, keepdims=True), -chances) * of_wanted
    return metric.sign * count.each[:, None] * slopes


def loss_pulls(metric: ModelMetric, count: Count, scores: np.ndarray) -> np.ndarray:
    """Return the slopes of the targets' log loss, which is what a one-shot influence attack pulls on."""
    is_wanted = np.arange(scores.shape[1]) == count.wanted[:, None]
    return metric.sign * count.each[:, None] * (is_wanted - softmax(scores, axis=1))


def _auc_slopes(metric: ModelMetric, scores: np.ndarray, width: float) -> np.ndarray:
    """Count, for each target, those of the other kind whose scores it would soon pass."""
    slopes, scores = np.zeros_like(scores), scores - scores.mean(axis=1, keepdims=True)
    for label, own, others in _against_rest(metric):
        for moved, passed, sign in ((own, others, 1), (others, own, -1)):
            at, ordered = scores[moved, label], np.sort(scores[passed, label])
            for reach in width * np.array([0.5, 1.5, 4.5, 100]):
                near = np.searchsorted(ordered, at + reach) - np.searchsorted(ordered, at - reach)
                slopes[moved, label] += sign * near * (width / reach) ** 1.5 / (own.sum() * others.sum())
    return slopes - slopes.mean(axis=1, keepdims=True)
