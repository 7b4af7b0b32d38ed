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
    """Turn texts into vectors, which are cached on disk.

    Parameters
    ----------
    texts : iterable of str
        The texts.
    encoder : str or path-like, optional
        A Hugging Face model, which needs the ``text`` extra. Give either this or ``vectors``.
    vectors : path-like, optional
        A file of word vectors. A text gets the mean of its words' vectors.
    pooling : {"mean", "cls", "pooler"}, default="mean"
        How the encoder's output becomes one vector.
    max_tokens : int, default=256
        The encoder reads this much of a text.

    Returns
    -------
    ndarray of shape (n, d)
        A row for each text.

    Examples
    --------
    >>> import flipbound
    >>> from pathlib import Path
    >>> _ = Path("vectors.txt").write_text("good 1 0\\nfilm 0 1\\n")
    >>> flipbound.embed(["good film", "film"], vectors="vectors.txt").tolist()
    [[0.5, 0.5], [0.0, 1.0]]
    """
    cells = [text(cell) for cell in ([texts] if isinstance(texts, str) else texts)]
    if not cells:
        raise InputError("texts is empty. Give one or more texts.")
    encoder_name, vectors_name = (None if name is None else os.fspath(name) for name in (encoder, vectors))
    return embedding.embed(cells, Embedding(encoder_name, vectors_name, pooling, max_tokens))


def ip_relabel(X: Any, y: Any, targets: Any, desired: Any, *, C: float = 1.0) -> list[Ranking]:
    """Rank the training rows for each target by IP-relabel (Yang, Xu and Yu, 2024).

    It estimates each flip's influence on a logistic model's score, to first order. Nothing confirms its sets.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (m, d)
        Training rows. A frame may hold categories and gaps, and its index gives the ids.
    y : array-like of length m
        Labels of two classes: strings, numbers or booleans.
    targets : array, sparse matrix or data frame of shape (n, d)
        The target rows, or one row, with the columns of X.
    desired : label or array-like of length n
        The class to reach, for all targets or for each.
    C : float, default=1.0
        The model is ``LogisticRegression(C=C)``, on X as it is given.

    Returns
    -------
    list of Ranking
        One for each target.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> flipbound.ip_relabel(X, y, targets=[[2]], desired="no")[0].size
    1
    """
    if not isinstance(C, Real) or not 0 < float(C) < np.inf:
        raise InputError(f"C is {C!r}. Give a positive number.")
    data = from_memory(X, y, targets, desired)
    method = IPRelabel(data.X, data.y, C)
    return [method.rank(data.targets[[i]], sign) for i, sign in enumerate(data.desired.tolist())]


def transfer(results: Results, *, limit: int | None = None, seed: int = 0, n_jobs: int | None = None) -> Transfer:
    """Test whether the flips of a run move real learners.

    SGD is retrained with three losses after 0, r/4, r/2, r, 2r and 4r flips, where r is a target's upper bound.

    Parameters
    ----------
    results : Results
        From `bounds`, or from `audit` of "unknown" or of a list of models.
    limit : int, optional
        Take only the first so many targets.
    seed : int, default=0
        The same seed gives the same answers.
    n_jobs : int, optional
        Threads; all cores by default. The answers do not depend on it.

    Returns
    -------
    Transfer
        Success rates, and accuracies on the clean training labels.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> table = flipbound.transfer(flipbound.bounds(X, y, [[0.5]], "no")).to_frame()
    >>> table.victim.unique().tolist()
    ['hinge', 'log_loss', 'modified_huber']
    """
    return run_transfer(results, limit, Settings(seed=seed, n_jobs=n_jobs))
