"""One ranking of the rows for several models, by multiplicative weights."""

import numpy as np

STEPS = 30


def blended(influences: np.ndarray, needed: np.ndarray) -> tuple[np.ndarray, int]:
    """A weighted sum of the models' influences whose best rows soon give every model what it needs; and how soon.

    ``influences`` has the shape (models, classes, rows). Each step shifts weight to the models that fall short.
    """
    lengths = np.linalg.norm(influences.clip(0), axis=(1, 2)) + 1e-300
    influences, needed = influences / lengths[:, None, None], needed / lengths
    weights, attempts = np.ones(len(needed)), []
    for step in range(STEPS):
        blend = np.tensordot(weights / weights.sum(), influences, 1)
        order = np.argsort(-blend.max(axis=0), kind="stable")
        surplus = influences[:, blend.argmax(axis=0)[order], order].cumsum(axis=1) - needed[:, None]
        least = surplus.min(axis=0)
        last = int(np.argmax(least >= 0) if least.max() >= 0 else np.argmax(least))
        attempts.append((-min(least[last], 0), last, -least[last], step, weights))
        relative = surplus[:, last] - least[last]
        weights = weights * np.exp(-relative / (relative.max() + 1e-300) / np.sqrt(1 + step) / 2)
    _, last, _, _, weights = min(attempts)
    return np.tensordot(weights / weights.sum(), influences, 1), last + 1
