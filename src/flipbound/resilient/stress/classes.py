"""An attack on any number of classes, which are numbered from 0. Among many, each is set against its nearest."""

import numpy as np
from sklearn.metrics import pairwise_distances

from flipbound.resilient.stress.attacks import ATTACKS, ONE_ROW, Attacker, Tampering
from flipbound.resilient.stress.flips import optimised_flips
from flipbound.utils.matrices import Matrix
from flipbound.utils.scaling import centres_and_spreads

OPTIMISED = "optimised"
ALL_ATTACKS = (*ATTACKS, OPTIMISED)
ON_LABELS = ("flips", OPTIMISED)


def tampered(
    X: Matrix, y: np.ndarray, numeric: np.ndarray, attack: str, budget: float, rng: np.random.Generator
) -> tuple[Tampering, Matrix, np.ndarray]:
    """What the attack does with this share of each class, and the rows and classes that result."""
    counts, labels = (budget * np.bincount(y)).astype(int), y.copy()
    if attack == "none":
        return Tampering(np.arange(0)), X, y
    if attack == OPTIMISED:
        rows, new_labels = optimised_flips(X, y, counts, rng)
        labels[rows] = new_labels
        return Tampering(rows), X, labels
    done = []
    for positive, negative, budgets in _pairs(X, y, counts)[: 1 if attack in ONE_ROW else None]:
        attacker = Attacker(X, (y == positive).astype(np.int8) - (y == negative), numeric, rng)
        done.append(ATTACKS[attack](attacker, *budgets))
        if attack in ON_LABELS:
            labels[done[-1].rows] = positive + negative - y[done[-1].rows]
    tampering = Tampering.joined(done)
    return tampering, attacker.applied(tampering)[0], labels


def _pairs(X: Matrix, y: np.ndarray, counts: np.ndarray) -> list[tuple[int, int, tuple[int, int]]]:
    """A positive and a negative class, and how many rows of each to tamper with."""
    if len(counts) == 2:
        return [(1, 0, (counts[1], counts[0]))]
    members = y == np.arange(len(counts))[:, None]
    distances = pairwise_distances(members / members.sum(axis=1, keepdims=True) @ X / centres_and_spreads(X)[1])
    np.fill_diagonal(distances, np.inf)
    return [(label, int(rival), (counts[label], 0)) for label, rival in enumerate(distances.argmin(axis=1))]
