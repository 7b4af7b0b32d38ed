"""Train on some rows and test on others: the split, the user's own model, and the score."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from flipbound._audit.estimator.examples import ModelInput
from flipbound._audit.estimator.refit import Refitter, words_of_cause
from flipbound._audit.estimator.unwrap import unwrap
from flipbound.data.dataset import Dataset
from flipbound.errors import InputError, quoted

HELD_OUT = 0.25  # of each class, where no test rows are given
FEWEST_ROWS = 4  # of a class, to hold some out

Data = TypeVar("Data", bound=Dataset[Any])


def split(y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to keep for training, and those to hold out."""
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
        **{"series": None} if isinstance(data, ModelInput) else {},  # type: ignore[arg-type]
    )


def balanced_accuracy(y: np.ndarray, predicted: np.ndarray) -> float:
    """Average the recall of the classes in ``y``. scikit-learn's own warns if a prediction is of another class."""
    return float(np.mean([np.mean(predicted[y == label] == label) for label in np.unique(y)]))


def refitter_of(estimator: Any, examples: ModelInput, seed: int) -> Refitter:
    model = unwrap(estimator, seed, None, None, examples)
    return Refitter(model.template, examples, model.cut_off, model.positive(examples.labels, None))


def failure_on_clean_rows(name: str, error: Exception) -> InputError:
    return InputError(f"{quoted(name)} fails on the clean rows, so correct it or the data: {words_of_cause(error)}")
