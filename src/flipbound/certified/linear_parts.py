"""Partitions of logistic regression: the ones that `fit` and `stress` use, and that can be saved as plain numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from flipbound.certified.base import VotingParts
from flipbound.certified.partition import PartitionClassifier
from flipbound.utils.matrices import Matrix

PART_SIZE = 100  # rows, by default


def partitioned_logistic(X: Matrix, n_partitions: int | None = None) -> PartitionClassifier:
    part = make_pipeline(StandardScaler(with_mean=isinstance(X, np.ndarray)), LogisticRegression(max_iter=1000))
    return PartitionClassifier(part, math.ceil(X.shape[0] / PART_SIZE) if n_partitions is None else n_partitions)


@dataclass(frozen=True, eq=False)
class LinearParts(VotingParts):
    """The parts that vote. Each has a score for every class, whose intercept is -inf if the part lacks that class."""

    coefficients: np.ndarray  # (parts, features, classes)
    intercepts: np.ndarray  # (parts, classes)

    @property
    def classes_(self) -> np.ndarray:  # type: ignore[override]
        return np.arange(self.intercepts.shape[1])

    @classmethod
    def of(cls, model: PartitionClassifier) -> LinearParts:
        """From a fitted `partitioned_logistic`."""
        parts, n_classes = [part for part in model.estimators_ if part is not None], len(model.classes_)
        coefficients = np.zeros((len(parts), model.n_features_in_, n_classes))
        intercepts = np.full((len(parts), n_classes), -np.inf)
        for part, slopes, offsets in zip(parts, coefficients, intercepts, strict=True):
            known = np.searchsorted(model.classes_, part.classes_)
            offsets[known] = 0
            if not isinstance(part, DummyClassifier):
                scaler, head = part
                scored = known[-len(head.coef_) :]  # of two classes, only the later has a score
                slopes[:, scored] = (head.coef_ / scaler.scale_).T
                offsets[scored] = head.intercept_ - scaler.with_mean * scaler.mean_ @ slopes[:, scored]
        return cls(coefficients, intercepts)

    def _votes(self, X: Matrix) -> np.ndarray:
        rows, parts = sparse.csr_array(X), zip(self.coefficients, self.intercepts, strict=True)
        return np.column_stack([(rows @ slopes + offsets).argmax(axis=1) for slopes, offsets in parts])
