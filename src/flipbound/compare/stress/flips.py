"""Flips that are chosen to cost a learner accuracy, where random ones mostly cancel out.

Ridge stands in for the victim, as its scores are linear in the labels. The attack alternates between fitting it and
choosing the flips that most raise its smoothed error on the clean labels, as ALFA does (Xiao, Xiao and Eckert, 2012).
Averaging the labels between rounds, in Frank-Wolfe steps, keeps it from swinging to and fro.
"""

import numpy as np
from scipy.special import expit

from flipbound.certified.ridge import RidgeFeatures
from flipbound.utils.matrices import Matrix

PENALTY = 0.03  # the stand-in's robustness: little, like most victims
WIDTHS = np.geomspace(0.5, 0.05, 12)  # of the smoothed error in each round, as a lead in the share of the vote
STARTS = 4


def optimised_flips(
    X: Matrix, y: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Choose at most ``counts[c]`` rows of each class c, and a new class for each. Classes are numbered from 0."""
    features = RidgeFeatures.fit(X, PENALTY, scale=True).rows
    features = features / (features[0, -1] * np.sqrt(len(y)))  # so that its scores are features @ features.T @ votes
    votes, tried = np.eye(len(counts)), []
    for _ in range(STARTS):
        pull = features @ rng.standard_normal((features.shape[1], len(counts)))
        mean_votes = votes[y]
        for round_, width in enumerate(WIDTHS):
            labels = _best_labels(pull, y, counts)
            tried.append((np.mean((features @ (features.T @ votes[labels])).argmax(axis=1) != y), labels))
            mean_votes += 2 / (round_ + 2) * (votes[labels] - mean_votes)
            pull = features @ (features.T @ _error_slopes(features @ (features.T @ mean_votes), y, width))
    labels = max(tried, key=lambda attempt: attempt[0])[1]
    return np.flatnonzero(labels != y), labels[labels != y]


def _error_slopes(scores: np.ndarray, y: np.ndarray, width: float) -> np.ndarray:
    """Differentiate the smoothed number of errors with respect to each row's scores."""
    rows, votes = np.arange(len(y)), np.eye(scores.shape[1])
    rivals = np.where(votes[y] > 0, -np.inf, scores).argmax(axis=1)
    wrong = expit((scores[rows, rivals] - scores[rows, y]) / width)
    return (wrong * (1 - wrong))[:, None] * (votes[rivals] - votes[y])


def _best_labels(pull: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Choose the labels within the budget that maximise the sum of ``pull``, a value for each row and class."""
    gains, labels = pull.max(axis=1) - pull[np.arange(len(y)), y], y.copy()
    for label, count in enumerate(counts):
        rows = np.flatnonzero(y == label)
        rows = rows[np.argsort(-gains[rows], kind="stable")[:count]]
        labels[rows] = pull[rows].argmax(axis=1)
    return labels
