"""The metric V of "Resilient Linear Classification", and what can be promised about it.

An attack replaces the features of at most ``tampered_pos`` positive and ``tampered_neg`` negative rows.

See docs/resilient.md, "Guarantees".
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from flipbound.errors import InputError


def majority_cap(n: int) -> int:
    """The most errors that leave more than half of a class right. The learner and the bound share it."""
    return (n - 1) // 2


def worst_class_error(y_true: Any, y_pred: Any) -> float:
    """V: the largest of the classes' error rates. For a learner, take the clean rows and train on tampered ones."""
    y_true, y_pred = np.asarray(y_true), np.asarray(y_pred)
    if y_true.ndim != 1 or y_true.shape != y_pred.shape or not len(y_true):
        raise InputError(f"y_true has shape {y_true.shape} and y_pred {y_pred.shape}. Give one label a row in each.")
    return max(float(np.mean(y_pred[y_true == label] != label)) for label in np.unique(y_true))


def resilience_bound(n_pos: int, n_neg: int, tampered_pos: int, tampered_neg: int) -> float:
    """The most that V can be for an optimal majority 0-1 classifier, if the clean rows are separable.

    It is 1 once half of either class may be tampered with.
    """
    sizes, tampered = _counts(n_pos, n_neg, tampered_pos, tampered_neg)
    if any(2 * alpha >= n for alpha, n in zip(tampered, sizes, strict=True)):
        return 1.0
    return max((alpha + min(sum(tampered), majority_cap(n))) / n for alpha, n in zip(tampered, sizes, strict=True))


@dataclass(frozen=True)
class BreakingPoints:
    """Tampered rows that are enough for V = 1, on some clean rows and for some optimal hyperplane."""

    convex: int  # for any convex loss, such as an SVM's or logistic regression's
    zero_one: int  # in both classes together
    any_linear_pos: int  # or as many negative rows as the next; below both, the majority classifier holds
    any_linear_neg: int


def breaking_points(n_pos: int, n_neg: int) -> BreakingPoints:
    _counts(n_pos, n_neg, 0, 0)
    return BreakingPoints(1, min(n_pos, n_neg), majority_cap(n_pos) + 1, majority_cap(n_neg) + 1)


@dataclass(frozen=True)
class Guarantee:
    """The most that a fitted hyperplane can get wrong among the clean training rows, as shares of each class."""

    error_pos: float
    error_neg: float

    @property
    def V(self) -> float:
        return max(self.error_pos, self.error_neg)

    @classmethod
    def of(
        cls, sizes: tuple[int, int], errors: tuple[int, int], tampered_pos: int, tampered_neg: int, relabelled: bool
    ) -> "Guarantee":
        """``sizes`` and ``errors`` are as seen in training, the negative class first."""
        _, (pos, neg) = _counts(max(sizes[1], tampered_pos), max(sizes[0], tampered_neg), tampered_pos, tampered_neg)

        def share(n: int, wrong: int, own: int, other: int) -> float:
            clean = n + own - other if relabelled else n
            return 1.0 if wrong + own >= clean else (wrong + own) / clean

        return cls(share(sizes[1], errors[1], pos, neg), share(sizes[0], errors[0], neg, pos))


def _counts(n_pos: int, n_neg: int, pos: int, neg: int) -> tuple[tuple[int, int], tuple[int, int]]:
    for name, value, least in (
        ("tampered_pos", pos, 0),
        ("tampered_neg", neg, 0),
        ("n_pos", n_pos, 1),
        ("n_neg", n_neg, 1),
    ):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} is {value!r}. Give a whole number of rows, {least} or more.")
    if pos > n_pos or neg > n_neg:
        raise InputError(f"{pos} of {n_pos} and {neg} of {n_neg} rows cannot be tampered with. Give fewer.")
    return (int(n_pos), int(n_neg)), (int(pos), int(neg))
