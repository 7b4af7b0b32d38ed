"""A fitted certified classifier together with its encoding, saved as JSON with plain arrays."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from flipbound.certified.classifier import FEATURES, CertifiedClassifier
from flipbound.certified.linear_parts import LinearParts, partitioned_logistic
from flipbound.certified.projection import Projection
from flipbound.data.arrays import as_table
from flipbound.data.dataset import Dataset, Encoding
from flipbound.data.encoding.encoder import Encoder
from flipbound.data.table import Table
from flipbound.errors import counted
from flipbound.evidence.audit.tally import require_exact
from flipbound.resilient.model_file import (
    TablePredictions,
    are_classes,
    are_settings,
    arrays_as_text,
    arrays_from_text,
    holds,
    provenance,
    require_sound,
    write_model,
)
from flipbound.utils.matrices import Matrix

METHODS, PARTITIONS = {"certified": "ridge", "neighbours": "neighbours"}, "partitions"


@dataclass(frozen=True, eq=False, repr=False)
class CertifiedModel:
    """A fitted certified classifier with its encoding. Printing it gives a summary.

    Attributes
    ----------
    learner : {"certified", "neighbours", "partitions"}
        Which classifier it is. The first two hold the training rows, transformed, and their labels.
    classes : tuple
        The labels, sorted.
    class_count : tuple of int
        Training rows, in the order of ``classes``.
    encoding : dict
        How each column of a table becomes features.
    settings : dict
        How it was trained, and how its training file was laid out.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[i] for i in range(40)], 20 * ["no"] + 20 * ["yes"]
    >>> flipbound.fit(X, y, "certified").save("model.json")
    >>> flipbound.load_model("model.json").certify([[5], [18]]).tolist()
    [7, 1]
    """

    learner: str
    classes: tuple[Any, ...]
    class_count: tuple[int, ...]
    encoding: Encoding
    settings: dict[str, Any]
    _voter: CertifiedClassifier | LinearParts  # its classes are positions in ``classes``

    @classmethod
    def _fit(cls, data: Dataset[Matrix], learner: str, robustness: float, n_partitions: int | None) -> CertifiedModel:
        voter: CertifiedClassifier | LinearParts
        settings: dict[str, Any]
        if learner == PARTITIONS:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # the certificate holds wherever a part's fit ends
                model = partitioned_logistic(data.X, n_partitions).fit(data.X, data.y)
            voter, settings = LinearParts.of(model), {"n_partitions": int(model.n_partitions)}
        else:
            voter = CertifiedClassifier(METHODS[learner], robustness=robustness).fit(data.X, data.y)
            settings = {"robustness": float(robustness)}
        counts = tuple(np.bincount(data.y).tolist())
        return cls(learner, data.classes, counts, data.encoding, settings | provenance(data), voter)

    def decision_function(self, X: Any) -> np.ndarray:
        """Give each class's share of the vote.

        Parameters
        ----------
        X : array or data frame of n rows
            A frame is matched by column name, and an array by position.

        Returns
        -------
        ndarray of shape (n, classes) or (n,)
            With two classes, the lead of ``classes[1]`` over ``classes[0]``.
        """
        return self._voter.decision_function(self._encoded(X))

    def predict(self, X: Any) -> np.ndarray:
        """Classify rows.

        Parameters
        ----------
        X : array or data frame of n rows
            A frame is matched by column name, and an array by position.

        Returns
        -------
        ndarray of shape (n,)
            A label for each row.
        """
        return np.array(self.classes)[self._voter.predict(self._encoded(X))]

    def certify(self, X: Any) -> np.ndarray:
        """Count the flipped training labels that each prediction is proven to withstand.

        Parameters
        ----------
        X : array or data frame of n rows
            A frame is matched by column name, and an array by position.

        Returns
        -------
        ndarray of int of shape (n,)
            A count for each row.
        """
        return self._voter.certify(self._encoded(X))

    def _encoded(self, X: Any) -> Matrix:
        return Encoder(self.encoding).transform(as_table(X, list(self.encoding)))

    def _predictions(self, table: Table) -> TablePredictions:
        """Among many classes, a row's score is the winner's share."""
        encoder, voter = Encoder(self.encoding), self._voter
        X = encoder.transform(table)
        classes, shares = voter._decided(X)
        scores = shares if shares.ndim == 1 else shares.max(axis=1)
        return TablePredictions(classes, scores, voter.certify(X), tuple(encoder.notes))

    def __repr__(self) -> str:
        rows = f"{counted(sum(self.class_count), 'training row')} of {len(self.classes):,} classes"
        if self.learner == PARTITIONS:
            lines = [
                f"Logistic regression is fitted to {counted(self.settings['n_partitions'], 'part')} of the {rows}.",
                "They vote, and each prediction comes with a number of flipped labels that it is proven to withstand.",
            ]
        else:
            lines = [
                f"The {rows} vote, by {METHODS[self.learner]} at robustness {self.settings['robustness']:g}.",
                "Each prediction comes with the exact number of flipped labels that it withstands.",
                "The model holds the training rows, transformed, and their labels. Keep it as private as they are.",
            ]
        return "\n".join(["Question: how do I train so that each prediction withstands flipped labels?", *lines])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. Unless it is of partitions, the file is as sensitive as the training rows.

        Parameters
        ----------
        path : path-like
            A file that does not exist yet.
        """
        if isinstance(self._voter, LinearParts):
            arrays = vars(self._voter)
        else:
            arrays = vars(self._voter.features_) | {"votes": self._voter.votes_}
            arrays |= {name: values for name, values in vars(arrays.pop("projection")).items() if values is not None}
        fields = {name: value for name, value in vars(self).items() if name != "_voter"}
        write_model(Path(path), 3 if "columns" in arrays else 2, fields | {"arrays": arrays_as_text(arrays)})

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> CertifiedModel:
        arrays, n_classes = arrays_from_text(data.pop("arrays")), len(data["classes"])
        require_sound(
            classes=are_classes(data["classes"]),
            class_count=holds(data["class_count"], n_classes, int),
            settings=are_settings(data["settings"]),
        )
        shape = Encoder(data["encoding"]).checked_width(), n_classes
        if data["learner"] == PARTITIONS:
            parts = LinearParts(**arrays)
            require_sound(
                n_partitions=holds([data["settings"]["n_partitions"]], 1, int),
                arrays=_are_finite([parts.coefficients]) and parts.coefficients.shape[1:] == shape,
                intercepts=parts.intercepts.shape == (len(parts.coefficients), n_classes)
                and parts.intercepts.size
                and _are_finite([parts.intercepts.max(axis=1)]),
            )
            return cls(**data, _voter=parts)
        classifier = CertifiedClassifier(METHODS[data["learner"]], robustness=data["settings"]["robustness"])
        return cls(**data, _voter=_restored(classifier, arrays, *shape))


def _restored(
    classifier: CertifiedClassifier, arrays: dict[str, np.ndarray], width: int, n_classes: int
) -> CertifiedClassifier:
    classifier._check_parameters()
    votes, matrix, offset = (arrays.pop(name) for name in ("votes", "matrix", "offset"))
    columns = arrays.pop("columns", None)
    kept = np.arange(width) if columns is None else columns
    projected = arrays.get("points", arrays["rows"][:, :-1])
    require_sound(
        votes=votes.dtype.kind == "i" and votes.ndim == 1 and set(votes.tolist()) == set(range(n_classes)),
        rows=_are_finite(arrays.values())
        and all(rows.ndim == 2 and len(rows) == len(votes) for rows in arrays.values()),
        projection=_are_finite([matrix, offset])
        and (len(kept), *offset.shape) == matrix.shape == (len(kept), projected.shape[1]),
        columns=kept.dtype.kind == "i" and len(kept) and np.array_equal(kept, np.unique(kept.clip(0, width - 1))),
    )
    for rows in arrays.values():
        require_exact(rows, rows.shape)
    features = FEATURES[classifier.method](Projection(matrix, offset, columns), **arrays)
    classifier.n_features_in_ = width
    return classifier._voting(features, np.arange(n_classes), votes)


def _are_finite(arrays: Iterable[np.ndarray]) -> bool:
    return all(values.dtype == np.float64 and np.isfinite(values).all() for values in arrays)
