"""For researchers: text as vectors, a baseline, and retraining on a run's flips."""

import os
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from flipbound.data.arrays import from_memory
from flipbound.data.cells import text
from flipbound.data.encoding import embedding
from flipbound.data.options import Embedding
from flipbound.errors import InputError
from flipbound.published.ip_relabel import IPRelabel, Ranking
from flipbound.published.transfer.entry import run_transfer
from flipbound.published.transfer.results import Transfer
from flipbound.runs.results import Results
from flipbound.runs.settings import Settings


def embed(
    texts: Iterable[Any],
    *,
    encoder: str | os.PathLike[str] | None = None,
    vectors: str | os.PathLike[str] | None = None,
    pooling: str = "mean",
    max_tokens: int = 256,
) -> np.ndarray:
    """A row for each text, from a Hugging Face ``encoder`` or the mean of word ``vectors``; cached on disk."""
    cells = [text(cell) for cell in ([texts] if isinstance(texts, str) else texts)]
    if not cells:
        raise InputError("texts is empty. Give one or more texts.")
    encoder_name, vectors_name = (None if name is None else os.fspath(name) for name in (encoder, vectors))
    return embedding.embed(cells, Embedding(encoder_name, vectors_name, pooling, max_tokens))


def ip_relabel(X: Any, y: Any, targets: Any, desired: Any, *, C: float = 1.0) -> list[Ranking]:
    """IP-relabel's ranking for each target, against ``LogisticRegression(C=C)`` on X as it is given.

    ``flips`` are the rows that should be enough to first order, or None. Nothing confirms them.
    """
    if not isinstance(C, Real) or not 0 < float(C) < np.inf:
        raise InputError(f"C is {C!r}. Give a positive number.")
    data = from_memory(X, y, targets, desired)
    method = IPRelabel(data.X, data.y, C)
    return [method.rank(data.targets[[i]], sign) for i, sign in enumerate(data.desired.tolist())]


def transfer(results: Results, *, limit: int | None = None, seed: int = 0, n_jobs: int | None = None) -> Transfer:
    """Retrain SGD with three losses after 0, r/4, r/2, r, 2r and 4r flips, for the first ``limit`` targets."""
    return run_transfer(results, limit, Settings(seed=seed, n_jobs=n_jobs))
