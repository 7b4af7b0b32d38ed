"""Test rows: set some training rows aside where none are given, and score predictions on them."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from flipbound._audit.estimator.examples import Examples
from flipbound.data.dataset import Dataset
from flipbound.errors import InputError

HELD_OUT = 0.25  # of each class, where no test rows are given
FEWEST_ROWS = 4  # of a class, to hold some out

Data = TypeVar("Data", bound=Dataset[Any])


def split(y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep for training, and those to hold out."""
    if np.unique(y, return_counts=True)[1].min() < FEWEST_ROWS:
        raise InputError(
            f"A class has under {FEWEST_ROWS} rows, too few to hold some out. Add rows, or give test rows."
        )
    kept, held = train_test_split(np.arange(len(y)), test_size=HELD_OUT, stratify=y, random_state=seed % 2**32)
    return np.sort(kept), np.sort(held)


def hold_out(data: Data, kept: np.ndarray, held: np.ndarray) -> Data:
    """The rows ``kept`` stay for training. The rows ``held`` become the targets, with their labels as ``desired``."""
    return replace(
        data,
        X=_safe_indexing(data.X, kept),
        y=data.y[kept],
        row_ids=tuple(data.row_ids[i] for i in kept),
        positions=data.positions[kept],
        targets=_safe_indexing(data.X, held),
        desired=data.y[held],
        target_ids=tuple(data.row_ids[i] for i in held),
        **{"series": None} if isinstance(data, Examples) else {},  # type: ignore[arg-type]
    )


def balanced_accuracy(y: np.ndarray, predicted: np.ndarray) -> float:
    """Over the classes that ``y`` has. scikit-learn's warns if a prediction is of another."""
    return float(np.mean([np.mean(predicted[y == label] == label) for label in np.unique(y)]))
