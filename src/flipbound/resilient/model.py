"""A fitted resilient classifier together with its encoding, saved as JSON."""

from __future__ import annotations

import math
import os
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flipbound.data.arrays import as_table
from flipbound.data.dataset import Dataset, Encoding
from flipbound.data.encoding.columns import are_numbers
from flipbound.data.encoding.encoder import Encoder
from flipbound.data.table import Table
from flipbound.errors import counted, quoted
from flipbound.resilient.estimators import MajorityClassifier, ZeroOneClassifier
from flipbound.resilient.guarantees import Guarantee
from flipbound.resilient.model_file import (
    TablePredictions,
    are_classes,
    are_settings,
    holds,
    provenance,
    require_sound,
    write_model,
)
from flipbound.utils.matrices import Matrix

LEARNERS = {"majority": MajorityClassifier, "zero-one": ZeroOneClassifier}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted resilient classifier with its encoding. Printing it gives a summary.

    Attributes
    ----------
    learner : {"majority", "zero-one"}
        Which classifier it is.
    classes : tuple
        The two labels, sorted. A positive score means the second.
    class_count, errors : tuple of int
        Training rows, and those that it gets wrong, in the order of ``classes``.
    optimum : (int, int or None)
        A proven interval on the fewest errors that this learner could reach.
    feature_names, coef : tuple
        The encoded columns and their coefficients.
    intercept : float
        The score of a row of zeros.
    encoding : dict
        How each column of a table becomes features.
    settings : dict
        How it was trained, and how its training file was laid out.

    Examples
    --------
    >>> import flipbound
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["yes", "yes", "yes", "no", "no", "no"]
    >>> model = flipbound.fit(X, y)
    >>> model.errors, model.predict([[1]]).tolist()
    ((0, 0), ['yes'])
    """

    learner: str
    classes: tuple[Any, ...]
    class_count: tuple[int, int]
    errors: tuple[int, int]
    optimum: tuple[int, int | None]
    feature_names: tuple[str, ...]
    coef: tuple[float, ...]
    intercept: float
    encoding: Encoding
    settings: dict[str, Any]  # how it was trained, and how its training file was laid out

    @classmethod
    def fit(cls, data: Dataset[Matrix], learner: str, effort: str, seed: int, time_limit: float | None) -> Model:
        """Fit a learner to encoded rows, as `flipbound.fit` does.

        Parameters
        ----------
        data : Dataset
            The encoded training rows.
        learner : {"majority", "zero-one"}
            Which classifier.
        effort : {"quick", "default", "thorough"}
            A budget of steps, not of time.
        seed : int
            The same seed gives the same model.
        time_limit : float or None
            Seconds after which the best hyperplane so far is kept.

        Returns
        -------
        Model
            The fitted model.
        """
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No plane was found")  # the summary says so
            fitted = LEARNERS[learner](effort, time_limit=time_limit, random_state=seed % 2**32).fit(data.X, data.y)
        return cls(
            learner=learner,
            classes=data.classes,
            class_count=tuple(fitted.class_count_.tolist()),
            errors=tuple(fitted.errors_.tolist()),
            optimum=fitted.optimum_,
            feature_names=data.feature_names,
            coef=tuple(fitted.coef_[0].tolist()),
            intercept=float(fitted.intercept_[0]),
            encoding=data.encoding,
            settings={"effort": effort, "seed": seed, **provenance(data)},
        )

    def scores(self, table: Table) -> tuple[np.ndarray, tuple[str, ...]]:
        """Score a table that was read from a file.

        Parameters
        ----------
        table : Table
            Rows with the model's columns.

        Returns
        -------
        scores : ndarray of shape (n,)
            As from `decision_function`.
        notes : tuple of str
            Sentences on gaps, and on categories that training did not have.
        """
        encoder = Encoder(self.encoding)
        return encoder.transform(table) @ np.array(self.coef) + self.intercept, tuple(encoder.notes)

    def _predictions(self, table: Table) -> TablePredictions:
        scores, notes = self.scores(table)
        return TablePredictions((scores > 0).astype(int), scores, None, notes)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score rows.

        Parameters
        ----------
        X : array or data frame of n rows
            A frame is matched by column name, and an array by position.

        Returns
        -------
        ndarray of shape (n,)
            Positive for ``classes[1]``.
        """
        return self.scores(as_table(X, list(self.encoding)))[0]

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
        return np.array(self.classes)[(self.decision_function(X) > 0).astype(int)]

    def guarantee(self, tampered_pos: int, tampered_neg: int, relabelled: bool = False) -> Guarantee:
        """Bound the error rates among the clean training rows, if some rows were tampered with.

        It needs neither separable rows nor an optimal fit. The positive class is the second in sorted order.

        Parameters
        ----------
        tampered_pos, tampered_neg : int
            The most rows of each class that may have been tampered with.
        relabelled : bool, default=False
            Whether those had their labels flipped, and not their features replaced.

        Returns
        -------
        Guarantee
            The bound for each class.
        """
        return Guarantee.of(self.class_count, self.errors, tampered_pos, tampered_neg, relabelled)

    def __repr__(self) -> str:
        (lower, upper), names = self.optimum, list(map(quoted, self.classes))
        wrong = [f"{e:,} of {n:,} {name}" for e, n, name in zip(self.errors, self.class_count, names, strict=True)]
        lines = [
            "Question: how do I train when rows may have been tampered with?",
            f"The {self.learner} classifier gets {wrong[0]} and {wrong[1]} wrong in training.",
        ]
        if upper is None:
            lines.append("No plane was found that gets more than half of each class right; this one comes nearest.")
        elif lower == upper:
            lines.append(f"That is proven optimal: no plane makes fewer than {counted(lower, 'error')}.")
        else:
            lines.append(f"The optimum is proven to lie between {lower:,} and {upper:,} errors.")
        lines += [
            "",
            "If rows had their features replaced, this plane gets at most these shares of the clean rows wrong:",
        ]
        budgets = {tuple(math.ceil(share * n) for n in self.class_count) for share in (0, 0.01, 0.05, 0.1, 0.25)}
        for neg, pos in sorted(budgets):
            bound = self.guarantee(pos, neg)
            lines.append(
                f"  {neg:,} {names[0]} and {pos:,} {names[1]} tampered with:  "
                f"{_up(bound.error_neg)} of {names[0]}, {_up(bound.error_pos)} of {names[1]}"
            )
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON.

        It is in the earliest format that no earlier version would misread.

        Parameters
        ----------
        path : path-like
            A file that does not exist yet.
        """
        write_model(Path(path), 1, asdict(self))

    @classmethod
    def _from_json(cls, data: dict[str, Any]) -> Model:
        model = cls(**data)
        model._check()
        return model

    def _check(self) -> None:
        n = Encoder(self.encoding).checked_width()
        require_sound(
            classes=are_classes(self.classes) and len(self.classes) == 2,
            class_count=holds(self.class_count, 2, int) and min(self.class_count) > 0,
            errors=holds(self.errors, 2, int) and min(self.errors) >= 0,
            optimum=holds(self.optimum, 2, int, type(None)) and self.optimum[0] is not None,
            feature_names=holds(self.feature_names, n, str),
            coef=are_numbers(self.coef) and len(self.coef) == n > 0,
            intercept=are_numbers([self.intercept]),
            settings=are_settings(self.settings),
        )


def _up(share: float) -> str:
    """Rounded up, as it is a bound."""
    return f"{np.ceil(round(1000 * share, 9)) / 10:.1f}%"
