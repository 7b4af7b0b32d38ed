"""What an audit is about: the rows as the classifier sees them, the model, and its clean decisions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.dataset import Matrix
from ...evidence.model.objective import Form
from ..archive import Archive

ARRAYS = (
    "X", "targets", "y", "weights", "flippable", "positions", "desired", "prediction", "refit_prediction", "score",
    "probability", "units",
)  # fmt: skip
NAMES = ("classes", "row_ids", "target_ids", "feature_names", "model")


@dataclass(frozen=True, eq=False)
class Case:
    """Classes are numbered from 0 in the order of ``classes``.

    Attributes
    ----------
    prediction, score, probability : of the fitted model if one was given, or else of the clean fit.
    refit_prediction : of a fresh fit on the clean labels.
    model : its ``name``, ``description`` and ``warnings``, the
        ``form`` of its objective or the ``reason`` that it has none, the
        ``threshold`` and its ``response``, the ``positive`` class, and its ``random_states``. Plain JSON.
    """

    X: Matrix
    targets: Matrix
    y: np.ndarray
    weights: np.ndarray
    flippable: np.ndarray
    positions: np.ndarray
    desired: np.ndarray
    prediction: np.ndarray
    refit_prediction: np.ndarray
    score: np.ndarray
    probability: np.ndarray  # NaN if the model gives none
    units: np.ndarray  # (d, 2): a factor and an offset that give each feature in the user's units, for display
    classes: tuple[Any, ...]
    row_ids: tuple[Any, ...]
    target_ids: tuple[Any, ...]
    feature_names: tuple[str, ...]
    model: dict[str, Any]
    notes: tuple[str, ...]
    encoding: dict[str, Any]
    source: dict[str, Any] | None

    @property
    def form(self) -> Form | None:
        return self.model["form"] and Form(**self.model["form"])

    @property
    def open(self) -> np.ndarray:
        """Which targets have a question left: their decision is reproduced, and is not the desired one."""
        return (self.prediction == self.refit_prediction) & (self.prediction != self.desired)

    @classmethod
    def read(cls, archive: Archive, manifest: dict[str, Any]) -> Case:
        codes = range(len(archive.names["classes"]))
        case = cls(
            archive.matrix("X", "row_ids"),
            archive.matrix("targets", "target_ids"),
            archive.vector("y", "row_ids", np.int64, codes),
            archive.vector("weights", "row_ids", np.float64),
            archive.vector("flippable", "row_ids", np.bool),
            archive.arrays["positions"],
            archive.vector("desired", "target_ids", np.int64, codes),
            archive.vector("prediction", "target_ids", np.int64, codes),
            archive.vector("refit_prediction", "target_ids", np.int64, codes),
            archive.vector("score", "target_ids", np.float64),
            archive.vector("probability", "target_ids", np.float64),
            archive.arrays["units"].reshape(len(archive.names["feature_names"]), 2),
            **{name: archive.names[name] for name in NAMES},
            notes=tuple(manifest["notes"]),
            encoding=manifest["encoding"],
            source=manifest["inputs"],
        )
        form = case.form
        costs = [*case.weights, *((form.penalty, form.intercept or 0) if form else ())]
        if not (np.isfinite(costs).all() and np.min(costs) >= 0):
            raise ValueError("weights and penalties must be finite and not negative")
        if form and (form.loss not in ("ridge", "logistic") or len(codes) != 2 or not np.isfinite(form.cut)):
            raise ValueError("proofs cover ridge and logistic regression on two classes")
        return case
